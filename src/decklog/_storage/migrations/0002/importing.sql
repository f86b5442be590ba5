-- One row for each item of an imported Markdown note, with the memory that it stands for. It holds no text of the note.
CREATE TABLE decklog_note_items (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    id TEXT NOT NULL,
    file TEXT NOT NULL,
    digest TEXT NOT NULL,
    body TEXT NOT NULL,
    start INTEGER NOT NULL,
    memory TEXT NOT NULL,
    made INTEGER NOT NULL,
    listed INTEGER NOT NULL,
    UNIQUE (scope, id)
);
CREATE INDEX decklog_note_items_by_digest ON decklog_note_items (scope, digest);
CREATE INDEX decklog_note_items_by_memory ON decklog_note_items (scope, memory);
