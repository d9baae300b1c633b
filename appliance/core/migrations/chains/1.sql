CREATE TABLE versions (
    name TEXT NOT NULL,
    number INTEGER NOT NULL,
    created REAL NOT NULL,
    author TEXT NOT NULL,
    note TEXT NOT NULL,
    yaml TEXT NOT NULL,
    applied REAL,
    PRIMARY KEY (name, number)
);
