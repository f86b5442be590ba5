-- The console's forms that were sent lately: what a person typed until it is acted on, and then the notice of that.
CREATE TABLE decklog_submissions (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    id TEXT NOT NULL UNIQUE,
    caller TEXT NOT NULL,
    at INTEGER NOT NULL,
    address TEXT NOT NULL,
    typed TEXT,
    typed_digest TEXT,
    request TEXT,
    notice TEXT,
    may_quote INTEGER NOT NULL
);

-- The hash of the link that a session began as, so that whoever opens it again is told the right command for a new one.
ALTER TABLE decklog_tokens ADD COLUMN link_hash TEXT;
