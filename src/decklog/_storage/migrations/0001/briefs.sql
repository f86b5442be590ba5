-- What each run was told. `shown` lists the ids of the memories in `text`, which is blanked when one of them is erased.
CREATE TABLE decklog_briefs (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    run TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    at INTEGER NOT NULL,
    gap_count INTEGER NOT NULL,
    gaps TEXT NOT NULL,
    shown TEXT NOT NULL,
    text TEXT
);
CREATE INDEX decklog_briefs_by_run ON decklog_briefs (scope, run, seq);
CREATE INDEX decklog_briefs_with_gaps ON decklog_briefs (scope, at) WHERE gap_count > 0;

-- The files and folders that a scope tracks. `id` is a hash of `path`, which can be too long for an index.
CREATE TABLE decklog_tracked (
    scope TEXT NOT NULL,
    id TEXT NOT NULL,
    path TEXT NOT NULL,
    found INTEGER NOT NULL,
    PRIMARY KEY (scope, id)
) WITHOUT ROWID;

-- Each file at or below those paths, as the agent last saw it.
CREATE TABLE decklog_fingerprints (
    scope TEXT NOT NULL,
    id TEXT NOT NULL,
    path TEXT NOT NULL,
    stamp TEXT NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (scope, id)
) WITHOUT ROWID;
