CREATE TABLE trim_points (
    model   TEXT NOT NULL,
    version BIGINT NOT NULL,
    written DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (model, version),
    FOREIGN KEY (model, version) REFERENCES checkpoints ON DELETE CASCADE
);

CREATE INDEX trim_points_by_age ON trim_points (written);

INSERT INTO trim_points SELECT model, version, written FROM checkpoints AS earlier
WHERE version < (SELECT max(version) FROM checkpoints WHERE model = earlier.model);

DROP INDEX receipts_by_age;
CREATE INDEX receipts_by_age ON receipts (written);
