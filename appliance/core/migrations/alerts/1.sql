-- All that many alerts share. Most filters pick kinds, and so never read an alert.
CREATE TABLE kinds (
    id INTEGER PRIMARY KEY,
    chain TEXT NOT NULL,
    gid INTEGER NOT NULL,
    sid INTEGER NOT NULL,
    signature TEXT NOT NULL,
    severity INTEGER NOT NULL,
    action TEXT NOT NULL,
    acknowledged INTEGER NOT NULL,
    UNIQUE (chain, gid, sid, signature, severity, action, acknowledged)
);

-- Times are microseconds since 1970. An address is its version's number, and then its bytes.
CREATE TABLE alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    src BLOB NOT NULL,
    dest BLOB NOT NULL
);
CREATE INDEX by_time ON alerts (time, id, kind, src, dest);
CREATE INDEX by_kind ON alerts (kind, time);
CREATE INDEX by_src ON alerts (src, time, kind);
CREATE INDEX by_dest ON alerts (dest, time, kind, src);

CREATE TABLE records (id INTEGER PRIMARY KEY, eve BLOB NOT NULL);

-- The alerts of each day, hour and minute.
CREATE TABLE counts (
    span INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (span, bucket, kind)
) WITHOUT ROWID;

CREATE TABLE comments (
    alert INTEGER NOT NULL,
    time REAL NOT NULL,
    author TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX by_alert ON comments (alert);

-- Settings, totals, and how far each log has been read and each forwarder has come. As JSON.
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
