"""Finds alerts by the words of their requests.

`requests` has each alert's words, and the full-text index `by_word` leads from a word to them. A
row's number in the index is the alert's second and then the low bits of its ID. So the index gives
the newest first, and can begin at any time, in whatever order the alerts were stored.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from appliance.core.database import Connection

_SECOND = 1_000_000
_ID_BITS = 31
_ID_MASK = (1 << _ID_BITS) - 1
_LAST_SECOND = (1 << 32) - 1

Phrase = str
"""Words in a row, with a space between them."""


def _row(moment: int, number: int) -> int:
    return min(max(0, moment // _SECOND), _LAST_SECOND) << _ID_BITS | number & _ID_MASK


def add(db: Connection, alerts: Iterable[tuple[int, int, str]]) -> None:
    """Within a transaction. Takes each one's ID, time and words."""
    worded = [each for each in alerts if each[2]]
    db.executemany("INSERT INTO requests VALUES (?,?)", ((n, words) for n, _, words in worded))
    rows = sorted((_row(moment, number), words) for number, moment, words in worded)
    db.executemany("INSERT INTO by_word (rowid, words) VALUES (?,?)", rows)


def remove(db: Connection, times: dict[int, int]) -> int:
    """Within a transaction. Takes the alerts' times by ID. Returns how many had words."""
    query = "DELETE FROM requests WHERE id IN (SELECT value FROM json_each(?)) RETURNING id, words"
    rows = sorted((_row(times[n], n), words) for n, words in db.execute(query, (str([*times]),)))
    db.executemany("INSERT INTO by_word (by_word, rowid, words) VALUES ('delete',?,?)", rows)
    return len(rows)


def compact(db: Connection) -> None:
    """Until this, what was removed may still take room."""
    db.execute("INSERT INTO by_word (by_word) VALUES ('optimize')")


def _expression(phrases: Sequence[Phrase]) -> str:
    return " ".join(f'"{word}"' for phrase in phrases for word in phrase.split())


def may_have(db: Connection, phrases: Sequence[Phrase]) -> bool:
    query = "SELECT 1 FROM by_word WHERE by_word MATCH ? LIMIT 1"
    return db.execute(query, (_expression(phrases),)).fetchone() is not None


def test(phrases: Sequence[Phrase]) -> str:
    """SQL that says whether a row of `alerts` has them. They hold only letters and digits."""
    each = " AND ".join(f"instr(words, ' {phrase} ')" for phrase in phrases)
    return (
        f"EXISTS (SELECT 1 FROM requests WHERE requests.id = alerts.id AND {each})" if each else "1"
    )


def latest(
    db: Connection, phrases: Sequence[Phrase], where: str, values: dict[str, Any]
) -> Iterator[tuple[int, int, int]]:
    """The time, ID and kind of at least the latest `limit` that fit, in no exact order.

    `values` has `limit`, the times `since` and `time`, and the `last` ID that was given out.
    """
    in_a_row = test([each for each in phrases if " " in each])
    rows = db.execute(
        "SELECT time, id, kind FROM by_word CROSS JOIN alerts "
        f"ON id = :last - ((:last - (by_word.rowid & {_ID_MASK})) & {_ID_MASK}) "
        "WHERE by_word MATCH :words AND by_word.rowid BETWEEN :first_row AND :last_row "
        f"AND {where} AND {in_a_row} ORDER BY by_word.rowid DESC",
        values
        | {"words": _expression(phrases)}
        | {"first_row": _row(values["since"], 0), "last_row": _row(values["time"], _ID_MASK)},
    )
    rows.row_factory = None
    yield from (found := rows.fetchmany(values["limit"]))
    for row in rows:  # within a second, the index's order is not that of time
        if _row(row[0], 0) < _row(found[-1][0], 0):
            break
        yield row
    rows.close()
