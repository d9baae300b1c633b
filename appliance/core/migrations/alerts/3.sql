-- The words of the request that an alert is about. alerts/request_index.py has the format.
CREATE TABLE requests (id INTEGER PRIMARY KEY, words TEXT NOT NULL);
CREATE VIRTUAL TABLE by_word USING fts5(
    words, content = '', detail = none, columnsize = 0, tokenize = ascii
);

-- The alerts up to this ID are indexed in the background, so that an upgrade does not wait.
INSERT INTO facts SELECT 'unindexed', id FROM alerts ORDER BY id DESC LIMIT 1;

-- The latest acknowledgements and reopenings, with the IDs of the alerts that each has changed.
CREATE TABLE acknowledgements (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    acknowledged INTEGER NOT NULL,
    alerts BLOB NOT NULL
);
