-- The checkpoints that have a successor and still have history before them. By these and by the
-- index on receipts, what is too old is found without a look at each model.
CREATE TABLE trim_points (
    model   TEXT NOT NULL,
    version INTEGER NOT NULL,
    written REAL NOT NULL,
    PRIMARY KEY (model, version),
    FOREIGN KEY (model, version) REFERENCES checkpoints ON DELETE CASCADE
);

CREATE INDEX trim_points_by_age ON trim_points (written);

INSERT INTO trim_points SELECT model, version, written FROM checkpoints AS earlier
WHERE version < (SELECT max(version) FROM checkpoints WHERE model = earlier.model);

DROP INDEX receipts_by_age;
CREATE INDEX receipts_by_age ON receipts (written);
