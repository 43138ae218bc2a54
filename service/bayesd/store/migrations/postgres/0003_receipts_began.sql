-- The version of a stream's first commit, to tell a rollback that undoes only some of it.
ALTER TABLE receipts ADD COLUMN began BIGINT;
