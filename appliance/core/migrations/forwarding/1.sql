-- `settings`, `position` and `outcome` are JSON. The client's key is apart, so that no listing has it.
CREATE TABLE targets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    settings TEXT NOT NULL,
    client_key TEXT NOT NULL,
    position TEXT NOT NULL,
    outcome TEXT NOT NULL
);
