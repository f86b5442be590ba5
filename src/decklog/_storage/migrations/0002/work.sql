-- Every new column may be NULL, so that a worker of format 1 which is still running can go on writing its rows.

-- When the first attempt that is still in doubt began. Sending the effect again does not move it.
ALTER TABLE decklog_effects ADD COLUMN sent_at INTEGER;
UPDATE decklog_effects SET sent_at = updated_at WHERE status <> 'done' AND status IN ('started', 'unknown', 'accepted');

-- 1 from a run's plan until the effect is dropped. The run cannot succeed while such an effect has failed.
ALTER TABLE decklog_effects ADD COLUMN planned INTEGER;
UPDATE decklog_effects SET planned = 1 WHERE status <> 'done' AND status <> 'dropped' AND (scope, key) IN (
    SELECT scope, key FROM decklog_events WHERE kind IN ('effect.planned', 'effect.dropped') GROUP BY scope, key
    HAVING MAX(seq) = MAX(CASE WHEN kind = 'effect.planned' THEN seq END)
);

-- The readings that stay stale until the effect is settled, as a JSON list of pairs of a scope and a key.
ALTER TABLE decklog_effects ADD COLUMN invalidates TEXT;
CREATE INDEX decklog_effects_invalidating ON decklog_effects (scope)
    WHERE invalidates IS NOT NULL AND status IN ('started', 'unknown', 'accepted');

-- How many attempts with a token the callee has refused for certain.
ALTER TABLE decklog_effects ADD COLUMN refusals INTEGER;

-- Readings of a host's monotonic clock, which no step of the wall clock moves: when the token was issued, and when
-- every attempt in doubt was first known to be over.
ALTER TABLE decklog_effects ADD COLUMN token_mark TEXT;
ALTER TABLE decklog_effects ADD COLUMN over_mark TEXT;

-- The keys of the effects that the run's latest attempt waited for, as a JSON list. Another run may own them.
ALTER TABLE decklog_runs ADD COLUMN awaits TEXT;

-- What went wrong in the run's attempts, as a JSON list of [attempt, time, error, key of the step that raised it].
ALTER TABLE decklog_runs ADD COLUMN errors TEXT;

-- The highest version of any effect that was erased in the scope. New effects count on from it, so that a decision
-- about an erased effect cannot match a new one under the same key.
ALTER TABLE decklog_erasures ADD COLUMN last_version INTEGER;
