"""Each form in which lists are published gives the right entries. All samples are made up."""

import json

import pytest

from appliance.lists.kinds import Kind
from appliance.lists.reading import read

A, B, NET = "192.0.2.1", "192.0.2.77", "198.51.100.0/24"
BAD, WORSE = "bad.example", "worse.example"
MD5, OTHER_MD5, SHA1, SHA256 = "ab" * 16, "cd" * 16, "ef" * 20, "1a" * 32
JA4 = "t13d1516h2_0123456789ab_ba9876543210"
SEEN = "2024-01-01 00:00:00"

ADDRESSES = {
    "comments": (f"# a\n; b\n// c\n{A}#d\n{B} // e, f\n{NET} ; SBL1\n", [A, B, NET]),
    "an address in a comment": (f"{A};{B} was wrong\n{NET};192.0.2.9 too\n", [A, NET]),
    "commas in comments": (f"# hosts, by Bob\n{A} # a, b\n{B} # c, d\n", [A, B]),
    "indented": (
        f'\t{A} ; "a\n\t{NET};b.example\n\t2001:db8::a## nomatch\n',
        [A, NET, "2001:db8::a"],
    ),
    "counts after": (f"# IP\tnumber of lists\n{A}\t7\n{B}\t24\n", [A, B]),
    "counts before": (f"     12 {A}\n      3 {B}\n", [A, B]),
    "remarks": (f"{A} scans a lot\n{B} host.isp.example\n", [A, B]),
    "fields after #": (f"{A}#4#2#Malicious Host#US##37.7,-97.8#3\n{B}#4#2#x#FR##1,2#3\n", [A, B]),
    "ports": (f"{A}:443\n[2001:DB8::1]:80\n{B}:8080\n", [A, B, "2001:db8::1"]),
    "proxies": (f"{A}:3128 US-H +\n{B}:80 FR-N -\n", [A, B]),
    "netmasks": (
        "198.51.100.0/255.255.255.0\n203.0.113.0 255.255.255.128\n10.0.0.0 /8\n",
        ["10.0.0.0/8", NET, "203.0.113.0/25"],
    ),
    "stars": ("198.51.100.*\n10.*.*.*\n", ["10.0.0.0/8", NET]),
    "host bits": (f"198.51.100.9/24\n{A}/32\n", [A, NET]),
    "mapped": (f"::ffff:{A}\n::ffff:198.51.100.0/120\n", [A, NET]),
    "bogons": ("0.0.0.0/8\n224.0.0.0/3\n::/8\n", ["0.0.0.0/8", "224.0.0.0/3", "::/8"]),
    "ranges": (
        "192.0.2.1-192.0.2.3\n198.51.100.0 - 198.51.100.255\n10.0.0.4-7\n2001:db8::-2001:db8::ff\n",
        ["10.0.0.4/30", A, "192.0.2.2/31", NET, "2001:db8::/120"],
    ),
    "DShield": (
        "# top\nStart\tEnd\tNetmask\tAttacks\tName\tCountry\temail\n"
        "198.051.100.000\t198.051.100.255\t24\t9\tSome, Inc.\tUS\tabuse@isp.example\n"
        "010.000.008.000\t010.000.008.255\t24\t8\t\t\t\n",
        ["10.0.8.0/24", NET],
    ),
    "DShield without headings": (
        "198.51.100.0\t198.51.100.255\t24\t9\tisp.example\tUS\ta@isp.example\n"
        "10.0.8.0\t10.0.8.255\t24\t8\t-\t-\t-\n",
        ["10.0.8.0/24", NET],
    ),
    "P2P": (
        f"Some, Inc: a b:198.51.100.0-198.51.100.255\n3Com #2:{A}-{A}\nads.example:{B}-{B}\n",
        [A, B, NET],
    ),
    "eMule": (
        "198.051.100.000 - 198.051.100.255 , 000 , a\n"
        "192.000.002.001 - 192.000.002.001 , 000 , b\n",
        [A, NET],
    ),
    "ipset save": (
        f"create bad hash:net family inet\nadd bad {NET} timeout 0\nadd bad {A},tcp:80\n",
        [A, NET],
    ),
    "ipset list": (
        f"Name: bad\nType: hash:net\nHeader: family inet\nMembers:\n{NET} timeout 5\n{A}\n",
        [A, NET],
    ),
    "RouterOS": (f"/ip firewall address-list\nadd list=bad address={A} comment=x\n", [A]),
    "nginx": (f"deny {A};\ndeny {NET};\n", [A, NET]),
    "one line": (f"{A}, {B}, {NET}\n", [A, B, NET]),
    "two on a line": (f"{A},{B}\n", [A, B]),
    "defanged": ("192.0.2[.]1\n192[.]0[.]2[.]77\n", [A, B]),
    "one column": (f'"IP Address"\n"{A}"\n"{B}"\n', [A, B]),
    "CSV": (f'"first_seen_utc","dst_ip","dst_port"\n"{SEEN}","{A}","443"\n# END 1\n', [A]),
    "headings in a comment": (f"# Firstseen,DstIP,DstPort\n{SEEN},{A},443\n", [A]),
    "no headings": (f"{SEEN},{A},443\n{SEEN},{B},80\n", [A, B]),
    "a reporter's address": (f"reporter_ip,ip\n10.0.0.1,{A}\n10.0.0.1,{B}\n", [A, B]),
    "dotted headings": (f"time.source,source.ip\n{SEEN},{A}\n", [A]),
    "a spreadsheet": (
        f"sep=;\nOur list;;\n31.12.2024\n;;\nSeen;Address;Why\n1.1.24;{A};a,b\n;;\n",
        [A],
    ),
    "a cell of two lines": (f'ip,why\n{A},"a\n{NET}"\n{B},5" disk\n', [A, B]),
    "start and end": ("ip_from,ip_to,cc\n192.0.2.1,192.0.2.3,US\n", [A, "192.0.2.2/31"]),
    "start and end, bare": (
        "198.51.100.0,198.51.100.255,US\n10.0.0.0,10.0.3.255,FR\n",
        ["10.0.0.0/22", NET],
    ),
    "a column of lengths": ("network,prefix_length\n198.51.100.0,24\n", [NET]),
    "a host's network": (f"ip,prefix\n{A},24\n{B},16\n", [A, B]),
    "a range in words": (f"{A} to 192.0.2.3\n", [A, "192.0.2.2/31"]),
    "one long line": (",".join([A, B] * 1000), [A, B]),
    "bars": (f"# ASN | ASname | ipaddr | lastseen\n64496 | ISP, US | {A} | {SEEN}\n", [A]),
    "JSON lines": (
        f'{{"cidr":"{NET}","sblid":"X1"}}\n{{"cidr":"2001:db8::/32","sblid":"X2"}}\n'
        '{"type":"metadata","records":2,"terms":"https://feed.example/terms"}\n',
        [NET, "2001:db8::/32"],
    ),
    "JSON strings": (json.dumps([A, NET]), [A, NET]),
    "JSON keys": (json.dumps({A: {"via": "10.0.0.1"}, B: {"via": "10.0.0.2"}}), [A, B]),
    "JSON records": (
        json.dumps([{"ip_address": A, "port": 443, "hostname": None, "as_number": 1}], indent=2),
        [A],
    ),
    "JSON with a key for each family": (
        json.dumps(
            {
                "syncToken": "1",
                "prefixes": [{"ip_prefix": NET, "region": "x"}] * 500,
                "ipv6_prefixes": [{"ipv6_prefix": "2001:db8::/32"}],
            }
        ),
        [NET, "2001:db8::/32"],
    ),
    "JSON, nested": (
        json.dumps({"values": [{"name": "Cloud.West", "properties": {"addressPrefixes": [NET]}}]}),
        [NET],
    ),
    "JSON with a result": (
        json.dumps({"result": {"ipv4_cidrs": [NET], "etag": MD5}, "success": True, "errors": []}),
        [NET],
    ),
    "JSON ranges": (json.dumps([{"start": A, "end": "192.0.2.3"}]), [A, "192.0.2.2/31"]),
    "RPZ": (
        "$TTL 60\n24.0.100.51.198.rpz-ip CNAME .\n32.zz.db8.2001.rpz-ip CNAME .\n",
        [NET, "2001:db8::/32"],
    ),
}

DOMAINS = {
    "plain": ("BAD.Example.\n*.worse.example\n.bad.example # again\n", [BAD, WORSE]),
    "remarks": ("bad.example seen - 2024\nworse.example\t7\n", [BAD, WORSE]),
    "names like headings": ("ip.example\ndomain.example\n", ["domain.example", "ip.example"]),
    "IDN": (
        "Bücher.example\nfaß.example\n\N{SNOWMAN}.example\n",
        ["xn--bcher-kva.example", "xn--fa-hia.example", "xn--n3h.example"],
    ),
    "defanged": ("bad[.]example\nworse(dot)example\n", [BAD, WORSE]),
    "hosts": (
        "127.0.0.1 localhost\n127.0.0.1 localhost.localdomain\n127.0.0.1 local\n"
        "255.255.255.255 broadcasthost\n::1 localhost ip6-localhost\nfe80::1%lo0 localhost\n"
        "ff02::1 ip6-allnodes\n0.0.0.0 0.0.0.0\n127.0.1.1 laptop\n"
        "0.0.0.0 bad.example www.bad.example # a.example\n127.0.0.1\tworse.example#x\n",
        [BAD, WORSE, "www.bad.example"],
    ),
    "hosts with tabs": ("0.0.0.0\tbad.example\n::\tworse.example\n", [BAD, WORSE]),
    "hosts with a sinkhole": (
        "10.9.9.9 bad.example\n10.9.9.9 worse.example\n10.9.9.9 x.example\n",
        [BAD, WORSE, "x.example"],
    ),
    "Adblock": (
        "[Adblock Plus 2.0]\n! Title: x\n||bad.example^\n||worse.example^$all,important\n",
        [BAD, WORSE],
    ),
    "dnsmasq": (
        "address=/bad.example/x.example/0.0.0.0\nserver=/worse.example/\naddress=/y.example/#\n",
        [BAD, WORSE, "x.example", "y.example"],
    ),
    "unbound": (
        'server:\n  local-zone: "bad.example." always_nxdomain\n'
        '  local-data: "worse.example. 60 IN A 0.0.0.0"\n',
        [BAD, WORSE],
    ),
    "BIND": ('zone "bad.example" { type master; file "/etc/null.zone"; };\n', [BAD]),
    "RPZ": (
        "$TTL 2h\n@ IN SOA ns.feed.example. root.feed.example. (\n 1 ; serial\n 2 3 4 5 )\n"
        "  IN NS localhost.\nbad.example CNAME . ; why\n*.bad.example CNAME .\n"
        "worse.example 60 IN A 0.0.0.0\n",
        [BAD, WORSE],
    ),
    "RPZ, transferred": (
        "rpz.test.\t60\tIN\tSOA\ta.test. b.test. 1 2 3 4 5\nrpz.test.\t60\tIN\tNS\ta.test.\n"
        "bad.example.rpz.test.\t60\tIN\tCNAME\t.\n$ORIGIN example.rpz.test.\nworse CNAME *.\n",
        [BAD, WORSE],
    ),
    "ranks": ("1,bad.example\n2,worse.example\n", [BAD, WORSE]),
    "a source's name": ("source,domain\nfeed.example,bad.example\n", [BAD]),
    "Zeek": (
        "#fields\tindicator\tindicator_type\tmeta.source\nbad.example\tIntel::DOMAIN\tf.example\n",
        [BAD],
    ),
    "JSON with an allowlist": (
        json.dumps({"whitelist": ["good.example"], "blacklist": [BAD], "version": 2}),
        [BAD],
    ),
}

URLS = {
    "plain": (
        "HTTPS://user:pw@Bad.Example:8443/A;b,c?d=e#f\nhttp://192.0.2.1:81/i\nhttp://worse.example\n",
        ["192.0.2.1/i", "bad.example/A;b,c?d=e", "worse.example/"],
    ),
    "no scheme": ("bad.example/a;b # why\n192.0.2.1/x.sh\n", ["192.0.2.1/x.sh", "bad.example/a;b"]),
    "commas": (
        "http://bad.example/a,b\nhttp://bad.example/c,d,e\n",
        ["bad.example/a,b", "bad.example/c,d,e"],
    ),
    "remarks": (
        f"http://bad.example/a,{SEEN},elf\nhttp://bad.example/c,{SEEN},exe\n",
        ["bad.example/a", "bad.example/c"],
    ),
    "defanged": ("hxxps[://]bad[.]example/é\n", ["bad.example/%C3%A9"]),
    "URLhaus": (
        "# id,dateadded,url,url_status,tags,urlhaus_link,reporter\n"
        f'"1","{SEEN}","http://bad.example/a,b","online","a,b","https://feed.example/1/","x.yz"\n',
        ["bad.example/a,b"],
    ),
    "PhishTank": (
        "phish_id,url,phish_detail_url\n1,http://bad.example/a,http://feed.example/1\n",
        ["bad.example/a"],
    ),
}

HASHES = {
    "sha256sum": (f"{SHA256.upper()}  evil.exe\n{SHA1} *b.dll\n", [SHA256, SHA1]),
    "MD5, by a comment": (f"# MD5 hashes\n{MD5}\n", [MD5]),
    "MalwareBazaar": (
        '# "first_seen_utc","sha256_hash","md5_hash","sha1_hash","reporter","file_name","imphash"\n'
        f'"{SEEN}", "{SHA256}", "{MD5}", "{SHA1}", "x", "a, b.exe", "{OTHER_MD5}"\n',
        [SHA256],
    ),
}

SAMPLES = {
    Kind.ADDRESSES: ADDRESSES,
    Kind.DOMAINS: DOMAINS,
    Kind.URLS: URLS,
    Kind.HASHES: HASHES,
    Kind.JA3: {"SSLBL": (f"# ja3_md5,Firstseen,Listingreason\n{MD5},{SEEN},Bot\n", [MD5])},
    Kind.JA4: {
        "plain": (f"{JA4.upper()} a bot\n", [JA4]),
        "CSV": (f"Application,ja4,ja4s\nBot,{JA4},t130200_1301_0123456789ab\n", [JA4]),
    },
    Kind.PORTS: {
        "plain": (
            "23 # telnet\n8000 - 8080\n6660:6669\n445/tcp smb\n",
            ["23", "445", "6660-6669", "8000-8080"],
        ),
        "one line": ("23, 445\n", ["23", "445"]),
        "CSV": ("port,hits\n23,900\n445,80\n", ["23", "445"]),
    },
}


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind, samples in SAMPLES.items() for name in samples]
)
def test_a_form_is_read_with_or_without_its_kind(tmp_path, kind, name):
    text, expected = SAMPLES[kind][name]
    path = tmp_path / "feed"
    for content in (text.encode(), text.rstrip("\n").replace("\n", "\r\n").encode("utf-16")):
        path.write_bytes(content)
        for given in (None, kind):
            reading = read(path, "feed", given, strict=True)
            assert (reading.kind, reading.entries) == (kind, sorted(expected))
            assert reading.skipped == 0


MIXED = [
    ("ip:port", f"{A}:443"),
    *[("url", f"http://shared.example/{number}") for number in range(20)],
    ("domain", BAD),
    ("md5_hash", MD5),
]
MIXED_FORMS = {
    "CSV": '# "ioc_value","ioc_type","fk_malware","reference"\n'
    + "".join(f'"{ioc}", "{kind}", "win.bot", "https://blog.example/a"\n' for kind, ioc in MIXED),
    "JSON": json.dumps(
        {
            str(number): [{"ioc_value": ioc, "ioc_type": kind, "malware": "win.bot"}]
            for number, (kind, ioc) in enumerate(MIXED)
        }
    ),
}


@pytest.mark.parametrize("form", MIXED_FORMS)
@pytest.mark.parametrize(
    ("kind", "entry"), [(Kind.ADDRESSES, A), (Kind.DOMAINS, BAD), (Kind.HASHES, MD5)]
)
def test_one_kind_is_taken_from_a_feed_of_several(tmp_path, form, kind, entry):
    (tmp_path / "feed").write_text(MIXED_FORMS[form])
    reading = read(tmp_path / "feed", "feed", kind)
    assert (reading.entries, reading.skipped) == ([entry], len(MIXED) - 1)
    assert reading.form.startswith(form)


@pytest.mark.parametrize(
    ("text", "column", "expected"),
    [
        (f"src_ip,dst_ip\n{A},{B}\n", "DST_IP", [B]),
        (f"src_ip,dst_ip\n{A},{B}\n", "src_ip,dst_ip", [A, B]),
        (f"{A},{B}\n{A},{NET}\n", "2", [B, NET]),
        (f"{A} {B}\n{A}  {NET}\n", "2", [B, NET]),
        (f"url,reference\nhttp://a.example/,http://{BAD}/\n", "reference", [f"{BAD}/"]),
        (json.dumps({"web": [A], "git": [B]}), "git", [B]),
        (f"ip\n{A}\n", "ip", [A]),
    ],
)
def test_the_column_can_be_named(tmp_path, text, column, expected):
    (tmp_path / "feed").write_text(text)
    assert read(tmp_path / "feed", "feed", column=column).entries == expected


@pytest.mark.parametrize(
    "text",
    [
        "||bad.example^\n||ok.example^\n@@||ok.example^\n@@||a.example^\nb.example##.ad\n"
        "c.example#@#.ad\n||d.example/ads/\n||e.example^$third-party\nads.js\n||f.example*^\n"
        "||g.example^$badfilter\n||h.example\n/banner[0-9]/\n||xyz^\n",
        "0.0.0.0 bad.example\n0.0.0.0 bad.example\n192.0.2.5 printer.example\n",
        "local=/bad.example/\nserver=/a.example/192.0.2.53\nserver=/b.example/#\n",
        'local-zone: "bad.example" refuse\nlocal-zone: "a.example" always_transparent\n',
        "bad.example CNAME .\na.example CNAME rpz-passthru.\nb.example.rpz-nsdname CNAME .\n",
        "bad.example\ncom\n*.net\nco.uk\n",
    ],
)
def test_what_a_list_does_not_block_is_no_entry(tmp_path, text):
    (tmp_path / "feed").write_text(text + text.splitlines()[0])
    reading = read(tmp_path / "feed", "feed")
    assert reading.entries == [BAD]
    assert reading.skipped
    assert reading.notes[0].startswith("feed:")
