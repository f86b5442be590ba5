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
