-- A framework's own items of a conversation, as JSON. `message` is the id under which history has an item's text.
CREATE TABLE decklog_session_items (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    conversation TEXT NOT NULL,
    id TEXT NOT NULL,
    turn INTEGER NOT NULL,
    message TEXT,
    item TEXT NOT NULL,
    UNIQUE (scope, conversation, id)
);
CREATE INDEX decklog_session_items_in_order ON decklog_session_items (scope, conversation, seq);
