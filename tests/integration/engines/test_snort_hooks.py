"""`tandem snort-hooks`, on a made-up tree with Snort's function names."""

import pytest

from appliance.functions.engines.snort import hooks
from harness import tandem


def source(some):
    """Each function is declared, named in a comment and defined, with each word in a decoy too."""
    lines = []
    for function in dict.fromkeys(hook.function for hook in some):
        words = [hook.name for hook in some if hook.function == function and hook.name]
        lines += [
            f"int {function}(void);",
            f"/* {function}() */",
            f"static int {function}(",
            "  void)",
        ]
        lines += ["{", "    switch (x)", "    {", "    }", *(f"    {word} real;" for word in words)]
        lines += [*(f'    say("{word}");\n    // {word}' for word in words), "}"]
    return "\n".join(lines) + "\n"


@pytest.fixture(params=["\n", "\r\n"], ids=["lf", "crlf"])
def tree(request, tmp_path):
    (tmp_path / "VERSION").write_text("2.9.20\n")
    for name, some in hooks.HOOKS.items():
        (tmp_path / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "src" / name).write_text(source(some), newline=request.param)
    return tmp_path


def contents(tree):
    return {path: path.read_bytes() for path in tree.rglob("*") if path.is_file()}


def test_adding_only_adds_is_safe_twice_and_can_be_undone(tree):
    before = contents(tree)
    assert "30 files changed" in tandem("snort-hooks", "add", tree).stdout
    after = contents(tree)
    for path, old in before.items():
        lines = after[path].splitlines(keepends=True)
        assert b"".join(line for line in lines if hooks.MARK not in line) == old
        assert len({line.endswith(b"\r\n") for line in lines}) == 1
    text = (tree / "src/detection-plugins/sp_pcre.c").read_text()
    assert "return 0; /* Tandem */\n    pcre_exec real;" in text
    assert "    {\n    case TANDEM_SEARCH_METHOD" in (tree / "src/sfutil/mpse.c").read_text()

    times = [path.stat().st_mtime_ns for path in after]
    assert "Nothing needed changing" in tandem("snort-hooks", "add", tree).stdout
    assert [path.stat().st_mtime_ns for path in after] == times
    tandem("snort-hooks", "remove", tree)
    assert contents(tree) == before
    assert "Nothing needed changing" in tandem("snort-hooks", "remove", tree).stdout


def test_adding_replaces_older_hooks(tree):
    tandem("snort-hooks", "add", tree)
    latest = contents(tree)
    tandem("snort-hooks", "remove", tree)
    (tree / "src/tandem_hooks.h").write_text('#define TANDEM_HOOKS_VERSION "3"\n')
    older = tree / "src/decode.c"
    older.write_bytes(b"an older hook" + hooks.MARK + b"\n" + older.read_bytes())
    tandem("snort-hooks", "add", tree)
    assert contents(tree) == latest


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("VERSION", "2.9.7.0", "Snort's version is 2.9.7.0"),
        ("src/sfutil/mpse.c", "", "mpseNew is not as in Snort"),
        ("src/decode.c", None, "has no src/decode.c"),
    ],
)
def test_a_tree_that_does_not_fit_is_left_as_it_is(tree, name, text, message):
    (tree / name).unlink() if text is None else (tree / name).write_text(text)
    before = contents(tree)
    assert message in tandem("snort-hooks", "add", tree, status=2).stderr
    assert contents(tree) == before
