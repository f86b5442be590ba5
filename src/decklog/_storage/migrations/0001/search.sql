-- The term index. All of it derives from other tables, so it can be dropped and built again.
-- A corpus is one kind of document, and `doc` is the `seq` of a row in that corpus's table.

CREATE TABLE decklog_indexes (
    scope TEXT NOT NULL,
    corpus TEXT NOT NULL,
    analyser TEXT NOT NULL,
    documents INTEGER NOT NULL,
    length INTEGER NOT NULL,
    PRIMARY KEY (scope, corpus)
) WITHOUT ROWID;

-- Each posting repeats its document's length, so that ranking needs no other table.
CREATE TABLE decklog_postings (
    scope TEXT NOT NULL,
    corpus TEXT NOT NULL,
    term TEXT NOT NULL,
    doc INTEGER NOT NULL,
    frequency INTEGER NOT NULL,
    length INTEGER NOT NULL,
    PRIMARY KEY (scope, corpus, term, doc)
) WITHOUT ROWID;
