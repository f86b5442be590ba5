-- One session of a coding agent in one working tree. `worktree` and `repository` are hashes of their paths.
CREATE TABLE decklog_visits (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    worktree TEXT NOT NULL,
    session TEXT NOT NULL,
    repository TEXT NOT NULL,
    at INTEGER NOT NULL,
    at_rest INTEGER NOT NULL,
    tree TEXT,
    tasks TEXT,
    shown TEXT,
    UNIQUE (scope, worktree, session)
);

-- The files that a memory is tied to, as they were when it was last said.
ALTER TABLE decklog_memories ADD COLUMN ties TEXT;
