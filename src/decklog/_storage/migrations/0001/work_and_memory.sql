-- What a brief looks up in the tables of other files, which are applied first since their names sort first.
CREATE INDEX decklog_runs_succeeded ON decklog_runs (scope, finished_at, seq) WHERE status = 'success';
CREATE INDEX decklog_memories_untrusted ON decklog_memories (scope, key) WHERE trusted = 0 AND ended_at IS NULL;
