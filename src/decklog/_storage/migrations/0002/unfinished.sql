-- The few events that tell how long an unfinished run has lain as it is.
CREATE INDEX decklog_events_of_halts ON decklog_events (scope, run)
    WHERE kind IN ('run.reopened', 'run.waiting', 'run.failed', 'run.interrupted', 'run.released');
