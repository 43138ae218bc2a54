"""The embedded store: one SQLite file, owned by one process."""

import logging
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import astuple
from importlib import resources
from pathlib import Path
from typing import Any

import filelock

from bayesd import limits
from bayesd.errors import BayesdError, CannotStart, DiskFull, Unavailable, Unreadable
from bayesd.store.protocol import Commit, ModelRecord, Receipt, Versioned

logger = logging.getLogger(__name__)

_PRAGMAS = (
    "journal_mode = WAL",
    # In WAL mode, anything less can lose the last commits to a power cut.
    "synchronous = FULL",
    "fullfsync = ON",
    "foreign_keys = ON",
    f"journal_size_limit = {16 * 2**20}",
)
_MODELS = "SELECT id, name, spec, version, rows FROM models"
_PROBE_BYTES = 64 * 1024


class SqliteStore:
    def __init__(self, directory: Path) -> None:
        self._known_writable = False
        with ExitStack() as opened:
            try:
                directory.mkdir(parents=True, exist_ok=True)
                opened.enter_context(
                    filelock.FileLock(directory / "lock", timeout=0, thread_local=False)
                )
                self._connection = _open(directory / "bayesd.sqlite3")
                opened.callback(self._connection.close)
                self._migrate(directory)
            except filelock.Timeout:
                raise CannotStart(
                    f"Another server is using {directory}, and two would overwrite each other's "
                    "rows. Stop that one, or pass another --data."
                ) from None
            except (OSError, sqlite3.Error) as error:
                raise CannotStart(
                    f"The data in {directory} cannot be opened: {error}. Check that it is a "
                    "directory that you can write to, with room, or pass another --data."
                ) from error
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def _migrate(self, directory: Path) -> None:
        folder = resources.files("bayesd.store") / "migrations"
        scripts = sorted((each for each in folder.iterdir() if each.name.endswith(".sql")), key=str)
        (applied,) = self._connection.execute("PRAGMA user_version").fetchone()
        if applied > len(scripts):
            raise CannotStart(
                f"The data in {directory} is in format {applied}, and this bayesd reads up to "
                f"{len(scripts)}. Upgrade bayesd."
            )
        for number, script in enumerate(scripts[applied:], applied + 1):
            self._connection.executescript(
                f"BEGIN; {script.read_text('utf-8')}; PRAGMA user_version = {number}; COMMIT"
            )

    def create(self, record: ModelRecord) -> ModelRecord:
        if existing := self.find(record.name):
            return existing
        with self._transaction() as database:
            database.execute("INSERT INTO models VALUES (?, ?, ?, ?, ?)", astuple(record))
        return record

    def find(self, name: str) -> ModelRecord | None:
        found = self._read(f"{_MODELS} WHERE name = ?", name)
        return ModelRecord(*found[0]) if found else None

    def page(self, prefix: str, after: str, limit: int) -> list[ModelRecord]:
        # Names are ASCII, so DEL sorts after every character in them.
        query = f"{_MODELS} WHERE name >= ? AND name < ? AND name > ? ORDER BY name LIMIT ?"
        return [
            ModelRecord(*row) for row in self._read(query, prefix, prefix + "\x7f", after, limit)
        ]

    def delete(self, name: str) -> bool:
        with self._transaction() as database:
            return database.execute("DELETE FROM models WHERE name = ?", (name,)).rowcount > 0

    def checkpoints(self, model_id: str) -> list[Versioned]:
        query = "SELECT version, data FROM checkpoints WHERE model = ? ORDER BY version DESC"
        return [Versioned(*row) for row in self._read(query, model_id)]

    def entries(self, model_id: str, after: int) -> list[Versioned]:
        query = "SELECT version, data FROM log WHERE model = ? AND version > ? ORDER BY version"
        return [Versioned(*row) for row in self._read(query, model_id, after)]

    def receipt(self, model_id: str, key: str) -> Receipt | None:
        query = "SELECT key, version, rows, progress FROM receipts WHERE model = ? AND key = ?"
        found = self._read(query, model_id, key)
        return Receipt(*found[0]) if found else None

    def commit(self, commits: Sequence[Commit]) -> list[bool]:
        with self._transaction() as database:
            return [_apply(database, commit) for commit in commits]

    def check(self) -> None:
        self._read("SELECT 1 FROM models LIMIT 1")
        if not self._known_writable:
            # A server that is not ready gets no writes, so it must find out by itself.
            with self._transaction() as database:
                database.execute("CREATE TABLE probe AS SELECT randomblob(?)", (_PROBE_BYTES,))
                database.execute("DROP TABLE probe")
            # Only the probe is proof: a transaction that changes nothing succeeds on a full disk.
            self._known_writable = True

    def _read(self, query: str, *parameters: object) -> list[Any]:
        try:
            return self._connection.execute(query, parameters).fetchall()
        except sqlite3.Error as error:
            raise _explain(error) from error

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield self._connection
        except sqlite3.Error as error:
            self._known_writable = False
            # SQLite empties its write-ahead log only after a commit. If that log is what filled
            # the disk, no commit would ever succeed again.
            with suppress(sqlite3.Error):
                self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
            raise _explain(error) from error


def _open(path: Path) -> sqlite3.Connection:
    try:
        return _connect(path, _PRAGMAS)
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith("SQLITE_IOERR_SHM"):
            raise
    # A full disk has no room for the index of the write-ahead log. This keeps it in memory.
    connection = _connect(path, ("locking_mode = EXCLUSIVE", *_PRAGMAS))
    logger.warning(
        "The disk of %s seems full. Until the server restarts with room, no other program, such "
        "as a backup, can open that file.",
        path,
    )
    return connection


def _connect(path: Path, pragmas: Sequence[str]) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _apply(database: sqlite3.Connection, commit: Commit) -> bool:
    model, now = commit.model_id, time.time()
    moved = database.execute(
        "UPDATE models SET version = ?, rows = ? WHERE id = ? AND version = ?",
        (commit.version, commit.rows, model, commit.expected_version),
    )
    if not moved.rowcount:
        return False
    database.executemany(
        "INSERT INTO log VALUES (?, ?, ?)",
        [(model, entry.version, entry.data) for entry in commit.entries],
    )
    database.executemany(
        "INSERT OR REPLACE INTO receipts VALUES (?, ?, ?, ?, ?, ?)",
        [
            (model, each.key, each.version, each.rows, each.progress, now)
            for each in commit.receipts
        ],
    )
    if checkpoint := commit.checkpoint:
        kept = (model, commit.sound_checkpoint)
        database.execute("DELETE FROM checkpoints WHERE model = ? AND version != ?", kept)
        database.execute("DELETE FROM log WHERE model = ? AND version <= ?", kept)
        database.execute(
            "INSERT INTO checkpoints VALUES (?, ?, ?)", (model, checkpoint.version, checkpoint.data)
        )
        database.execute(
            "DELETE FROM receipts WHERE model = ? AND written < ?",
            (model, now - limits.RECEIPT_SECONDS),
        )
    return True


def _explain(error: sqlite3.Error) -> BayesdError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_FULL:
        return DiskFull(
            "The server's disk is full, so nothing was changed. Retry when there is room."
        )
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return Unreadable(f"The database is damaged: {error}. Restore it from a backup.")
    return Unavailable(
        f"The database failed: {error}. Its disk may be full. Retry with the same Idempotency-Key."
    )
