-- Shared by memories that replaced one another without sharing a key. It holds even when one of them is deleted.
ALTER TABLE decklog_memories ADD COLUMN chain TEXT;
CREATE INDEX decklog_memories_by_chain ON decklog_memories (scope, chain) WHERE chain IS NOT NULL;

-- A conversation's span is found again after each batch of its messages is deleted.
CREATE INDEX decklog_messages_by_time ON decklog_messages (scope, conversation, at);

-- Erasing and pruning look for retired notes too.
CREATE INDEX decklog_notes_by_run ON decklog_notes (scope, run);
