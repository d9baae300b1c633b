"""Both sides of each connection that a NAT has translated."""

import json
from collections.abc import Iterable, Mapping

from pydantic_core import from_json, to_json

from appliance.core.database import Connection
from appliance.events.records import Record, Side, part, side

Translations = dict[tuple[str, int | None], tuple[Side, Side]]
"""By chain and flow ID: the addresses as they arrived, and as they left."""


def of(db: Connection, flow_ids: Iterable[int | None]) -> Translations:
    query = "SELECT * FROM translations WHERE flow_id IN (SELECT value FROM json_each(?))"
    found: Translations = {}
    for _, flow_id, chain, sides in db.execute(query, (json.dumps(list(set(flow_ids))),)):
        arrived, left = from_json(sides)
        found[chain, flow_id] = Side(*arrived), Side(*left)
    return found


def learn(db: Connection, records: Mapping[int, Record], known: Translations) -> Translations:
    """Takes records by their IDs. Returns what they have told. A drop may be of an answer, or of
    a packet that had been translated, so a `nat` record takes its place."""
    told: Translations = {}
    rows = []
    for number, record in records.items():
        if record.flow_id is not None and (other := part(record.event, "nat")):
            key = record.chain, record.flow_id
            if record.type == "nat" or not (key in known or key in told):
                told[key] = side(record.event), side(other)
                rows.append((number, record.flow_id, record.chain, to_json(told[key]).decode()))
    db.executemany("INSERT OR REPLACE INTO translations VALUES (?,?,?,?)", rows)
    return told
