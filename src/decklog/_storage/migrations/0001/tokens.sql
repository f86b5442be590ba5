-- Who may use the server. A token for the whole store has no agent, and an empty scope. Its secret is never stored.
CREATE TABLE decklog_tokens (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    agent TEXT,
    subject TEXT,
    created_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER,
    revoked_at INTEGER
);
