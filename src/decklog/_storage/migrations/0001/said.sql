-- What a scope has said. `effect` is the key of the effect that owns the entry.
-- `freed` is set while that effect has failed. The row stays, since the effect may yet turn out to have happened.
CREATE TABLE decklog_said (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    id TEXT NOT NULL,
    key TEXT,
    channel TEXT,
    effect TEXT,
    at INTEGER NOT NULL,
    freed INTEGER NOT NULL,
    dismissed TEXT,
    digest TEXT NOT NULL,
    text TEXT NOT NULL,
    UNIQUE (scope, id)
);
CREATE INDEX decklog_said_in_order ON decklog_said (scope, seq);
CREATE INDEX decklog_said_by_digest ON decklog_said (scope, digest, seq);
CREATE INDEX decklog_said_by_key ON decklog_said (scope, key) WHERE key IS NOT NULL;
CREATE INDEX decklog_said_by_effect ON decklog_said (scope, effect) WHERE effect IS NOT NULL;
CREATE INDEX decklog_said_dismissed ON decklog_said (scope) WHERE dismissed IS NOT NULL;
