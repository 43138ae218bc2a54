-- A model is its latest checkpoint plus the log after it. `id` is fresh for every creation, so
-- nothing of a deleted model can attach to another of the same name.
CREATE TABLE models (
    id      TEXT PRIMARY KEY,
    name    TEXT NOT NULL UNIQUE,
    spec    TEXT NOT NULL,
    version INTEGER NOT NULL,
    rows    INTEGER NOT NULL
);

CREATE TABLE log (
    model   TEXT NOT NULL REFERENCES models ON DELETE CASCADE,
    version INTEGER NOT NULL,
    data    BLOB NOT NULL,
    PRIMARY KEY (model, version)
);

CREATE TABLE checkpoints (
    model   TEXT NOT NULL REFERENCES models ON DELETE CASCADE,
    version INTEGER NOT NULL,
    data    BLOB NOT NULL,
    PRIMARY KEY (model, version)
);

CREATE TABLE receipts (
    model    TEXT NOT NULL REFERENCES models ON DELETE CASCADE,
    key      TEXT NOT NULL,
    version  INTEGER NOT NULL,
    rows     INTEGER NOT NULL,
    progress BLOB NOT NULL,
    written  REAL NOT NULL,
    PRIMARY KEY (model, key)
);

CREATE INDEX receipts_by_age ON receipts (model, written);
