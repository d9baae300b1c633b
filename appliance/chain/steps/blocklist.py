from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from appliance.chain import own_network
from appliance.chain.fields import ONE_OR_MANY, Location, Name, Text
from appliance.chain.openings import Judge, Opening
from appliance.chain.steps import blocklist_table
from appliance.chain.steps.base import FrontFile, ListUse, Selective
from appliance.chain.steps.blocklist_table import File, Source, Tables
from appliance.chain.steps.hop import Headers, Hop
from appliance.chain.steps.status import Count, StepStatus
from appliance.lists.kinds import Kind

if TYPE_CHECKING:
    from appliance.chain.chainfile import ChainFile
    from appliance.chain.model import Chain

LISTS_MAX = 64
"""As in dataplane/lib/steps/blocklist.c."""
_NAME_SHOWN = 200


class BlocklistStatus(StepStatus):
    kind: Literal["blocklist"]
    networks: Count
    dropped: Count

    def line(self) -> str:
        return f"blocklist; networks: {self.networks:,}; packets: {self.listed('dropped')}"


class Blocklist(Selective):
    """Drops everything from and to the addresses in long lists."""

    STATUS = BlocklistStatus
    WEB_UI_MAY_USE = True
    FOLDED: ClassVar = {
        "Limit it to some traffic": "match mark",
        "Files and safeguards": "files allow_empty block_home",
    }

    lists: Annotated[list[Name], ONE_OR_MANY] = Field(
        default=[],
        max_length=LISTS_MAX,
        description="Stored lists of addresses. They drop here, whatever their action.",
        json_schema_extra={"list_kinds": [Kind.ADDRESSES.value]},
    )
    files: Annotated[list[Text], ONE_OR_MANY] = Field(
        default=[],
        max_length=64,
        description="Lists of addresses on the host, relative to the chain file.",
    )
    block_home: bool = Field(
        default=False,
        title="Block the home network too",
        description="Also block where an entry covers all of a home network, or DHCP, multicast or "
        "the chain's own addresses. A list of bogons then cuts the LAN off.",
    )
    allow_empty: bool = Field(
        default=False,
        title="Accept an empty file",
        description="Accept an empty file, which is otherwise taken for a failed download.",
    )

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not self.lists and not self.files:
            raise ValueError("it has nothing to block. Give it `lists` or `files`")
        return self

    def host_paths(self) -> Iterator[tuple[Location, str]]:
        yield from super().host_paths()
        if self.files:
            yield ("files",), "a block list's files"

    def inputs(self) -> list[str]:
        return self.files

    def lists_used(self) -> Iterator[ListUse]:
        yield from super().lists_used()
        for index, name in enumerate(self.lists):
            yield ListUse(("lists", index), name, {Kind.ADDRESSES})

    def _tables(self, file: "ChainFile") -> Tables:
        lists = (Source(("lists", n), file.stored_list(name)) for n, name in enumerate(self.lists))
        files = (
            Source(("files", n), blocklist_table.file_of(file, name))
            for n, name in enumerate(self.files)
        )
        needs = () if self.block_home else own_network.needs(file.chain)
        return blocklist_table.build((*lists, *files), needs)

    def list_warnings(self, file: "ChainFile") -> Iterator[tuple[Location, str]]:
        yield from super().list_warnings(file)
        tables = self._tables(file)
        accepted = [each.location for each in self._empty_files(tables)] if self.allow_empty else []
        yield from (each for each in tables.warnings if each[0] not in accepted)

    def _empty_files(self, tables: Tables) -> Iterator[Source]:
        return (each for each in tables.empty if isinstance(each.content, File))

    def empty_inputs(self, file: "ChainFile") -> Iterator[tuple[Location, str]]:
        if self.files and not self.allow_empty:
            empty = [each.location for each in self._empty_files(self._tables(file))]
            named = ((("files", n), name) for n, name in enumerate(self.files))
            yield from (each for each in named if each[0] in empty)

    def _lines(self) -> list[str]:
        """What records and traces call each list and file. The first is no source's."""
        files = (f"file {name[-_NAME_SHOWN:]}" for name in self.files)
        return ["", *(f"list {name}" for name in self.lists), *files]

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        return super().front_config(chain) | {"lines": self._lines()}

    def front_files(self, file: "ChainFile") -> dict[str, FrontFile]:
        tables = self._tables(file)
        contents = {"table": tables.listed.networks, "sources": tables.listed.sources}
        if tables.exempt.networks:
            contents |= {"exempt": tables.exempt.networks, "exempt_sources": tables.exempt.sources}
        own = {key: FrontFile("bin", content) for key, content in contents.items()}
        return super().front_files(file) | own

    def newer_list_use(self, file: "ChainFile") -> str | None:
        exempting = (name for name in self.lists if file.stored_list(name).exempt)
        name = next(exempting, None)
        return f"the exempt hosts of {name}" if name else super().newer_list_use(file)

    def rule_line(self, rule: int | str) -> str | None:
        lines = self._lines()
        return lines[rule] if isinstance(rule, int) and 1 <= rule < len(lines) else None

    def explain(self, hop: Hop, headers: Headers, passed: bool) -> Iterator[str]:
        if hop.rule and (line := self.rule_line(hop.rule)):
            yield f"the {line} holds one of its addresses"

    def cuts(self, was: Self | None, restarts: bool) -> Iterator[str]:
        yield "open connections from or to an address that it lists end"

    def judge(self, file: "ChainFile") -> Judge:
        tables, lines = self._tables(file), self._lines()
        listing, exempting = tables.listed.finder(), tables.exempt.finder()

        def stopping_list(opening: Opening) -> str | None:
            ends = opening.source, opening.destination
            sources = set(listing(ends)) - set(exempting(ends))
            return lines[min(sources)] if sources else None

        return stopping_list

    def heap_mb(self) -> int:
        """For the longest table, while an edit replaces it."""
        return 224
