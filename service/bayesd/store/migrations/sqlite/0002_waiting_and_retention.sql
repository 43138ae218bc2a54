-- `span` is the size of the checkpoint, and of the log between it and the one before.
ALTER TABLE checkpoints ADD COLUMN span INTEGER NOT NULL DEFAULT 0;
ALTER TABLE checkpoints ADD COLUMN written REAL NOT NULL DEFAULT 0;

-- A row waits here for its outcome. Once `settled`, at that version, it stays until `due`, so that
-- the outcome counts once. An id that first came with its outcome has no `request` and no `data`.
CREATE TABLE waiting (
    model       TEXT NOT NULL REFERENCES models ON DELETE CASCADE,
    id          TEXT NOT NULL,
    request     TEXT,
    data        BLOB,
    expires     REAL NOT NULL,
    has_default INTEGER NOT NULL,
    settled     INTEGER,
    lapsed      INTEGER NOT NULL,
    due         REAL NOT NULL,
    PRIMARY KEY (model, id)
);

CREATE INDEX waiting_by_due ON waiting (due);
CREATE INDEX waiting_open ON waiting (model, due) WHERE settled IS NULL;
