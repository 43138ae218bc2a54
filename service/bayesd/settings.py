"""How the server is set up. Each setting is a flag, and an environment variable `BAYESD_<NAME>`."""

import ipaddress
from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from bayesd.errors import CannotStart


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="BAYESD_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data: Path = Path("bayesd-data")
    workers: int = Field(1, ge=1)
    no_auth: bool = False
    access_log: bool = False

    def check_safe(self) -> None:
        if self.workers > 1:
            raise CannotStart(
                f"--workers {self.workers} cannot work on SQLite: each worker would hold its own "
                "copy of a model, and miss the others' rows. Run one worker."
            )
        if not (self.no_auth or _is_loopback(self.host)):
            raise CannotStart(
                f"--host {self.host} is beyond loopback, so anyone who can reach it could read, "
                "change and delete every model. If the network is trusted, pass --no-auth or set "
                "BAYESD_NO_AUTH=true."
            )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
