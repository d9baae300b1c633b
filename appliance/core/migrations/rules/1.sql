CREATE TABLE versions (
    name TEXT NOT NULL,
    number INTEGER NOT NULL,
    created REAL NOT NULL,
    author TEXT NOT NULL,
    note TEXT NOT NULL,
    counts TEXT NOT NULL,
    recipe TEXT NOT NULL,
    PRIMARY KEY (name, number)
);

-- Compressed with zlib, and shared by all the versions that hold it.
CREATE TABLE files (digest TEXT PRIMARY KEY, content BLOB NOT NULL);

-- The only place for a feed's credentials.
CREATE TABLE feeds (
    name TEXT NOT NULL,
    source TEXT NOT NULL,
    feed TEXT NOT NULL,
    every_hours REAL,
    applies INTEGER NOT NULL,
    checked REAL NOT NULL,
    error TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (name, source)
);
