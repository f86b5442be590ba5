-- What consolidation has settled is marked on each row, since a cursor over `seq` would neither survive an export nor
-- see a row that shows late. No index finds the new rows: one scan a night is cheaper than an entry for every write.
ALTER TABLE decklog_messages ADD COLUMN consolidated INTEGER;
ALTER TABLE decklog_memories ADD COLUMN consolidated INTEGER;
-- How many characters of a long message have been settled.
ALTER TABLE decklog_messages ADD COLUMN consolidated_to INTEGER;
-- How often a model was shown the row, and gave no readable answer.
ALTER TABLE decklog_messages ADD COLUMN unanswered INTEGER;
ALTER TABLE decklog_memories ADD COLUMN unanswered INTEGER;

-- The quote that a memory was drawn from and where it stands, as a JSON object.
ALTER TABLE decklog_memories ADD COLUMN origin TEXT;
-- A JSON list that names its source, that one's source, and so on, so that erasure finds it whatever has been pruned.
ALTER TABLE decklog_memories ADD COLUMN drawn_from TEXT;
