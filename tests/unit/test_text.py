import io

import pytest

from appliance.core import settings, text

CLEAN = "# café\nname: a\n"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, end):
    data = (CLEAN.replace("\n", end) + "\x1a").encode(encoding)
    (tmp_path / "file").write_bytes(data)
    for source in (tmp_path / "file", io.BytesIO(data), data):
        assert text.read(source, len(data)) == CLEAN


def test_joined_files_may_differ_in_how_they_were_saved():
    parts = [CLEAN.encode(each) for each in ("utf-8-sig", "cp1252", "utf-8-sig")]
    assert text.read(b"".join(parts), 100) == CLEAN * 3


def test_a_rule_keeps_the_bytes_that_are_not_utf_8():
    rule = b'content:"\xe9\x81\xa0\xc2\xa0\xed\xa0\x80";'
    assert text.normalise(b"\xef\xbb\xbf" + rule + b"\r\n") == rule + b"\n"


@pytest.mark.parametrize("data", [b"abc\0", b"\xff\xfea", b"\xff\xfe\x80\xd8a\0", b"\x7fELF\2\0\0"])
def test_what_is_not_text_is_refused(data):
    with pytest.raises(ValueError, match="it is not text"):
        text.read(data, 100)


def test_no_more_is_read_than_it_takes_to_refuse():
    source = io.BytesIO(b"a" * 5000)
    with pytest.raises(ValueError, match="at most 1,000 bytes"):
        text.read(source, 1000)
    assert source.tell() == 1001


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_settings_are_read_as_any_text_is(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("TANDEM_SETTINGS", str(tmp_path / "settings.yaml"))
    settings.path().write_bytes("# café\r\nallow_unsafe_rules: True\r\n".encode(encoding))
    assert settings.allows(settings.UNSAFE_RULES)


def test_a_long_list_is_named_by_its_first_few():
    assert text.first_few(["a", "b"], 2) == "a, b"
    assert text.first_few(range(1003), 2, hex) == "0x0, 0x1 and 1,001 more"
