-- A person's word on one of the agent's replies. The id is random, and stays when the reply is rated again.
CREATE TABLE decklog_ratings (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    id TEXT NOT NULL,
    conversation TEXT NOT NULL,
    message TEXT NOT NULL,
    good INTEGER NOT NULL,
    better TEXT,
    at INTEGER NOT NULL,
    UNIQUE (scope, id),
    UNIQUE (scope, conversation, message)
);

-- The rated reply and the messages that led to it. Pruning spares them, and erasing one of them erases the rating.
CREATE TABLE decklog_rated_messages (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    rating TEXT NOT NULL,
    conversation TEXT NOT NULL,
    message TEXT NOT NULL,
    UNIQUE (scope, rating, message)
);
CREATE INDEX decklog_rated_messages_by_message ON decklog_rated_messages (scope, conversation, message);

-- Weights that were trained on a scope's lessons. The row outlives the scope's erasure, as the weights do.
-- `parent` is the id of the agent's own scope, and `lessons` is a JSON list of the ratings' ids.
CREATE TABLE decklog_adapters (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    id TEXT NOT NULL,
    parent TEXT NOT NULL,
    folder TEXT NOT NULL,
    base TEXT NOT NULL,
    lessons TEXT NOT NULL,
    at INTEGER NOT NULL,
    UNIQUE (scope, id)
);
