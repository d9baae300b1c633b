"""How a blocklist step's files are read."""

import gzip

import pytest

from appliance.chain import chainfile, step_files
from appliance.core.errors import BadInputError
from appliance.service import composing, deployments
from harness import write_chain
from typed_lists import keep_list

STEP = {"blocklist": {"files": "bad.txt"}}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\N{NO-BREAK SPACE}\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, end, encoding):
    (tmp_path / "bad.txt").write_bytes(f"# café{end}192.0.2.0/24{end}".encode(encoding))
    table = step_files.for_front(chainfile.load(write_chain(tmp_path, STEP)), 0)["table"].content
    assert table == bytes(10) + bytes([255, 255, 192, 0, 2, 0, 96 + 24])


def chain_with(folder, content, **settings):
    (folder / "bad.txt").write_bytes(content)
    return chainfile.load(write_chain(folder, {"blocklist": {"files": "bad.txt"} | settings}))


def test_a_compressed_table_is_read_as_it_was_published(tmp_path):
    file = chain_with(tmp_path, gzip.compress(b"seen,ip\n2024-01-01,192.0.2.0/24\n"))
    assert step_files.for_front(file, 0)["table"].content[12:] == bytes([192, 0, 2, 0, 96 + 24])


def test_a_bad_line_in_a_long_file_is_skipped_with_a_warning(tmp_path):
    lines = [f"100.64.{n >> 8}.{n & 255}" for n in range(2000)]
    file = chain_with(tmp_path, "\n".join([*lines[:5], "100.64.0", *lines[5:], ""]).encode())
    step_files.check(file)
    (warning,) = file.warnings()
    assert "'100.64.0'" in warning


@pytest.mark.parametrize("content", [b"", b"\n", b"# nobody yet\n"])
def test_an_empty_file_is_refused_unless_that_is_allowed(tmp_path, content):
    file = chain_with(tmp_path, content)
    for refuses in (step_files.check, deployments.resolve):
        with pytest.raises(BadInputError, match=r"files\[0\]: .*bad.txt is empty.*failed download"):
            refuses(file)
    allowed = chain_with(tmp_path, content, allow_empty=True)
    step_files.check(allowed)
    assert allowed.warnings() == []


def test_a_chain_that_has_run_with_an_empty_file_goes_on_with_a_warning(tmp_path):
    full = deployments.resolve(chain_with(tmp_path, b"192.0.2.1\n"))
    file = chain_with(tmp_path, b"")
    with pytest.raises(BadInputError, match="is empty"):
        deployments.resolve(file, live=full)
    again = deployments.resolve(file, last=deployments.resolve(file, accepts_empty=True))
    step_files.check(again.file)
    assert again.file.warnings()[0].endswith("bad.txt is empty, so it blocks nothing")


def test_the_web_ui_may_name_lists_of_addresses(own_state):
    keep_list("bad", "addresses", ["192.0.2.1"])
    keep_list("web", "ports", ["80"])

    def problems(step):
        return [each.message for each in composing.validate(f"name: a\nsteps: [{step}]").problems]

    assert problems("blocklist: {lists: bad}") == []
    assert problems("blocklist: {lists: web}") == ["web holds ports. Use a list of addresses"]
    assert problems("blocklist: {}") == ["it has nothing to block. Give it `lists` or `files`"]
