"""The alert stores of a cluster's members, as one. A host that is no member has only its own.

An alert's ID says whose it is: this host's are as they are stored, and another member's have that
member's number above them. So an ID is enough to find an alert, and a page's cursor.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from appliance.alerts import questions
from appliance.alerts.eve import Alert
from appliance.alerts.filters import END, Filter
from appliance.alerts.questions import Answer
from appliance.alerts.results import AlertComment, Bounds, Group, Groups, Histogram
from appliance.core.errors import NotFoundError
from appliance.core.rpc import UnreachableError

IDS_OF_A_MEMBER = 1 << 40
_UNBOUNDED = IDS_OF_A_MEMBER - 1
"""The bound of a member of an earlier release, which tells none."""

Arguments = Mapping[str, dict[str, Any]]
"""By member."""
AskOthers = Callable[[str, Arguments], dict[str, Answer]]
"""Returns each member's answer, or its `error` with `is_not_found`."""
Place = tuple[int, int]
"""An alert's time and ID."""


class Changed(NamedTuple):
    counts: list[int]
    """On each member."""
    undo: str | None


def _merged_group(parts: list[Group]) -> Group:
    totals = {
        "count": sum(each.count for each in parts),
        "blocked": sum(each.blocked for each in parts),
        "acknowledged": sum(each.acknowledged for each in parts),
        "last": max(each.last for each in parts),
    }
    return max(parts, key=lambda each: each.count).model_copy(update=totals)


def _known_fields(model: type[Group | AlertComment], given: Answer) -> Answer:
    return {name: given[name] for name in model.model_fields if name in given}


class Stores:
    def __init__(
        self,
        own: str | None = None,
        numbers: Mapping[str, int] | None = None,
        ask_others: AskOthers = lambda *_: {},
    ) -> None:
        """`own` is this host's name as a member, and `numbers` has each member's."""
        self.own, self._numbers, self._ask_others = own or "", numbers or {}, ask_others
        self.silent: dict[str, str] = {}
        """Why the alerts of each of these members are missing from the answers so far."""
        self._up_to: dict[str, int] = {}

    @property
    def missing(self) -> dict[str, str] | None:
        """`silent`, on a member."""
        return self.silent if self.own else None

    def _first_id(self, member: str) -> int:
        return 0 if member == self.own else self._numbers[member] * IDS_OF_A_MEMBER

    def owner(self, number: int) -> tuple[str, int]:
        """Of the alert with this ID, and its ID there."""
        tag, own_id = divmod(number, IDS_OF_A_MEMBER)
        names = [name for name, each in self._numbers.items() if each == tag]
        if tag and not names:
            if self.silent:
                raise UnreachableError(*self.silent.values())
            raise NotFoundError(f"there is no alert {number}. It may have expired")
        return names[0] if tag else self.own, own_id

    def _joined(self, numbers: Mapping[str, int]) -> str:
        """A number of each member, as one text."""
        return ",".join(str(self._first_id(name) + each) for name, each in sorted(numbers.items()))

    def _by_member(self, text: str) -> dict[str, int]:
        found = []
        for each in text.split(","):
            with suppress(NotFoundError, UnreachableError):  # it has left, or is known to be silent
                found.append(self.owner(int(each)))
        return dict(found)

    def _note_bounds(self, answers: Mapping[str, Answer]) -> None:
        self._up_to = {name: each.get("up_to", _UNBOUNDED) for name, each in answers.items()}

    def bounds(self, wanted: Filter) -> Bounds:
        """Of what latest() or groups() has just answered to this pinned filter."""
        return Bounds(
            up_to=self._joined(self._up_to) or "0", since=wanted.since, until=wanted.until
        )

    def _filters(self, wanted: Filter, is_change: bool = False) -> dict[str, dict[str, Any]]:
        """For each member that is to be asked. They have only what is given, so that a member of an
        earlier release understands most. It refuses a change with a bound that it cannot keep."""
        fields = set(Filter.model_fields) - {"member", "up_to"}
        plain = wanted.model_dump(include=fields, exclude_none=True)
        if not wanted.up_to:
            return dict.fromkeys(self._asked(wanted), plain)
        asked = self._asked(wanted)
        return {
            name: plain if last == _UNBOUNDED and not is_change else plain | {"up_to": str(last)}
            for name, last in self._by_member(wanted.up_to).items()
            if name in asked
        }

    def _asked(self, wanted: Filter) -> list[str]:
        names = sorted({self.own, *self._numbers})
        if not wanted.member:
            return names
        if wanted.member not in names and not self.silent:
            raise NotFoundError("member: no member of this host's cluster has alerts by that name")
        return [each for each in names if each == wanted.member]

    def _ask(self, question: str, arguments: Arguments, needs_all: bool) -> dict[str, Answer]:
        remote = {name: each for name, each in arguments.items() if name != self.own}
        answers = self._ask_others(question, remote) if remote else {}
        for name, answer in list(answers.items()):
            if "error" in answer:
                if needs_all:
                    kind = NotFoundError if answer.get("is_not_found") else UnreachableError
                    raise kind(answer["error"])
                self.silent[name] = answers.pop(name)["error"]
        if self.own in arguments:
            answers[self.own] = questions.answer(question, arguments[self.own])
        return answers

    def _ask_one(self, member: str, question: str, **arguments: Any) -> Answer:
        return self._ask(question, {member: arguments}, needs_all=True)[member]

    def _ask_each(self, question: str, wanted: Filter, **rest: Any) -> dict[str, Answer]:
        filters = self._filters(wanted, is_change=question == "acknowledge")
        arguments = {name: {"wanted": each} | rest for name, each in filters.items()}
        return self._ask(question, arguments, needs_all=False)

    def _labelled(self, member: str, alert: Alert) -> Alert:
        if not self.own:
            return alert
        return alert | {"id": self._first_id(member) + alert["id"], "member": member}

    def _pages(
        self, member: str, page: Answer, arguments: dict[str, Any]
    ) -> Iterator[tuple[Place, Alert]]:
        while True:
            for moment, stored in page["alerts"]:
                alert = self._labelled(member, stored)
                yield (moment, alert["id"]), alert
            if not page["next"]:
                return
            page = self._ask_one(member, "page", **arguments | {"before": page["next"]})

    def latest(
        self, wanted: Filter, at_once: int, before: Place | None = None, is_brief: bool = False
    ) -> Iterator[tuple[Place, Alert]]:
        """Newest first. `silent` is known when this returns. Later, a failure raises."""
        moment, number = before or (END, 0)
        common = {"limit": at_once, "is_brief": is_brief}
        arguments = {
            name: common
            | {"wanted": each, "before": (moment, max(0, number - self._first_id(name)))}
            for name, each in self._filters(wanted).items()
        }
        first = self._ask("page", arguments, needs_all=False)
        self._note_bounds(first)
        sources = [self._pages(name, page, arguments[name]) for name, page in first.items()]
        return iter(heapq.merge(*sources, key=lambda each: each[0], reverse=True))

    def groups(self, wanted: Filter, limit: int) -> Groups:
        """A signature that is low on each member may be high in all, so each gives many more."""
        each_gives = limit if len(self._asked(wanted)) == 1 else questions.GROUPS_MAX
        wanted = wanted.pinned()
        self._note_bounds(by_member := self._ask_each("groups", wanted, limit=each_gives))
        answers = by_member.values()
        parts: dict[tuple[int, int], list[Group]] = {}
        for given in (group for each in answers for group in each["groups"]):
            group = Group(**_known_fields(Group, given))
            parts.setdefault((group.gid, group.sid), []).append(group)
        is_cut = any(each["signatures"] > questions.GROUPS_MAX for each in answers)
        return Groups(
            groups=sorted(map(_merged_group, parts.values()), key=lambda e: -e.count)[:limit],
            signatures=max([len(parts), *(each["signatures"] for each in answers)]),
            partial=any(each["partial"] for each in answers) or (is_cut and len(answers) > 1),
            bounds=self.bounds(wanted),
            silent=self.missing,
        )

    def histogram(self, wanted: Filter) -> Histogram:
        answers = self._ask_each("histogram", wanted).values()
        seconds = max((each["seconds"] for each in answers), default=1)
        if any(seconds % each["seconds"] for each in answers):  # weeks do not fit into months
            answers = self._ask_each("histogram", wanted, least_seconds=seconds).values()
        bars: Counter[int] = Counter()
        for start, count in (bar for each in answers for bar in each["bars"]):
            bars[start - start % seconds] += count
        return Histogram(
            seconds=seconds,
            bars=[[start, bars[start]] for start in sorted(bars)],
            total=sum(each["total"] for each in answers),
            partial=any(each["partial"] for each in answers),
            indexing=any(each.get("indexing") for each in answers),
            silent=self.missing,
        )

    def one(self, number: int) -> tuple[Alert, list[AlertComment]]:
        member, own_id = self.owner(number)
        found = self._ask_one(member, "one", number=own_id)
        comments = [AlertComment(**_known_fields(AlertComment, e)) for e in found["comments"]]
        return self._labelled(member, found["alert"]), comments

    def comment(self, number: int, author: str, text: str) -> None:
        member, own_id = self.owner(number)
        self._ask_one(member, "comment", number=own_id, author=author, text=text)

    def acknowledge(self, numbers: list[int], wanted: Filter | None, done: bool) -> Changed:
        """A named alert's member must answer."""
        owners = []
        for number in numbers:
            with suppress(NotFoundError):  # like one that has expired
                owners.append(self.owner(number))
        named = {
            member: {"numbers": [n for m, n in owners if m == member], "wanted": None, "done": done}
            for member, _ in owners
        }
        answers = list(self._ask("acknowledge", named, needs_all=True).items())
        if wanted and wanted.acknowledged is not done:
            answers += self._ask_each("acknowledge", wanted, numbers=[], done=done).items()
        undo = (self._joined({name: each["undo"]}) for name, each in answers if each.get("undo"))
        return Changed([each["changed"] for _, each in answers], ",".join(undo) or None)

    def undo(self, changes: str) -> int:
        """Takes a Changed's `undo`. Returns how many alerts are as they were again. It can be
        repeated for the members that were silent."""
        counts, refusal = [], None
        for each in changes.split(","):
            member = "the other members"
            try:
                member, number = self.owner(int(each))
                counts.append(self._ask_one(member, "undo", number=number)["changed"])
            except UnreachableError as error:
                self.silent[member] = str(error)
            except NotFoundError as error:
                refusal = error
        if refusal and not counts and not self.silent:
            raise refusal
        return sum(counts)
