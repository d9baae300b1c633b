"""Finds the few rules that Suricata has to be asked about, after a change to many.

It judges each rule by itself, and by its settings and tables. Of two rules with one SID it is given
only one, and it takes a flowbit that nothing sets. That leaves the rules which share a dataset or
read a file, and those that a filter names. They are asked about each time.
"""

import hashlib
import re
from collections.abc import Iterable

from appliance.functions.engines.report import Running
from appliance.rules.syntax import Rule

_DEPENDENT = re.compile(r"; (?:data(?:set|rep)|lua\w*|iprep|file(?:md5|sha\d+)):")
_FILTERED = re.compile(r"\bsig_id\s+0*(\d+)")


def digest(parts: Iterable[bytes]) -> str:
    whole = hashlib.sha256()
    for part in parts:
        whole.update(len(part).to_bytes(8))
        whole.update(part)
    return whole.hexdigest()


def known_good(running: Running, name: str, circumstances: bytes) -> set[str]:
    """The lines of its file `name` that Suricata has taken, if nothing else has changed since."""
    verdicts, path = running.report.verdicts, running.folder / name
    if verdicts is None or not path.exists():
        return set()
    if digest([circumstances, content := path.read_bytes()]) != verdicts.basis:
        return set()
    refused = set(verdicts.refused)
    return {line for n, line in enumerate(content.decode().split("\n")) if n not in refused}


def _is_dependent(text: str) -> bool:
    return _DEPENDENT.search(text.replace("(", "; ", 1)) is not None


def in_doubt(rules: list[Rule], good: set[str], filters: str) -> list[int]:
    """Their indexes. `filters` is the text of the threshold file."""
    filtered = set(_FILTERED.findall(filters))
    doubted = [
        index
        for index, rule in enumerate(rules)
        if rule.text not in good
        or _is_dependent(rule.text)
        or (filtered and (rule.identity or "").partition(":")[2] in filtered)
    ]
    # Suricata may read a SID where screening has found none, and that may be another rule's.
    if any("sid:" in rules[index].text and not rules[index].identity for index in doubted):
        return list(range(len(rules)))
    return doubted
