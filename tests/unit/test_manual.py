"""The manual hangs together: its links lead somewhere, and its index has every page."""

import re
from functools import cache
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
SOURCES = (
    "appliance",
    "dataplane",
    "examples",
    "ovs",
    "packaging",
    "scripts",
    "vm-images",
    "webui",
)


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    inline = (child for token in tokens(page) for child in token.children or [])
    targets = filter(None, (each.attrGet("href") or each.attrGet("src") for each in inline))
    for target in targets:
        if not target.startswith("https://"):
            path, _, anchor = target.partition("#")
            yield target, (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    found = tokens(page)
    titles = (found[n + 1].content for n, each in enumerate(found) if each.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    broken = [
        target
        for target, path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_index_has_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {path for _, path, _ in links(index)} == {index}


def test_the_pages_that_messages_and_comments_name_exist():
    files = (each for folder in SOURCES for each in (ROOT / folder).rglob("*") if each.is_file())
    named = {
        page.decode()
        for each in files
        if "__pycache__" not in each.parts
        for page in re.findall(rb"docs/[\w/-]+\.md", each.read_bytes())
    }
    assert len(named) > 10
    assert [page for page in named if not (ROOT / page).exists()] == []
