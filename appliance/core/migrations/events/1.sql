-- Each record as its log had it.
CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    type TEXT NOT NULL,
    chain TEXT NOT NULL,
    eve BLOB NOT NULL
);
CREATE INDEX by_type ON events (type);

-- Records of one stream that came one after another. They are indexed and removed together.
-- Times are microseconds since 1970. `begun` and `ended` are when the first and last were stored.
CREATE TABLE segments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    stream TEXT NOT NULL,
    first_event INTEGER NOT NULL,
    count INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    oldest INTEGER NOT NULL,
    newest INTEGER NOT NULL,
    begun INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    is_closed INTEGER NOT NULL
);

-- A segment's records, newest first, as arrays of 64-bit numbers. A position is an index into them.
CREATE TABLE members (segment INTEGER PRIMARY KEY, times BLOB NOT NULL, events BLOB NOT NULL);

-- The positions of the records that a search for a term finds. events/index.py has the format.
CREATE TABLE postings (
    segment INTEGER NOT NULL,
    term TEXT NOT NULL,
    positions BLOB NOT NULL,
    PRIMARY KEY (segment, term)
) WITHOUT ROWID;

-- Both sides of each translated connection, as JSON. It lasts as long as the record that told.
CREATE TABLE translations (
    event INTEGER PRIMARY KEY,
    flow_id INTEGER NOT NULL,
    chain TEXT NOT NULL,
    sides TEXT NOT NULL,
    UNIQUE (flow_id, chain)
);

-- Settings, totals, and how far each log has been read. As JSON.
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
