"""A copy of a SQLite store as one file, taken while it serves, and its way back."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from bayesd.errors import BadInput
from bayesd.store.sqlite import FILE_NAME, SqliteStore


def back_up(directory: Path, file: Path) -> int:
    """Gives the number of models in it."""
    if not (directory / FILE_NAME).is_file():
        raise BadInput(f"There is no store in {directory}. Pass the server's --data.")
    if file.exists():
        raise BadInput(f"{file} exists, and a backup never overwrites. Name a new file.")
    return _copy(directory / FILE_NAME, file)


def restore(file: Path, directory: Path) -> int:
    if not file.is_file():
        raise BadInput(f"There is no file {file}. Name one that bayesd backup wrote.")
    # A write-ahead log that was left behind would be applied to the restored file.
    if any(directory.glob(f"{FILE_NAME}*")):
        raise BadInput(
            f"{directory} holds a store already, and a restore never overwrites. Stop its server "
            "and move the directory away, or pass another --data."
        )
    models = _copy(file, directory / FILE_NAME)
    SqliteStore(directory).close()  # Migrates it, or says that it is too new.
    return models


def _copy(source: Path, target: Path) -> int:
    """The target appears whole and synced, or not at all."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
            partial = Path(scratch) / FILE_NAME
            address = f"{source.resolve().as_uri()}?mode=ro"
            with closing(sqlite3.connect(address, uri=True)) as database:
                # One read transaction: it sees one moment, and the server's writes do not wait.
                database.execute("VACUUM INTO ?", (str(partial),))
            with closing(sqlite3.connect(partial)) as database:
                [(models,)] = database.execute("SELECT count(*) FROM models").fetchall()
            _sync(partial)
            partial.rename(target)
        _sync(target.parent)
    except (sqlite3.Error, OSError) as error:
        raise BadInput(
            f"{source} cannot be copied to {target}: {error}. Check that the first is a whole "
            "bayesd store, and that the second can be written."
        ) from error
    return int(models)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
