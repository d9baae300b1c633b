"""Which column of a table, or which key of JSON, holds the entries."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from appliance.core.errors import BadInputError
from appliance.lists import addresses, entries, faults
from appliance.lists.entries import MANY, shown
from appliance.lists.kinds import Kind
from appliance.lists.tally import Tally

SAMPLE_SIZE = 200
BLANKS = {"", "-", "n/a", "N/A", "None", "none", "null"}


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_NAMES = {
    Kind.ADDRESSES: _set(
        "ip ips ipv4 ipv6 ipaddress ipaddr addr address addresses cidr cidrs prefix prefixes "
        "network networks net netblock subnet subnets range ranges host"
    ),
    Kind.DOMAINS: _set("domain domains host hosts hostname hostnames fqdn sni"),
    Kind.URLS: _set("url urls uri"),
    Kind.HASHES: _set("hash hashes md5 sha1 sha256 ja3"),
    Kind.JA4: _set("ja4"),
    Kind.PORTS: _set("port ports"),
}
_ANY_KIND = _set("ioc iocs indicator indicators value entry entries blocklist blacklist denylist")
_NEVER = _set(
    "reference references ref link permalink detail details documentation docs homepage terms "
    "license copyright reporter author contact email description comment comments note notes tags "
    "filename signature clamav imphash etag id uuid version time timestamp date seen firstseen "
    "lastseen count mask netmask printable alias fk next previous self asname "
    "allow allowed allowlist whitelist fuzzylist exclude excluded exceptions"
)
_NEVER_ALONE = _set("source malware file_name as_name info manual")
_DOTTED_ENDS = _set("ip url fqdn port hash md5 sha1 sha256 domain source type time asn")
_STARTS, _ENDS = _set("start first from begin low"), _set("end last to stop high")
_LENGTHS = _set("mask netmask prefix prefixlen length len bits cidr")


def words(name: str) -> frozenset[str]:
    """Of `dst_ip`, `DstIP` or `ipv6Prefix`."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name.replace("IPv", "Ipv"))
    return frozenset(re.findall(r"[a-z0-9]+", spaced.lower()))


def is_heading(text: str) -> bool:
    """Whether this is what people call a column of entries."""
    named = bool(words(text) & _ANY_KIND.union(*_NAMES.values()))
    return named and bool(re.fullmatch(r'"?[A-Za-z]\w*([ -]\w+)?"?', text))


def is_dotted_heading(text: str) -> bool:
    """`source.ip` and `time.source` are formed like domains."""
    return text.rpartition(".")[2].lower() in _DOTTED_ENDS


@lru_cache(maxsize=1024)
def is_aside(name: str) -> bool:
    """Whether a column of this name is about entries, or is the opposite of them."""
    return bool(words(name) & _NEVER) or name.lower() in _NEVER_ALONE


def names_a_kind(name: str) -> bool:
    return name.lower() in ("type", "ioc_type", "indicator_type", "indicator type")


def digest_hint(text: str) -> Kind | None:
    """What a name or a comment says that entries of 32 hexadecimal digits are."""
    if "ja3" in text.lower():
        return Kind.JA3
    return Kind.HASHES if "md5" in text.lower() else None


@dataclass
class Column:
    name: str
    """Its heading or key, or else its number from 1."""
    values: list[str] = field(default_factory=list)
    """A sample."""

    @cached_property
    def kinds(self) -> Counter[Kind]:
        """Empty unless most of its values are entries."""
        values = [value for value in self.values if value not in BLANKS]
        found = Counter(filter(None, map(entries.kind_of, values)))
        return found if found.total() * 2 >= len(values) else Counter()

    @property
    def kind(self) -> Kind:
        return self.kinds.most_common(1)[0][0]

    @property
    def is_generic(self) -> bool:
        return bool(words(self.name) & _ANY_KIND)

    def is_named_for(self, kind: Kind) -> bool:
        return self.is_generic or bool(words(self.name) & _NAMES[kind])


@dataclass(frozen=True)
class Choice:
    columns: list[Column]
    partner: Column | None = None
    """Holds the end of each range, or the length of each prefix."""
    joint: str = ""


def _listed(columns: list[Column]) -> str:
    return ", ".join(shown(column.name) for column in columns[:20])


def _asked_for(label: str, columns: list[Column], asked: str) -> list[Column]:
    chosen = []
    by_name = {str(number): column for number, column in enumerate(columns, 1)}
    by_name |= {column.name.lower(): column for column in columns}
    for name in [asked] if asked.lower() in by_name else asked.split(","):
        if (column := by_name.get(name.strip().lower())) is None:
            raise BadInputError(
                f"{label} has no column {shown(name)}", f"Choose among {_listed(columns)}"
            )
        chosen.append(column)
    return chosen


def _with_partner(column: Column, columns: list[Column]) -> Choice | None:
    if not column.kinds or column.kind not in (Kind.ADDRESSES, Kind.PORTS):
        return None
    for other in columns[columns.index(column) + 1 :]:
        pairs = list(zip(column.values, other.values, strict=False))
        if words(column.name) & _STARTS and words(other.name) & _ENDS and other.kinds:
            return Choice([column], other, "-")
        if column.kind is Kind.PORTS or not pairs or any("/" in start for start, _ in pairs):
            continue
        if other.name.isdigit() and sum(addresses.is_block(*p) for p in pairs) > len(pairs) * 0.8:
            return Choice([column], other, "-")
        # A host may come with the length of its provider's network, which is not what is listed.
        lengths = words(other.name) & _LENGTHS or all(v.startswith("255.") for _, v in pairs)
        if lengths and sum(addresses.is_network(*pair) for pair in pairs) > len(pairs) * 0.8:
            return Choice([column], other, "/")
    return None


def _one_for_each_family(columns: list[Column]) -> bool:
    families = [{":" in value for value in c.values if value not in BLANKS} for c in columns]
    return families in ([{False}, {True}], [{True}, {False}])


def _fitting(columns: list[Column], kind: Kind) -> list[Column]:
    fitting = [c for c in columns if c.kinds[kind] or c.is_generic]
    if generic := [c for c in fitting if c.is_generic and Kind.PORTS not in c.kinds]:
        return generic
    fitting = [c for c in fitting if c.kinds[kind]]
    return [c for c in fitting if c.is_named_for(kind)] or fitting


def _likeliest_kind(tally: Tally, usable: list[Column]) -> Kind:
    """That of the first column with a fitting name. Any number looks like a port."""
    best = min(usable, key=lambda c: (c.kind is Kind.PORTS, not c.is_named_for(c.kind)))
    others = [c for c in usable if c.kind not in (best.kind, Kind.PORTS)]
    if others and not best.is_generic:
        tally.notes.append(
            f"{tally.label}: column {shown(best.name)} is read. For {_listed(others)}, give the "
            "kind or the column"
        )
    return best.kind


def choose(tally: Tally, columns: list[Column], asked: str | None) -> Choice:
    """Raises BadInputError if no column fits, or if several do."""
    if asked is not None:
        chosen = _asked_for(tally.label, columns, asked)
        return (len(chosen) == 1 and _with_partner(chosen[0], columns)) or Choice(chosen)
    usable = [c for c in columns if not is_aside(c.name) and c.kinds]
    if tally.wanted is not Kind.PORTS:
        usable = [c for c in usable if c.kind is not Kind.PORTS or c.is_named_for(Kind.PORTS)]
    if not usable:
        raise BadInputError(
            f"{tally.label} has no column of {MANY[tally.wanted] if tally.wanted else 'entries'} "
            f"among {_listed(columns)}",
            "Check that it is a list, or name the column",
        )
    wanted = tally.wanted or _likeliest_kind(tally, usable)
    kind = Kind.HASHES if wanted is Kind.JA3 else wanted
    if not (fitting := _fitting(usable, kind)):
        holds = " and ".join(dict.fromkeys(MANY[column.kind] for column in usable))
        raise faults.WrongKindError(
            f"{tally.label} has no column of {MANY[wanted]}, only of {holds}",
            f"Use a list of {MANY[wanted]}, or name the column",
        )
    if kind is Kind.HASHES:
        fitting = [c for c in fitting if digest_hint(c.name) in (None, wanted)] or fitting
        longest = max(max(map(len, column.values)) for column in fitting)
        fitting = [c for c in fitting if max(map(len, c.values)) == longest]
    if paired := _with_partner(fitting[0], columns):
        return paired
    if len(fitting) > 1 and not (kind is Kind.ADDRESSES and _one_for_each_family(fitting)):
        raise BadInputError(
            f"{tally.label} has {MANY[wanted]} in the columns {_listed(fitting)}",
            "Name the column to read, or several with commas between them",
        )
    others = [c for c in usable if c.kind is kind and c not in fitting]
    if others and kind not in (Kind.PORTS, Kind.HASHES):
        tally.notes.append(f"{tally.label}: the {MANY[kind]} in {_listed(others)} are not read")
    return Choice(fitting)


def describe(tally: Tally, choice: Choice, columns: list[Column]) -> str:
    """Tells the tally what the headings say of the entries, and names the choice."""
    first = choice.columns[0]
    tally.typed = first.is_generic and any(names_a_kind(column.name) for column in columns)
    tally.hint = digest_hint(first.name) or tally.hint
    if tally.typed:
        types = " ".join(v for c in columns if names_a_kind(c.name) for v in c.values)
        tally.hint = digest_hint(types)
    return " and ".join(shown(c.name) for c in (*choice.columns, choice.partner) if c)
