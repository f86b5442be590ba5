-- Times are microseconds since 1970, flags are 0 or 1, and JSON is text. SEQUENCE numbers rows in order of arrival.

CREATE TABLE decklog_meta (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE decklog_scopes (
    scope TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    subject TEXT
) WITHOUT ROWID;
CREATE INDEX decklog_scopes_by_agent ON decklog_scopes (agent);

CREATE TABLE decklog_events (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    at INTEGER NOT NULL,
    actor TEXT NOT NULL,
    kind TEXT NOT NULL,
    key TEXT,
    run TEXT,
    reason TEXT,
    detail TEXT
);
CREATE INDEX decklog_events_by_scope ON decklog_events (scope, seq);

-- The scopes that have been erased, whose names are gone. `parent` is the `scope` of their agent.
CREATE TABLE decklog_erasures (
    scope TEXT PRIMARY KEY,
    parent TEXT NOT NULL
) WITHOUT ROWID;

-- What stays of an erased or pruned effect, run or claim, under a hash of its key, so that nothing is done again.
CREATE TABLE decklog_remnants (
    scope TEXT NOT NULL,
    digest TEXT NOT NULL,
    status TEXT,
    fence INTEGER NOT NULL,
    PRIMARY KEY (scope, digest)
) WITHOUT ROWID;
