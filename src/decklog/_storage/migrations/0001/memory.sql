-- One row for each version of a memory. The versions of one thing share a slot, and at most one of them is live.
CREATE TABLE decklog_memories (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    id TEXT NOT NULL,
    slot TEXT NOT NULL,
    kind TEXT NOT NULL,
    key TEXT,
    about TEXT,
    source TEXT,
    run TEXT,
    trusted INTEGER NOT NULL,
    locked INTEGER NOT NULL,
    at INTEGER NOT NULL,
    confirmed_at INTEGER NOT NULL,
    days INTEGER NOT NULL,
    since INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    ended_at INTEGER,
    status TEXT NOT NULL,
    text TEXT NOT NULL,
    UNIQUE (scope, id)
);
CREATE UNIQUE INDEX decklog_memories_live ON decklog_memories (scope, slot) WHERE ended_at IS NULL;
CREATE INDEX decklog_memories_in_order ON decklog_memories (scope, seq);
CREATE INDEX decklog_memories_by_kind ON decklog_memories (scope, kind, expires_at) WHERE ended_at IS NULL;
CREATE INDEX decklog_memories_past ON decklog_memories (scope, slot, ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX decklog_memories_by_key ON decklog_memories (scope, key) WHERE key IS NOT NULL;
CREATE INDEX decklog_memories_untrusted ON decklog_memories (scope, key) WHERE trusted = 0 AND ended_at IS NULL;
CREATE INDEX decklog_memories_lapsed ON decklog_memories (scope, COALESCE(ended_at, expires_at))
    WHERE key IS NOT NULL;

CREATE TABLE decklog_notes (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    run TEXT NOT NULL,
    slot TEXT NOT NULL,
    kind TEXT NOT NULL,
    key TEXT,
    keep INTEGER NOT NULL,
    trusted INTEGER NOT NULL,
    at INTEGER NOT NULL,
    retired_at INTEGER,
    text TEXT NOT NULL
);
CREATE UNIQUE INDEX decklog_notes_live ON decklog_notes (scope, run, slot) WHERE retired_at IS NULL;
