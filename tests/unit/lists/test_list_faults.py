"""What is not a list is refused, and what is skipped in one is told."""

import bz2
import gzip
import ipaddress
import json
import lzma
import random

import pytest

import packing
from appliance.core.errors import BadInputError
from appliance.lists import reading, runs, tally
from appliance.lists.entries import entries_of
from appliance.lists.faults import EmptyListError
from appliance.lists.kinds import Kind

ADDRESSES, DOMAINS, URLS = Kind.ADDRESSES, Kind.DOMAINS, Kind.URLS
MANY = "".join(f"10.0.{number // 256}.{number % 256}\n" for number in range(1100))
MD5 = "ab" * 16


@pytest.fixture
def read(tmp_path):
    def run(content, *arguments, **options):
        (tmp_path / "feed").write_bytes(content.encode() if isinstance(content, str) else content)
        return reading.read(tmp_path / "feed", "feed", *arguments, **options)

    return run


@pytest.mark.parametrize(
    "text",
    [
        *("", "\n \n", "# nothing today\n", "[]", '{"data": []}', "ip,port\n", "domain\n"),
        *("127.0.0.1 localhost\n", '{"type":"metadata","records":0}\n', "[Adblock Plus]\n"),
    ],
)
def test_a_file_without_entries_is_an_error(read, text):
    with pytest.raises(EmptyListError, match="feed has no entries"):
        read(text)


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("<!DOCTYPE html>\n<p>\n192.0.2.1\nbad.example\n", None, "a web page"),
        ('{"error": "quota", "ip": "192.0.2.1"}', ADDRESSES, "error message .*quota"),
        ('{"message": "Not Found", "url": "https://api.example/x"}', URLS, "error message"),
        ('{"query_status": "unknown_auth_key"}', None, "unknown_auth_key"),
        ('{"status": 429, "host": "api.example"}', DOMAINS, "error message"),
        ("404: Not Found", Kind.PORTS, "error message"),
        ("404\n", None, "give the kind"),
        ("192.0.2.1 is rate limited, try later\n", ADDRESSES, "error message"),
        ("Sorry.\nYour address is\n192.0.2.1\n", ADDRESSES, "2 of 3 entries cannot be read"),
        (b"\x89PNG\0\0\1\2\3\4\0", None, "not text"),
        ('[{"ip": "192.0.2.1"}, {"ip": "192.0', None, "cut short"),
        ('{"ip": "192.0.2.1"}\n{"ip": "192.0.2.2"}\n{"ip": "19', None, "feed:3: .*cut short"),
        ('{"cidr": "10.0.0.0/8"}\n{"type": "metadata", "records": 9}\n', None, "cut short"),
        ('ip,why\n"192.0.2.1","a"\n"192.0.2.2', None, "feed:3: .*cut short"),
        ("seen,ip,why\n1,192.0.2.1,a\n2,192.0.2.2", None, "feed:3: .*cut short"),
        (MANY + "10.9.", None, "feed:1101: .*cut short"),
        (gzip.compress(MANY.encode(), mtime=0)[:-20], None, "cannot be unpacked"),
        ("[" * 100_000, None, "too deep"),
        ("0.0.0.0 bad.example\n", ADDRESSES, "holds domains"),
        ("192.0.2.1\n", DOMAINS, "holds addresses"),
        ("192.0.2.0/24\n", URLS, "holds addresses"),
        ("bad.example\n", URLS, "holds domains"),
        ("https://shared.example/bad\n", DOMAINS, "holds URLs"),
        ("id,url\n1,http://192.0.2.1/a\n", ADDRESSES, "no column of addresses"),
        (f"{MD5}\n", None, "ja3 or hashes"),
        (f"ja3_md5,why\n{MD5},x\n", Kind.HASHES, "holds JA3"),
        (f"md5_hash,why\n{MD5},x\n", Kind.JA3, "holds file hashes"),
        (f"{MD5 * 2}\n", Kind.JA3, "holds file hashes"),
        ("192.0.2.1\nbad.example\n", None, "Choose which kind"),
        ("src_ip,dst_ip\n192.0.2.1,192.0.2.2\n", None, "'src_ip', 'dst_ip'. Name the column"),
        ("192.0.2.1,10.0.0.1\n192.0.2.9,10.0.0.1\n", None, "Name the column"),
        (json.dumps({"web": ["192.0.2.1"], "git": ["192.0.2.2"]}), None, "Name the column"),
        ("bad.example feed.example\n", DOMAINS, "feed:1: "),
        ("bad.example\tfeed.example\nb.example\tfeed.example\n", DOMAINS, "Name the column"),
        ("0.0.0.0/0\n", None, "feed:1: '0.0.0.0/0' holds every address"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_would_be_misread_is_refused(read, text, kind, message):
    with pytest.raises(BadInputError, match=message):
        read(text, kind)


def test_a_column_that_is_not_there_is_an_error(read):
    with pytest.raises(BadInputError, match=r"no column 'addr'. Choose among 'ip', 'why'"):
        read("ip,why\n192.0.2.1,x\n", column="addr")
    with pytest.raises(BadInputError, match="no columns"):
        read("192.0.2.1\n", column="addr")


@pytest.mark.parametrize(
    "line",
    [
        *("192.0.2.256", "192.0.2", "192.0.2.1/33", "192.0.2.1/", "192.0.2.l", "192,0.2.1"),
        *("192.0.2.9-192.0.2.1", "192.0.2.1 192.0.2.9", "10.0.0.0 0.0.0.255", "fe80::1%eth0"),
        *("192.0.2.1 - 192.0.2", "!192.0.2.1"),
        *("10.0.0.0/255.0.255.0", "bad.example", "\x1b[2Jx"),
        *("0.0.0.0/0", "::/0", "::ffff:0:0/96", "1.0.0.0-255.255.255.255", "0.0.0.0/0.0.0.0"),
    ],
)
def test_a_bad_line_stops_a_short_file_and_is_told_of_in_a_feed(read, line):
    with pytest.raises(BadInputError, match=r"^feed:3: "):
        read(f"# mine\n10.0.0.1\n{line}\n10.0.0.2\n", ADDRESSES, strict=True)
    found = read(f"{MANY}{line}\n", ADDRESSES, strict=True)
    assert (len(found.entries), found.skipped) == (1100, 1)
    [note] = found.notes
    assert note.startswith("feed:1101: ")
    assert note.isprintable()


def test_a_bad_name_in_a_hosts_file_does_not_list_its_address(read):
    found = read("0.0.0.0 a.example\n0.0.0.0 <b>x</b>\n0.0.0.0 c.example\n0.0.0.0 d.example\n")
    assert (found.entries, found.skipped) == (["a.example", "c.example", "d.example"], 1)


def test_a_mistyped_first_line_is_no_heading(read):
    with pytest.raises(BadInputError, match=r"^feed:1: "):
        read("l92.0.2.1, Bob\n192.0.2.2, Al\n192.0.2.3, Al\n", ADDRESSES, strict=True)


def test_a_prefix_that_lost_a_digit_is_kept_only_where_it_always_was(read):
    text = "10.0.0.1\n192.0.2.0/2"
    assert read(text).entries == ["10.0.0.1"]
    own = read(text, strict=True)
    assert own.entries == ["10.0.0.1", "192.0.0.0/2"]
    assert own.notes == ["feed:2: '192.0.2.0/2' is very wide, but is kept"]


def test_many_bad_lines_make_few_notes(read):
    found = read(MANY + "junk\n" * 100)
    assert (found.skipped, len(found.notes)) == (100, 5)
    assert found.notes[-1].endswith("with 95 more of that sort")


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("# Number of entries: 1,000\n192.0.2.1\n", "says that it has 1,000 entries, but has 1"),
        (f"# SSL certificates\n{'ab' * 20}\n", "matches only files"),
        ("domain,ip\nbad.example,192.0.2.1\n", "column 'domain' is read. For 'ip'"),
        ("192.0.2.1\n128.0.0.0/1\n", "feed:2: '128.0.0.0/1' is very wide"),
    ],
)
def test_a_doubt_is_a_note(read, text, note):
    [found] = read(text).notes
    assert note in found


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_a_compressed_list_is_read(read, pack):
    assert read(pack(MANY.encode())) == read(MANY)


@pytest.mark.parametrize("name", ["lists.zip", "lists.tgz"])
def test_an_archive_gives_its_lists_of_one_kind(read, tmp_path, name):
    def pack(files):
        packing.pack(tmp_path / name, {each: text.encode() for each, text in files.items()})
        return (tmp_path / name).read_bytes()

    files = {"README.md": "good.example", "whitelist/domains": "good.example", "a/usage": "black"}
    files |= {"a/domains": "bad.example", "b/domains": "worse.example", "a/urls": "x.example/y"}
    found = read(pack(files), DOMAINS)
    assert found.entries == ["bad.example", "worse.example"]
    assert [note.split(":")[1] for note in found.notes] == ["a/urls"]
    with pytest.raises(BadInputError, match="Choose which kind"):
        read(pack(files))
    with pytest.raises(BadInputError, match="feed:b/page is a web page"):
        read(pack(files | {"b/page": "<html>"}), DOMAINS)


def test_a_list_has_a_greatest_length(read, monkeypatch):
    monkeypatch.setattr(tally, "ENTRIES_MAX", 1100)
    assert len(read(MANY * 2).entries) == 1100
    with pytest.raises(BadInputError, match="over 1,100 entries"):
        read(f"{MANY}192.0.2.1\n")


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        (ADDRESSES, " 2001:DB8:0::1/128 ", ["2001:db8::1"]),
        (ADDRESSES, "192.0.2.1 - 192.0.2.3", ["192.0.2.1", "192.0.2.2/31"]),
        (DOMAINS, "*.Bad[.]Example.", ["bad.example"]),
        (URLS, "bad.example", ["bad.example/"]),
        (URLS, "bad.example?to=http://a.example", ["bad.example/?to=http://a.example"]),
        (URLS, "192.0.2.1/24", ["192.0.2.1/24"]),
        (URLS, "http://[2001:DB8::1]:80/a b", ["[2001:db8::1]/a%20b"]),
        (Kind.JA3, MD5.upper(), [MD5]),
        (Kind.PORTS, "080-80", ["80"]),
    ],
)
def test_a_typed_entry_is_stored_in_one_way(kind, text, expected):
    assert entries_of(kind, text) == expected
    assert entries_of(kind, expected[0]) == expected[:1]


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        (DOMAINS, "https://bad.example/a", "not a domain, but a URL"),
        (DOMAINS, "*.com", "every domain that ends in .com"),
        (DOMAINS, "a.example\nb.example", "not a domain"),
        (DOMAINS, f"{'a' * 64}.example", "not a domain"),
        (URLS, "ftp://bad.example/a", "not a URL"),
        (ADDRESSES, "", "not an address"),
        (ADDRESSES, "\0", "not an address"),
        (Kind.PORTS, "0-65535", "every port"),
        (Kind.PORTS, "65536", "not a port"),
    ],
)
def test_a_wrong_typed_entry_is_refused(kind, text, message):
    with pytest.raises(BadInputError, match=message):
        entries_of(kind, text)


def test_a_range_holds_exactly_its_addresses():
    chance = random.Random(1)
    for _ in range(200):
        first = ipaddress.ip_address(chance.getrandbits(31))
        last = first + chance.getrandbits(chance.randrange(30))
        found = entries_of(ADDRESSES, f"{first}-{last}")
        expected = list(ipaddress.summarize_address_range(first, last))
        assert list(map(ipaddress.ip_network, found)) == expected


@pytest.mark.parametrize(
    "shape", ["{name}", "*.{name} ; a", "0.0.0.0 {name} # a", "||{name}^", "{ip}\t7", "{ip}/8 ; a"]
)
def test_lines_that_are_taken_in_bulk_are_read_as_any_other(read, monkeypatch, shape):
    chance = random.Random(2)
    labels = ["a", "co", "uk", "localhost", "localdomain", "localdomain6", "1", "_x", "b" * 63]
    octets = ["0", "1", "01", "99", "255", "256"]
    lines = [shape.format(name="bad.example", ip="10.0.0.1")] * 600
    for _ in range(500):
        name = ".".join(chance.choices(labels, k=chance.randint(2, 6)))
        lines.append(shape.format(name=name, ip=".".join(chance.choices(octets, k=4))))
    in_bulk = read("\n".join([*lines, ""]))
    monkeypatch.setattr(runs, "shapes", lambda *_: [])
    singly = read("\n".join([*lines, ""]))
    assert (in_bulk.entries, in_bulk.skipped) == (singly.entries, singly.skipped)
