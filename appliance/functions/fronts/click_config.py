"""Compiles a chain to a Click configuration. Nothing here needs FastClick or root."""

import re
from dataclasses import dataclass, replace

from appliance.chain import step_files
from appliance.chain.chainfile import ChainFile
from appliance.chain.model import Step
from appliance.chain.steps.click import Click
from appliance.core.errors import BadInputError
from appliance.core.yaml_files import BLOCK

NESTING_MAX = 32
PORTS_HINT = "Connect input[0] to [0]output for outbound packets, and input[1] to [1]output"

_GENERIC = "TandemStep"
_ALIASES = {
    name.lower(): f"Tandem{name}"
    for name in (
        *("Balance", "Blocklist", "Divert", "Firewall", "Inspect", "Limit"),
        *("Mark", "Mirror", "Monitor", "NAT", "Record"),
    )
}
"""The elements that were released before the generic one. A new kind of step needs none."""

# What Click's lexer skips, and what could end a compound element. A comment, string or hex block
# that does not end properly is matched as `unclosed`, since it would swallow the text after it.
_TOKEN = re.compile(
    r"""
      (?P<comment> //[^\n]* | /\*.*?\*/ )
    | (?P<literal> '[^'\n]*'
                 | "(?: [^"\\\n] | \\<[0-9A-Fa-f \t]*> | \\[^<\n] )*+"
                 | \\<(?: [0-9A-Fa-f\s] | //[^\n]* | /\*.*?\*/ )*+> )
    | (?P<unclosed> /\* | ['"] | \\< )
    | (?P<word> [\w@]+ )
    | \|\| | \.\.\. | [(){}~\#]
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_UNCLOSED = {
    "/*": "this comment does not end. Add */",
    "\\<": "write only hexadecimal digits after \\<, and then >",
    "'": "end this quoted string on the line where it starts",
    '"': "end this quoted string on the line where it starts",
}


@dataclass(frozen=True)
class UserText:
    """A click step's elements."""

    file: ChainFile
    index: int
    step: Click
    body: str

    def error(self, line: int | None, message: str) -> BadInputError:
        """`line` counts from 1 in the text, and None means the whole."""
        where = ("steps", self.index, "click", "file" if self.step.file else "elements")
        if line is None:
            return self.file.error(where, message)
        if self.step.file:
            return self.file.error(where, f"{self.step.file}:{line}: {message}")
        if first := self.file.lines.get((*where, BLOCK)):
            lines = self.file.lines | {where: first + line - 1}
            return replace(self.file, lines=lines).error(where, message)
        return self.file.error(where, f"in line {line} of the text: {message}")

    def error_at(self, offset: int, message: str) -> BadInputError:
        return self.error(self.body.count("\n", 0, offset) + 1, message)


def _read(file: ChainFile, index: int, step: Click) -> UserText:
    with step_files.reading(file, index):
        return UserText(file, index, step, step.read(file))


def _objection(token: re.Match[str], opened: list[re.Match[str]]) -> str | None:
    """Why a token may not stand inside these brackets."""
    word, inside = token[0], opened[-1][0] if opened else None
    if token.lastgroup == "unclosed":
        return _UNCLOSED[word]
    if re.match("Tandem[A-Z]", word):
        return f"{word} is for Tandem's own use. Add a step to the chain instead"
    if word == "require":
        return "a step cannot require packages or libraries. Use FastClick's own elements"
    if word == "#" and inside != "(":
        return "Click's comments start with //"
    if word == "~":  # in a group, Click would read a / or a bracket after it as part of an arrow
        return "context arrows are not supported. Use ->, or put this ~ in quotes"
    if word in ("||", "...") and inside is None:
        return f"{word} belongs inside an elementclass of your own"
    if (word == ")" and inside != "(") or (word == "}" and inside is None):
        return f"this {word} closes nothing. Delete it"
    if word in ("(", "{") and len(opened) == NESTING_MAX:
        return f"this is nested over {NESTING_MAX} deep"
    return None


def _confine(user: UserText) -> None:
    """Refuse text that would not end where its compound element does.

    Braces between parentheses are left to Click: in an element's arguments they mean nothing, and
    in a group it refuses any that do not pair up.
    """
    if control := re.search(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]", user.body):
        raise user.error_at(control.start(), "it holds a control character. Delete it")
    opened: list[re.Match[str]] = []
    words = set()
    for token in _TOKEN.finditer(user.body):
        if objection := _objection(token, opened):
            raise user.error_at(token.start(), objection)
        inside = opened[-1][0] if opened else None
        if token[0] == "(" or (token[0] == "{" and inside != "("):
            opened.append(token)
        elif (inside, token[0]) in (("(", ")"), ("{", "}")):
            opened.pop()
        words.add(token[0])
    if opened:
        raise user.error_at(opened[-1].start(), f"this {opened[-1][0]} is never closed")
    if not {"input", "output"} <= words:
        raise user.error(None, f"it needs an input and an output. {PORTS_HINT}")


@dataclass(frozen=True)
class Span:
    """Where a click step stands in a configuration."""

    user: UserText
    lines: range
    """All of the step's."""
    own_lines: range
    """Those that the user wrote."""


@dataclass(frozen=True)
class Config:
    text: str
    spans: list[Span]

    def blame(self, line: int, message: str) -> BadInputError | None:
        """The error for what Click says of this line, if a click step is at fault."""
        for span in self.spans:
            if line in span.own_lines:
                return span.user.error(line - span.own_lines.start + 1, message)
            if line in span.lines:
                return span.user.error(None, f"{message}. {PORTS_HINT}")
        return None


def _element(step: Step, aliases: bool) -> str:
    if isinstance(step.settings, Click):
        return "TandemClick"
    return _ALIASES.get(step.settings.front_kind(), _GENERIC) if aliases else _GENERIC


def _path(port: int, names: list[str]) -> list[str]:
    hops = [f"    -> [{port}]{name}[{port}]" for name in ("flow_id", *names)]
    return [f"from_edges[{port}]", *hops, f"    -> [{port}]to_edges;"]


class _Writer:
    def __init__(self, file: ChainFile, slots: list[int] | None, aliases: bool) -> None:
        self._file, self._slots, self._aliases = file, slots, aliases
        self.lines: list[str] = []
        self.spans: list[Span] = []

    def add_graph(self, shard: int) -> None:
        self.lines += [
            "idle :: TandemIdle;",
            "from_edges :: TandemFromEdges;",
            "flow_id :: TandemFlowID;",
            "to_edges :: TandemToEdges;",
        ]
        names = [f"step{index + 1}" for index in range(len(self._file.chain.steps))]
        for index, name in enumerate(names):
            self._add_step(index, name, shard)
        self.lines += ["", "// Outbound", *_path(0, names), "", "// Inbound"]
        self.lines += _path(1, names[::-1])

    def _add_step(self, index: int, name: str, shard: int) -> None:
        lines, step = self.lines, self._file.chain.steps[index]
        if shard == 0:
            title, *details = step.settings.outline()
            lines += ["", f"// Step {index + 1}: {title}", *(f"//   {each}" for each in details)]
        start = len(lines) + 1
        slot = self._slots[index] if self._slots else index
        lines.append(f"{name} :: {_element(step, self._aliases)}(STEP {slot + 1});")
        if not isinstance(step.settings, Click):
            return
        user = _read(self._file, index, step.settings)
        _confine(user)
        variable = f" define($SHARD {shard});" if step.settings.per_shard else ""
        lines.append(f"{name}_elements :: {{{variable}")
        # Indented, so that Click takes no line for a directive.
        body = [f"    {line}".rstrip(" ") for line in user.body.rstrip("\n").split("\n")]
        own_lines = range(len(lines) + 1, len(lines) + 1 + len(body))
        lines += [*body, "};", f"{name}[2, 3] => [0, 1]{name}_elements[0, 1] => [2, 3]{name};"]
        self.spans.append(Span(user, range(start, len(lines) + 1), own_lines))


def compile_chain(
    file: ChainFile, slots: list[int] | None = None, aliases: bool = False, shards: int = 1
) -> Config:
    """A step's slot in the front end is its index, until the chain is edited.

    With `aliases`, a package that was built before there was a TandemStep can load it too.
    """
    writer = _Writer(file, slots, aliases)
    writer.lines += [
        f"// The chain {file.chain.name}, as Tandem runs it. To change it, edit the chain file.",
        "",
        'require(package "tandem");',
        "define($CONFIG front.json, $CHECK false);",
        "",
        "front :: TandemFront($CONFIG, CHECK $CHECK);",
    ]
    writer.add_graph(0)
    for shard in range(1, shards):
        writer.lines += ["", f"shard{shard} :: {{", f"front :: TandemShard({shard});"]
        writer.add_graph(shard)
        writer.lines.append("};")
    return Config("\n".join(writer.lines) + "\n", writer.spans)


def render(file: ChainFile) -> str:
    """The .click file that `front: fastclick` runs for this chain."""
    return compile_chain(file, shards=file.chain.shards).text
