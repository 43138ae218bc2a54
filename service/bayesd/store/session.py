"""The little that the shared SQL needs of a database, and the scripts that make its tables."""

from collections.abc import Iterable, Sequence
from importlib import resources
from typing import Any, Protocol

from bayesd.errors import CannotStart


class Session(Protocol):
    """One connection. Parameters are written `?`."""

    among: str
    """Follows a column, to test it against a parameter made by `listed`."""
    unless_locked: str
    """Follows a SELECT, to lock its rows and leave out those that another process holds."""
    kept: str
    """Follows a SELECT, to keep its rows from being deleted. They may still be updated."""

    def listed(self, values: Sequence[str]) -> object: ...

    def run(self, statement: str, *parameters: object) -> list[Any]: ...

    def count(self, statement: str, *parameters: object) -> int:
        """Runs it, and tells how many rows it changed."""

    def run_each(self, statement: str, parameters: Iterable[Sequence[object]]) -> None: ...


def migrations_after(applied: int, dialect: str, where: str) -> list[tuple[int, str]]:
    folder = resources.files("bayesd.store") / "migrations" / dialect
    scripts = sorted((each for each in folder.iterdir() if each.name.endswith(".sql")), key=str)
    if applied > len(scripts):
        raise CannotStart(
            f"The data in {where} is in format {applied}, and this bayesd reads up to "
            f"{len(scripts)}. Upgrade bayesd."
        )
    return list(enumerate((each.read_text("utf-8") for each in scripts), 1))[applied:]
