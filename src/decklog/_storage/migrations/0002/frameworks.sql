-- What the adapters have added to a dialogue with a model, kept so that each later request repeats it exactly.
-- The first row of a dialogue has `id = dialogue`, and goes into the system prompt. Each other row is a message.
CREATE TABLE decklog_briefings (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    id TEXT NOT NULL,
    dialogue TEXT NOT NULL,
    anchor TEXT NOT NULL,
    leads INTEGER NOT NULL,
    conversation TEXT NOT NULL,
    run TEXT,
    at INTEGER NOT NULL,
    text TEXT NOT NULL,
    brief TEXT NOT NULL,
    shown TEXT NOT NULL,
    UNIQUE (scope, id)
);
CREATE INDEX decklog_briefings_by_anchor ON decklog_briefings (scope, anchor, seq);
CREATE INDEX decklog_briefings_by_dialogue ON decklog_briefings (scope, dialogue, seq);

-- The replies of models and tools in a worker's run, as JSON. `id` is a hash of what was asked.
CREATE TABLE decklog_replies (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    run TEXT NOT NULL,
    id TEXT NOT NULL,
    conversation TEXT,
    at INTEGER NOT NULL,
    reply TEXT NOT NULL,
    UNIQUE (scope, run, id)
);

-- The attempt under a worker that added a session's item. The run's next attempt adds it again.
ALTER TABLE decklog_session_items ADD COLUMN run TEXT;
ALTER TABLE decklog_session_items ADD COLUMN attempt INTEGER;
