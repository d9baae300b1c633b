-- Lists are kept beside the rule sets, and share their names.
ALTER TABLE versions ADD COLUMN holds TEXT NOT NULL DEFAULT 'rules';

-- 1 for the scheduled update of a feed whose updates go to live chains without a review.
ALTER TABLE versions ADD COLUMN automatic INTEGER NOT NULL DEFAULT 0;
