-- An alert's connection. The `nat_` columns hold what differs on the other side of a NAT.
ALTER TABLE alerts ADD COLUMN flow_id INTEGER;
ALTER TABLE alerts ADD COLUMN community_id TEXT;
ALTER TABLE alerts ADD COLUMN nat_src BLOB;
ALTER TABLE alerts ADD COLUMN nat_dest BLOB;
ALTER TABLE alerts ADD COLUMN nat_community_id TEXT;

UPDATE alerts SET (flow_id, community_id) = (
    SELECT
        iif(json_type(text, '$.flow_id') = 'integer', json_extract(text, '$.flow_id'), NULL),
        iif(json_type(text, '$.community_id') = 'text', json_extract(text, '$.community_id'), NULL)
    FROM (
        SELECT CAST(iif(substr(eve, 1, 1) = X'7B', eve, decompress(eve)) AS TEXT) AS text
        FROM records WHERE records.id = alerts.id LIMIT 1
    )
    WHERE json_valid(text)
);

DROP INDEX by_time;
CREATE INDEX by_time ON alerts (time, id, kind, src, dest, nat_src, nat_dest);
CREATE INDEX by_flow_id ON alerts (flow_id, time, kind) WHERE flow_id IS NOT NULL;
CREATE INDEX by_community_id ON alerts (community_id, time, kind) WHERE community_id IS NOT NULL;
CREATE INDEX by_nat_src ON alerts (nat_src, time, kind) WHERE nat_src IS NOT NULL;
CREATE INDEX by_nat_dest ON alerts (nat_dest, time, kind) WHERE nat_dest IS NOT NULL;
CREATE INDEX by_nat_community_id ON alerts (nat_community_id, time, kind)
    WHERE nat_community_id IS NOT NULL;
