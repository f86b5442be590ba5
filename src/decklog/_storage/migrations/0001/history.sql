CREATE TABLE decklog_conversations (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    id TEXT NOT NULL,
    messages INTEGER NOT NULL,
    first_at INTEGER NOT NULL,
    last_at INTEGER NOT NULL,
    UNIQUE (scope, id)
);

CREATE TABLE decklog_messages (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    conversation TEXT NOT NULL,
    id TEXT NOT NULL,
    speaker TEXT NOT NULL,
    at INTEGER NOT NULL,
    text TEXT NOT NULL,
    UNIQUE (scope, conversation, id)
);
CREATE INDEX decklog_messages_in_order ON decklog_messages (scope, seq);
CREATE INDEX decklog_messages_by_conversation ON decklog_messages (scope, conversation, seq);
