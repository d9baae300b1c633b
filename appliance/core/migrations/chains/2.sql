-- For a version that root has applied from a file: its path, and the digests of the files that it
-- names, as JSON.
ALTER TABLE versions ADD COLUMN file TEXT;
ALTER TABLE versions ADD COLUMN digests TEXT
