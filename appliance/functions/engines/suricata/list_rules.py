"""Writes the rules that match a step's lists, and leads the user's own rules to those lists."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from appliance.chain.fields import FieldError
from appliance.core import ranges
from appliance.core.networks import EVERYWHERE
from appliance.functions.engines.suricata import catalogue, datasets, reputation
from appliance.functions.engines.suricata.datasets import DIGITS, Dataset, Form
from appliance.functions.engines.suricata.notation import SuricataNotation
from appliance.functions.engines.suricata.reputation import NoCategoryError, Reputation
from appliance.lists.kinds import Kind
from appliance.rules.step_lists import StepList, sids
from appliance.rules.syntax import Rejection, Rule

URL_BUFFER = "tandem.url"
"""dataplane/suricata/url_buffer.c adds it."""

_NAME = "to_lowercase; dotprefix;"
_HOST = f'pcrexform:"^([^:]*[^:.])"; {_NAME}'
"""Without a port and a last dot."""

# A UDP socket may ask for an innocent name next, so only the one query goes. A connection that
# carries many requests is reset, so that its client makes the others again and does not wait.
_QUERY, _FLOW, _RESET = "drop:packet", "drop", "reject"


class _Place(NamedTuple):
    """Where an entry can be seen. Its position among its kind's gives the SID, so only append."""

    block: str
    protocol: str
    parser: str
    seen: str
    buffer: str


_PLACES = {
    Kind.DOMAINS: (
        _Place(_QUERY, "udp", "dns", "DNS query for a listed domain", f"dns.query; {_NAME}"),
        _Place(_RESET, "tcp", "dns", "DNS query for a listed domain", f"dns.query; {_NAME}"),
        _Place(_FLOW, "tls", "tls", "TLS connection to a listed domain", f"tls.sni; {_HOST}"),
        _Place(_FLOW, "quic", "quic", "QUIC connection to a listed domain", f"quic.sni; {_HOST}"),
        _Place(_RESET, "http", "http", "HTTP request to a listed domain", f"http.host; {_HOST}"),
    ),
    Kind.JA3: (
        _Place(_FLOW, "tls", "tls", "TLS client with a listed JA3", "ja3.hash;"),
        _Place(_FLOW, "quic", "quic", "QUIC client with a listed JA3", "ja3.hash;"),
    ),
    Kind.JA4: (
        _Place(_FLOW, "tls", "tls", "TLS client with a listed JA4", "ja4.hash;"),
        _Place(_FLOW, "quic", "quic", "QUIC client with a listed JA4", "ja4.hash;"),
    ),
}
_HASH_TITLES = {Form.MD5: "MD5", Form.SHA1: "SHA-1", Form.SHA256: "SHA-256"}
_TYPES = {Kind.HASHES: (Form.MD5, Form.SHA256), Kind.ADDRESSES: (Form.IP, Form.IPV4)}
"""Those of a dataset, other than `string`, that a kind can have."""


def _keywords(*tests: str) -> str:
    return " ".join(f"dataset:{each};" for each in tests)


class ListRules:
    """The rules for a step's lists, and all that those and the user's rules need of the lists."""

    def __init__(
        self, lists: Sequence[StepList], in_path: bool, options: dict[str, str], scores: Reputation
    ) -> None:
        """Raises FieldError."""
        self._lists = {each.name: each for each in lists}
        self._in_path = in_path
        self._options = options
        self._scores = scores
        self._datasets: dict[str, Dataset] = {}
        self._scored: dict[str, StepList] = {}
        self.variables: dict[str, str] = {}
        self.notes: list[str] = []
        self.rules: list[Rule] = []
        for position, each in enumerate(lists):
            try:
                self.rules += self._of(each) if each.is_on else ()
            except NoCategoryError as error:
                raise FieldError(("lists", position), str(error)) from None

    @property
    def datasets(self) -> list[Dataset]:
        return list(self._datasets.values())

    @property
    def scored(self) -> list[StepList]:
        """The lists that are given as reputation."""
        return list(self._scored.values())

    @property
    def memory_bytes(self) -> int:
        addresses = sum(each.stored.count for each in self.scored)
        return addresses * reputation.ENTRY_BYTES + sum(each.memory_bytes for each in self.datasets)

    def is_used(self, source: StepList) -> bool:
        return source.name in self._scored or any(each.source is source for each in self.datasets)

    def _dataset(self, source: StepList, form: Form) -> Dataset:
        wanted = Dataset(source, form)
        return self._datasets.setdefault(wanted.path, wanted)

    def _category(self, source: StepList) -> str:
        name = self._scores.category(f"list {source.name}", source.entries)
        self._scored[source.name] = source
        return name

    def _unless_allowed(self, source: StepList) -> list[str]:
        """The value of a further `dataset` keyword, if one is needed."""
        if not datasets.allowed(source):
            return []
        return [self._dataset(source, Form.ALLOWED).test("isnotset")]

    def _header(self, source: StepList, block: str, protocol: str, hosts: str) -> str:
        action = block if self._in_path and source.stored.action == "drop" else "alert"
        return f"{action} {protocol} {hosts} any -> {hosts} any"

    def _hosts(self, source: StepList) -> str:
        if not source.exempt:
            return "any"
        name = f"TANDEM_EXEMPT_{sids(source.name)[0]}"
        others = ranges.without(EVERYWHERE, source.exempt)
        self.variables[name] = SuricataNotation({}, 0).write(others, EVERYWHERE)
        return f"${name}"

    def _of(self, source: StepList) -> Iterator[Rule]:
        if source.kind is Kind.ADDRESSES:
            return self._of_addresses(source)
        if source.kind is Kind.HASHES:
            return self._of_hashes(source)
        return self._of_urls(source) if source.kind is Kind.URLS else self._of_names(source)

    def _of_names(self, source: StepList) -> Iterator[Rule]:
        listed = self._dataset(source, Form.DOTTED if source.kind is Kind.DOMAINS else Form.TEXT)
        tests = _keywords(listed.test(), *self._unless_allowed(source))
        for number, place in enumerate(_PLACES[source.kind]):
            switch = f"app-layer.protocols.{place.parser}.enabled"
            if self._options.get(switch, "true").lower() not in catalogue.TRUE:
                self.notes.append(f"{source.name} matches no {place.seen}, because of {switch}")
                continue
            header = self._header(source, place.block, place.protocol, self._hosts(source))
            yield source.rule(number, header, place.seen, f"flow:to_server; {place.buffer} {tests}")

    def _of_urls(self, source: StepList) -> Iterator[Rule]:
        """An entry without a query stands for its path with any query."""
        header = self._header(source, _RESET, "http", self._hosts(source))
        listed, whole = self._dataset(source, Form.TEXT), f"{URL_BUFFER}; url_decode;"
        seen = "HTTP request for a listed URL"
        yield source.rule(0, header, seen, f"flow:to_server; {whole} dataset:{listed.test()};")
        not_whole = _keywords(listed.test("isnotset"), *self._unless_allowed(source))
        path = f'{URL_BUFFER}; pcrexform:"^([^?]*)"; url_decode; {_keywords(listed.test())}'
        tests = f'flow:to_server; {whole} content:"?"; {not_whole} {path}'
        yield source.rule(1, header, f"{seen}, with a query", tests)

    def _of_hashes(self, source: StepList) -> Iterator[Rule]:
        """Suricata computes only the digests that some rule asks for."""
        header = self._header(source, _RESET, "ip", self._hosts(source))
        lengths = set(map(len, source.entries()))
        for number, (form, title) in enumerate(_HASH_TITLES.items()):
            if DIGITS[form] in lengths:
                test = f"file{form}:{self._dataset(source, form).path};"
                yield source.rule(number, header, f"file with a listed {title}", test)

    def _of_addresses(self, source: StepList) -> Iterator[Rule]:
        """With a negated address in its header, such a rule would run on every packet."""
        header, category = self._header(source, _FLOW, "ip", "any"), self._category(source)
        spared = ""
        if source.exempt:
            exempt = self._scores.category(f"exempt {source.name}", lambda: source.stored.exempt)
            spared = f" iprep:both,{exempt},isnotset;"
        for number, (end, word) in enumerate((("dst", "to"), ("src", "from"))):
            tests = f"iprep:{end},{category},isset;{spared}"
            yield source.rule(number, header, f"traffic {word} a listed address", tests)

    def bind(self, rules: list[Rule]) -> tuple[list[Rule], list[Rejection]]:
        """The user's rules, with each name of a list made one that Suricata knows."""
        if not self._lists:
            return rules, []
        kept, rejected = [], []
        for rule in rules:
            try:
                asks = "dataset:" in rule.text or "iprep:" in rule.text
                kept.append(self._bound(rule) if asks else rule)
            except (ValueError, NoCategoryError) as error:
                rejected.append(rule.rejection(str(error)))
        return kept, rejected

    def _bound(self, rule: Rule) -> Rule:
        options: list[tuple[str, str]] = []
        for keyword, value in rule.options:
            first, name, *rest = [each.strip() for each in f"{value},".split(",")]
            source = self._lists.get(name)
            if keyword == "dataset" and name.lower().startswith(datasets.PREFIX):
                raise ValueError(f"the datasets {datasets.PREFIX}* are Tandem's. Use another name")
            if source and keyword == "iprep":
                if source.kind is not Kind.ADDRESSES:
                    raise ValueError(f"{name} holds {source.kind}. Name it with `dataset`")
                options.append((keyword, ",".join([first, self._category(source), *rest[:-1]])))
            elif source and keyword == "dataset" and not _names_a_file(rest):
                is_dotted = bool(options) and options[-1][0] == "dotprefix"
                tests = self._own_tests(source, first, rest, is_dotted)
                options += [(keyword, each) for each in tests]
            else:
                options.append((keyword, value))
        return rule if options == rule.options else rule.with_options(options)

    def _own_tests(
        self, source: StepList, command: str, settings: list[str], is_dotted: bool
    ) -> list[str]:
        if command not in ("isset", "isnotset"):
            raise ValueError(f"{source.name} is a stored list, so use only isset or isnotset on it")
        types = (each.split()[-1] for each in settings if each.startswith("type "))
        form = _form(source, next(types, None), is_dotted)
        asks_domains = command == "isset" and source.kind is Kind.DOMAINS
        return [
            self._dataset(source, form).test(command),
            *(self._unless_allowed(source) if asks_domains else ()),
        ]


def _names_a_file(settings: list[str]) -> bool:
    return any(each.startswith(("load ", "save ", "state ")) for each in settings)


def _form(source: StepList, wanted: str | None, is_dotted: bool) -> Form:
    """For a dataset of that type. Raises ValueError."""
    if source.kind is Kind.ADDRESSES:
        if any("/" in each for each in source.entries()):
            raise ValueError(f"{source.name} holds networks, and a dataset cannot. Use `iprep`")
        wanted = "ip" if wanted in (None, "ipv6") else wanted
    if wanted in _TYPES.get(source.kind, ()):
        return Form(str(wanted))
    if wanted not in (None, "string") or source.kind is Kind.ADDRESSES:
        raise ValueError(f"{source.name} holds {source.kind}, which are not of the type {wanted}")
    if source.kind is Kind.DOMAINS:
        return Form.DOTTED if is_dotted else Form.BOTH
    return Form.TEXT
