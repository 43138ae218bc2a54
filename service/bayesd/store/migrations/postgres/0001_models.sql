-- The same tables as in SQLite, whose migrations explain them.
CREATE TABLE models (
    id      TEXT PRIMARY KEY,
    name    TEXT COLLATE "C" NOT NULL UNIQUE,
    spec    TEXT NOT NULL,
    version BIGINT NOT NULL,
    rows    BIGINT NOT NULL
);

CREATE TABLE log (
    model   TEXT NOT NULL REFERENCES models ON DELETE CASCADE,
    version BIGINT NOT NULL,
    data    BYTEA NOT NULL,
    PRIMARY KEY (model, version)
);

CREATE TABLE checkpoints (
    model   TEXT NOT NULL REFERENCES models ON DELETE CASCADE,
    version BIGINT NOT NULL,
    data    BYTEA NOT NULL,
    span    BIGINT NOT NULL,
    written DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (model, version)
);

-- Doubles hardly compress, and trying is slow.
ALTER TABLE log ALTER data SET STORAGE EXTERNAL;
ALTER TABLE checkpoints ALTER data SET STORAGE EXTERNAL;

CREATE TABLE receipts (
    model    TEXT NOT NULL REFERENCES models ON DELETE CASCADE,
    key      TEXT NOT NULL,
    version  BIGINT NOT NULL,
    rows     BIGINT NOT NULL,
    progress BYTEA NOT NULL,
    written  DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (model, key)
);

CREATE INDEX receipts_by_age ON receipts (model, written);

CREATE TABLE waiting (
    model       TEXT NOT NULL REFERENCES models ON DELETE CASCADE,
    id          TEXT NOT NULL,
    request     TEXT,
    data        BYTEA,
    expires     DOUBLE PRECISION NOT NULL,
    has_default BOOLEAN NOT NULL,
    settled     BIGINT,
    lapsed      BOOLEAN NOT NULL,
    due         DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (model, id)
);

CREATE INDEX waiting_by_due ON waiting (due);
CREATE INDEX waiting_open ON waiting (model, due) WHERE settled IS NULL;
