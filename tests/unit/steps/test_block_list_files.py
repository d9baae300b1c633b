"""How a blocklist step's files are read."""

import pytest

from appliance.chain import chainfile, step_files
from harness import write_chain

STEP = {"blocklist": {"files": "bad.txt"}}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\N{NO-BREAK SPACE}\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, end, encoding):
    (tmp_path / "bad.txt").write_bytes(f"# café{end}192.0.2.0/24{end}".encode(encoding))
    table = step_files.for_front(chainfile.load(write_chain(tmp_path, STEP)), 0)["table"].content
    assert table == bytes(10) + bytes([255, 255, 192, 0, 2, 0, 96 + 24])
