-- A run that `create` or a tick made has its agent's name and its task, which is its key up to the first colon.
ALTER TABLE decklog_runs ADD COLUMN agent TEXT;
ALTER TABLE decklog_runs ADD COLUMN task TEXT;
-- The time of the tick that made the run.
ALTER TABLE decklog_runs ADD COLUMN tick INTEGER;

-- From when the run should be entered. It is NULL while only an event can wake the run, and once it is over.
ALTER TABLE decklog_runs ADD COLUMN due_at INTEGER;
-- Where a worker finds a run that has a task and a due time: 'resting' until that time, then 'ready', or 'blocked'
-- while another tick of its schedule has a holder.
ALTER TABLE decklog_runs ADD COLUMN queue_state TEXT;

-- What the latest attempt waits for, as a JSON list of [kind, name, time].
ALTER TABLE decklog_runs ADD COLUMN waits TEXT;
-- The shortest and the longest rest after a failure, as a JSON list. It is set if a worker made the latest attempt.
ALTER TABLE decklog_runs ADD COLUMN backoff TEXT;
-- How many steps, effects and waits the run had behind it at its last failure.
ALTER TABLE decklog_runs ADD COLUMN progress INTEGER;
-- Since when its attempts have ended only because something was busy or out of reach.
ALTER TABLE decklog_runs ADD COLUMN retried_since INTEGER;
-- For each effect that it dropped under a worker, the errors that made it do so, as a JSON object of lists of names.
ALTER TABLE decklog_runs ADD COLUMN forgone TEXT;

UPDATE decklog_runs
SET agent = (SELECT agent FROM decklog_scopes s WHERE s.scope = decklog_runs.scope),
    task = substr(key, 1, INSTR(key || ':', ':') - 1)
WHERE attempts = 0 OR input IS NOT NULL OR (scope, key) IN (SELECT scope, key FROM decklog_events WHERE kind = 'run.created');
UPDATE decklog_runs SET due_at = COALESCE(finished_at, created_at), queue_state = 'ready'
WHERE task IS NOT NULL AND status IN ('pending', 'waiting', 'failed') AND (max_attempts IS NULL OR failures < max_attempts);

CREATE INDEX decklog_runs_resting ON decklog_runs (agent, due_at) WHERE queue_state = 'resting';
CREATE INDEX decklog_runs_ready ON decklog_runs (agent, task, scope, due_at, seq) WHERE queue_state = 'ready';
CREATE INDEX decklog_runs_blocked ON decklog_runs (scope, task) WHERE queue_state = 'blocked';
-- The runs that a process of format 1, which is still running, has created since.
CREATE INDEX decklog_runs_to_adopt ON decklog_runs (scope) WHERE task IS NULL AND attempts = 0 AND status = 'pending';

-- The time that a run's `sleep` or `wait_for` fixed at its first call. `outcome` is 'met' or 'timed_out'.
CREATE TABLE decklog_timers (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    run TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    until INTEGER,
    outcome TEXT,
    UNIQUE (scope, run, kind, name)
);

CREATE TABLE decklog_signals (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    run TEXT NOT NULL,
    name TEXT NOT NULL,
    at INTEGER NOT NULL,
    value TEXT NOT NULL,
    UNIQUE (scope, run, name)
);

-- The runs to wake when an effect is decided or settled. An effect that may have any has `awaited` set.
CREATE TABLE decklog_effect_waiters (
    scope TEXT NOT NULL,
    effect TEXT NOT NULL,
    run TEXT NOT NULL,
    PRIMARY KEY (scope, effect, run)
) WITHOUT ROWID;
ALTER TABLE decklog_effects ADD COLUMN awaited INTEGER;

-- The arguments that were rejected for good, as a JSON list of pairs with the error.
ALTER TABLE decklog_effects ADD COLUMN rejections TEXT;

-- The key of the latest effect that set out to undo this one.
ALTER TABLE decklog_effects ADD COLUMN undone_by TEXT;
-- The keys that it was started `after`, as a JSON list.
ALTER TABLE decklog_effects ADD COLUMN follows TEXT;
CREATE INDEX decklog_effects_following ON decklog_effects (scope)
    WHERE follows IS NOT NULL AND status IN ('started', 'unknown', 'accepted');

-- What its latest attempt spends, as a JSON object, and the id of that in `decklog_spending` unless it was given back.
ALTER TABLE decklog_effects ADD COLUMN spends TEXT;
ALTER TABLE decklog_effects ADD COLUMN spending TEXT;

-- `spent` is the sum of all spending later than `counted_from`, so that a check reads only what has left the window.
-- `review_at` is when the first run in the limit's queue may have room, and is NULL if nobody waits.
CREATE TABLE decklog_limits (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    agent TEXT NOT NULL,
    amount INTEGER NOT NULL,
    per INTEGER NOT NULL,
    spent INTEGER,
    counted_from INTEGER,
    review_at INTEGER,
    UNIQUE (scope, name)
);
CREATE INDEX decklog_limits_to_review ON decklog_limits (agent, review_at) WHERE review_at IS NOT NULL;

-- These rows outlive an erasure, so they hold no name. `account` is a hash of the agent's and the limit's names.
CREATE TABLE decklog_spending (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    id TEXT NOT NULL,
    account TEXT NOT NULL,
    at INTEGER NOT NULL,
    amount INTEGER NOT NULL,
    UNIQUE (scope, id, account)
);
CREATE INDEX decklog_spending_of_agent ON decklog_spending (account, at);
CREATE INDEX decklog_spending_of_subject ON decklog_spending (scope, account, at);

-- A run's effect that waits for room. It stands in the `queue` of one limit, until room is set aside as `spending`.
-- The first of a queue, if it needs other limits too, has `turn_at`, so that those keep room for that time.
CREATE TABLE decklog_limit_waiters (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    run TEXT NOT NULL,
    effect TEXT NOT NULL,
    spends TEXT NOT NULL,
    since INTEGER NOT NULL,
    tiebreak INTEGER NOT NULL,
    queue TEXT,
    spending TEXT,
    turn_at INTEGER,
    UNIQUE (scope, run, effect)
);
CREATE INDEX decklog_limit_queues ON decklog_limit_waiters (queue, since, tiebreak) WHERE queue IS NOT NULL;
CREATE INDEX decklog_limit_turns ON decklog_limit_waiters (turn_at) WHERE turn_at IS NOT NULL;

CREATE TABLE decklog_schedules (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    cron TEXT NOT NULL,
    zone TEXT NOT NULL,
    paused INTEGER NOT NULL,
    last_tick INTEGER,
    next_tick INTEGER NOT NULL,
    UNIQUE (scope, name)
);
