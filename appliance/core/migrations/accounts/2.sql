-- What an entry's request does not say, as JSON: its result, why it failed, or how its job ended.
ALTER TABLE audit ADD COLUMN facts TEXT NOT NULL DEFAULT '{}';
