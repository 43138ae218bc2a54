# PostgreSQL and two replicas, on ports 8000 and 8001 of this machine's loopback.
#   export BAYESD_ADMIN_KEYS=$(openssl rand -hex 24) POSTGRES_PASSWORD=$(openssl rand -hex 24)
#   docker compose up --build

x-replica: &replica
  build: .
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  # Longer than the eight seconds that a stop gives the requests under way.
  stop_grace_period: 15s
  environment:
    BAYESD_DATABASE: postgresql://bayesd@postgres/bayesd
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a password for the database}
    BAYESD_ADMIN_KEYS: ${BAYESD_ADMIN_KEYS:?set it to a key that clients will send}
  depends_on:
    postgres:
      condition: service_healthy

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: bayesd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a password for the database}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      # By TCP, since the first start runs a temporary server that listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=bayesd]
      interval: 2s
      retries: 30

  replica-1:
    <<: *replica
    ports: [127.0.0.1:8000:8000]

  replica-2:
    <<: *replica
    ports: [127.0.0.1:8001:8000]

volumes:
  postgres:
