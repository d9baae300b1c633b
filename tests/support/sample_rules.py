"""Rules that the tests of the rule store and of the engines share."""

from appliance.rules import importing

UDP = "alert udp any any -> any any "
FEED = {
    "emerging-web.rules": [
        UDP + '(msg:"Shell one"; content:"ONE|3a|x"; classtype:trojan-activity; '
        "reference:cve,2021-44228; metadata:deployment Perimeter, tag a; sid:1;)",
        UDP + '(msg:"two MS09-008"; content:"TWO"; flowbits:isset,a; priority:2; sid:2;)',
        "# " + UDP + '(msg:"three"; content:"THREE"; classtype:trojan-activity; sid:3;)',
    ],
    "bits.rules": [
        'drop udp any any -> any any (content:"SET"; flowbits:isset,b; flowbits:set,a; sid:4;)',
        UDP + '(content:"FIRST"; flowbits:set,b; flowbits:noalert; sid:5;)',
        UDP + '(content:"SIX"; threshold: type limit, track by_src, count 9, seconds 60; sid:6;)',
    ],
}


CLEAN = (
    'alert udp [10.0.0.1,10.0.0.2] any -> any any (msg:"caf\xe9\\; (x) #1"; content:"A  b"; '
    "nocase; sid:7;)"
)
TYPED = {
    "case": CLEAN.replace("alert udp", "ALERT Udp").replace("any", "ANY").replace("sid", "SID"),
    "spaces": CLEAN.replace(":", " : ").replace("; n", " ;\tn").replace(",", " , ") + "  ",
    "tight": CLEAN.replace("; c", ";c").replace(" (msg", "(msg"),
    "no last semicolon": CLEAN.replace(";)", ")"),
    "more semicolons": CLEAN.replace("nocase;", "nocase;;") + ";",
    "remark": CLEAN + ' # why (see "x")',
    "continued": CLEAN.replace("nocase; ", "nocase; \\ \r\n# note\n    "),
    "word processor": CLEAN.replace('"A  b"', "\u201cA  b\u201d").replace("->", "\u2013>"),
    "web page": "\xa0\xa0" + CLEAN.replace("any ", "any\xa0").replace("; sid", ";\xa0sid"),
}


def import_feed(tmp_path):
    """Stores FEED as the rule set `set`, and returns its folder."""
    (folder := tmp_path / "feed").mkdir()
    for name, lines in FEED.items():
        (folder / name).write_text("\n".join(lines))
    importing.add_file("set", folder)
    return folder
