-- The search index. All of it derives from other tables, so it can be dropped and built again.
-- A corpus is one kind of document, and `doc` is the `seq` of a row in that corpus's table.

-- `generation` changes when entries vanish, and `changes` when they are added, so a cached copy knows how to catch up.
CREATE TABLE decklog_indexes (
    scope TEXT NOT NULL,
    corpus TEXT NOT NULL,
    analyser TEXT NOT NULL,
    model BLOB,
    generation TEXT NOT NULL,
    changes INTEGER NOT NULL,
    PRIMARY KEY (scope, corpus)
) WITHOUT ROWID;

-- An entry is never updated, only replaced by one with a higher `seq`. One without `terms` withdraws its document.
CREATE TABLE decklog_entries (
    seq SEQUENCE,
    scope TEXT NOT NULL,
    corpus TEXT NOT NULL,
    doc INTEGER NOT NULL,
    label INTEGER NOT NULL,
    speaker TEXT,
    at INTEGER NOT NULL,
    traits INTEGER NOT NULL,
    terms BLOB,
    vectors BLOB
);
CREATE INDEX decklog_entries_in_order ON decklog_entries (scope, corpus, seq);
CREATE INDEX decklog_entries_by_doc ON decklog_entries (scope, corpus, doc);
