-- Shared by memories that replaced one another without sharing a key. It holds even when one of them is deleted.
ALTER TABLE decklog_memories ADD COLUMN chain TEXT;
CREATE INDEX decklog_memories_by_chain ON decklog_memories (scope, chain) WHERE chain IS NOT NULL;

-- A conversation's span is found again after each batch of its messages is deleted.
CREATE INDEX decklog_messages_by_time ON decklog_messages (scope, conversation, at);

-- 1 if a model's tool began the conversation, or logged the message. Otherwise these are NULL.
ALTER TABLE decklog_conversations ADD COLUMN by_model INTEGER;
ALTER TABLE decklog_messages ADD COLUMN by_model INTEGER;

-- Erasing and pruning look for retired notes too.
CREATE INDEX decklog_notes_by_run ON decklog_notes (scope, run);

-- 1 if a model's tool wrote the memory. Format 1 left this NULL, and showed it by the source 'model'.
ALTER TABLE decklog_memories ADD COLUMN by_model INTEGER;
-- How often it has been said, and when last. Both are NULL until it is said a second time.
ALTER TABLE decklog_memories ADD COLUMN times INTEGER;
ALTER TABLE decklog_memories ADD COLUMN last_at INTEGER;
-- When a todo is due.
ALTER TABLE decklog_memories ADD COLUMN due_at INTEGER;
-- The id of the memory that replaced it.
ALTER TABLE decklog_memories ADD COLUMN replaced_by TEXT;

-- A hash of an unkeyed text without its case, spacing and quotes. SQL cannot work it out, so the rows of format 1 get
-- theirs at the next write in their scope.
ALTER TABLE decklog_memories ADD COLUMN wording TEXT;
CREATE INDEX decklog_memories_by_wording ON decklog_memories (scope, wording) WHERE key IS NULL AND kind <> 'summary';

ALTER TABLE decklog_notes ADD COLUMN ttl INTEGER;
ALTER TABLE decklog_notes ADD COLUMN due_at INTEGER;
ALTER TABLE decklog_notes ADD COLUMN by_model INTEGER;

-- A change to a memory that waits for a person. It holds ids and no text.
CREATE TABLE decklog_requests (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    id TEXT NOT NULL,
    memory TEXT NOT NULL,
    action TEXT NOT NULL,
    successor TEXT,
    until INTEGER,
    at INTEGER NOT NULL,
    UNIQUE (scope, id),
    UNIQUE (scope, memory, action)
);
CREATE INDEX decklog_requests_by_successor ON decklog_requests (scope, successor) WHERE successor IS NOT NULL;

-- A person looked at this memory in a review, and kept it. `batch` is a hash of the ids of all that were kept together.
CREATE TABLE decklog_reviews (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    memory TEXT NOT NULL,
    batch TEXT NOT NULL,
    at INTEGER NOT NULL,
    UNIQUE (scope, memory, batch)
);
