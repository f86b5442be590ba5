-- Both columns are NULL in an entry that a worker of format 1 wrote.

-- A random stamp for this entry, followed by those of the latest entries that it replaced. Numbers are used again
-- after a restore or a failover, but stamps are not, so a cached copy can tell that the store went back in time.
ALTER TABLE decklog_entries ADD COLUMN stamps BLOB;

-- The checksums of `terms` and of `vectors`, in one number.
ALTER TABLE decklog_entries ADD COLUMN checksum INTEGER;
