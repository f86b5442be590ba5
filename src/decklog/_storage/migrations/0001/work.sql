CREATE TABLE decklog_runs (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    key TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    status TEXT NOT NULL,
    input TEXT,
    result TEXT,
    error TEXT,
    reason TEXT,
    attempts INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    max_attempts INTEGER,
    paused INTEGER NOT NULL,
    interrupted INTEGER NOT NULL,
    repeats TEXT NOT NULL,
    started_at INTEGER,
    finished_at INTEGER,
    UNIQUE (scope, key)
);
CREATE INDEX decklog_runs_in_order ON decklog_runs (scope, seq);
CREATE INDEX decklog_runs_open ON decklog_runs (scope, seq) WHERE status <> 'success' AND status <> 'cancelled';
CREATE INDEX decklog_runs_succeeded ON decklog_runs (scope, finished_at, seq) WHERE status = 'success';

-- A row outlives its holders, so that its fence only ever grows.
CREATE TABLE decklog_leases (
    scope TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    fence INTEGER NOT NULL,
    ticket TEXT,
    holder TEXT,
    duration INTEGER NOT NULL,
    expires_at INTEGER,
    effect TEXT,
    PRIMARY KEY (scope, kind, name)
) WITHOUT ROWID;
CREATE INDEX decklog_leases_held ON decklog_leases (scope, kind, holder) WHERE holder IS NOT NULL;

CREATE TABLE decklog_steps (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    run TEXT NOT NULL,
    key TEXT NOT NULL,
    args_digest TEXT NOT NULL,
    at INTEGER NOT NULL,
    result TEXT NOT NULL,
    UNIQUE (scope, run, key)
);
CREATE INDEX decklog_steps_in_order ON decklog_steps (scope, run, seq);

-- The answers that a run's queries have had, as hashes of the call and its answer.
CREATE TABLE decklog_answers (
    scope TEXT NOT NULL,
    run TEXT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (scope, run, digest)
) WITHOUT ROWID;

CREATE TABLE decklog_effects (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    key TEXT NOT NULL,
    status TEXT NOT NULL,
    version INTEGER NOT NULL,
    run TEXT,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    attempts TEXT NOT NULL,
    vouched INTEGER NOT NULL,
    token TEXT,
    token_at INTEGER,
    approval TEXT,
    approved_until INTEGER,
    denials TEXT NOT NULL,
    holds TEXT,
    reason TEXT,
    error TEXT,
    handle TEXT,
    args TEXT,
    result TEXT,
    UNIQUE (scope, key)
);
CREATE INDEX decklog_effects_by_run ON decklog_effects (scope, run, seq);
CREATE INDEX decklog_effects_open ON decklog_effects (scope, run) WHERE status <> 'done';

CREATE TABLE decklog_readings (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    key TEXT NOT NULL,
    version INTEGER NOT NULL,
    observed_at INTEGER NOT NULL,
    fresh_until INTEGER,
    writes INTEGER NOT NULL,
    invalidations INTEGER NOT NULL,
    invalidated_by TEXT,
    value TEXT,
    UNIQUE (scope, key)
);

-- Only open alerts are kept. The trail has the rest of the story.
CREATE TABLE decklog_alerts (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    message TEXT NOT NULL,
    at INTEGER NOT NULL,
    delivered INTEGER NOT NULL,
    UNIQUE (scope, key, kind)
);
