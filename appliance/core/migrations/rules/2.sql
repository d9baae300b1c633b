-- Lists are kept beside the rule sets, and share their names.
ALTER TABLE versions ADD COLUMN holds TEXT NOT NULL DEFAULT 'rules';

-- 1 for the scheduled update of a feed whose updates go to live chains without a review.
ALTER TABLE versions ADD COLUMN automatic INTEGER NOT NULL DEFAULT 0;

-- What an engine has said of a set's rules. `basis` is a digest of its build and its settings.
-- `taken` joins the digests of the rules that it loaded; `refused` maps the others' to its reasons.
CREATE TABLE verdicts (
    name TEXT NOT NULL,
    basis TEXT NOT NULL,
    updated REAL NOT NULL,
    taken BLOB NOT NULL,
    refused TEXT NOT NULL,
    PRIMARY KEY (name, basis)
);
