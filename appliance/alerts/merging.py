"""The alert stores of a cluster's members, as one. A host that is no member has only its own.

An alert's ID says whose it is: this host's are as they are stored, and another member's have that
member's number above them. So an ID is enough to find an alert, and a page's cursor.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from appliance.alerts import questions
from appliance.alerts.eve import Alert
from appliance.alerts.queries import END, Filter
from appliance.alerts.questions import Answer
from appliance.alerts.results import AlertComment, Group, Groups, Histogram
from appliance.core.errors import NotFoundError
from appliance.core.rpc import UnreachableError

IDS_OF_A_MEMBER = 1 << 40

Arguments = Mapping[str, dict[str, Any]]
"""By member."""
AskOthers = Callable[[str, Arguments], dict[str, Answer]]
"""Returns each member's answer, or its `error` with `is_not_found`."""
Place = tuple[int, int]
"""An alert's time and ID."""


def _plain(wanted: Filter) -> dict[str, Any]:
    """With only what is given, so that a member of an earlier release understands most filters."""
    return wanted.model_dump(include=set(Filter.model_fields) - {"member"}, exclude_none=True)


def _merged_group(parts: list[Group]) -> Group:
    totals = {
        "count": sum(each.count for each in parts),
        "blocked": sum(each.blocked for each in parts),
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

    def _ask_each(self, question: str, wanted: Filter, **rest: Any) -> list[Answer]:
        same = dict.fromkeys(self._asked(wanted), {"wanted": _plain(wanted)} | rest)
        return list(self._ask(question, same, needs_all=False).values())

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
        common = {"wanted": _plain(wanted), "limit": at_once, "is_brief": is_brief}
        arguments = {
            name: common | {"before": (moment, max(0, number - self._first_id(name)))}
            for name in self._asked(wanted)
        }
        first = self._ask("page", arguments, needs_all=False)
        sources = [self._pages(name, page, common) for name, page in first.items()]
        return iter(heapq.merge(*sources, key=lambda each: each[0], reverse=True))

    def groups(self, wanted: Filter, limit: int) -> Groups:
        """A signature that is low on each member may be high in all, so each gives many more."""
        each_gives = limit if len(self._asked(wanted)) == 1 else questions.GROUPS_MAX
        answers = self._ask_each("groups", wanted, limit=each_gives)
        parts: dict[tuple[int, int], list[Group]] = {}
        for given in (group for each in answers for group in each["groups"]):
            group = Group(**_known_fields(Group, given))
            parts.setdefault((group.gid, group.sid), []).append(group)
        is_cut = any(each["signatures"] > questions.GROUPS_MAX for each in answers)
        return Groups(
            groups=sorted(map(_merged_group, parts.values()), key=lambda e: -e.count)[:limit],
            signatures=max([len(parts), *(each["signatures"] for each in answers)]),
            partial=any(each["partial"] for each in answers) or (is_cut and len(answers) > 1),
            silent=self.missing,
        )

    def histogram(self, wanted: Filter) -> Histogram:
        answers = self._ask_each("histogram", wanted)
        seconds = max((each["seconds"] for each in answers), default=1)
        if any(seconds % each["seconds"] for each in answers):  # weeks do not fit into months
            answers = self._ask_each("histogram", wanted, least_seconds=seconds)
        bars: Counter[int] = Counter()
        for start, count in (bar for each in answers for bar in each["bars"]):
            bars[start - start % seconds] += count
        return Histogram(
            seconds=seconds,
            bars=[[start, bars[start]] for start in sorted(bars)],
            total=sum(each["total"] for each in answers),
            partial=any(each["partial"] for each in answers),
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

    def acknowledge(self, numbers: list[int], wanted: Filter | None, done: bool) -> list[int]:
        """Returns how many have changed on each member. A named alert's member must answer."""
        owners = []
        for number in numbers:
            with suppress(NotFoundError):  # like one that has expired
                owners.append(self.owner(number))
        named = {
            member: {"numbers": [n for m, n in owners if m == member], "wanted": None, "done": done}
            for member, _ in owners
        }
        answers = list(self._ask("acknowledge", named, needs_all=True).values())
        if wanted:
            answers += self._ask_each("acknowledge", wanted, numbers=[], done=done)
        return [each["changed"] for each in answers]
