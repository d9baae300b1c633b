"""Seeded rules and suricata-update files, and what the real suricata-update makes of them."""

import random
import re
import subprocess
import sys
import tarfile
from pathlib import Path

from appliance.rules import syntax
from appliance.rules.syntax import Rule

PACKED = ["emerging-dns", "dns", "dyndns", "emerging-web", "Web", "emerging-deleted", "a.b"]
LOOSE = ["mine", "dns", "deleted"]
WORDS = ["Heartbleed", "java", "JavaScript", "MS09-008", "MS10-001", "shell", "a,b", "drop"]
METADATA = ["deployment Perimeter", "deployment Internal", "signature_severity Major", "tag a b"]
SIDS = 120

PATTERNS = [
    *("heartbleed", "JAVA", r"java\b", r"MS(0[3-8]|1[07])-\d+", "a,b", r"sid:\d{1,2};", "^drop"),
    *("^alert tcp", "^#", "flowbits:isset", "classtype: trojan", "classtype:trojan", r"\$HOME_NET"),
    *("threshold: type", "threshold:type", r"rev:2;\)$", "shell|java.*nocase", "drop", "no such"),
]
GROUPS = ["dns", "emerging*", "*dns", "web", "Web", "*deleted*", "d?s", "a", "a.b", "[em]*", "*"]
PATHS = ["*/dns.rules", "*/rules/dns.rules", "rules/dns.rules", "dns.rules", "*/loose/*", "*web*"]
EDITS = [
    *(r'"seconds \d+" "seconds 3600"', "^alert drop", '"^drop" "alert"', '"any" "any"'),
    *(r'"^drop(.*)noalert(.*)" "alert\\1noalert\\2"', r'"^(alert)(.*)" "drop\\2"'),
    *(r'"\\$EXTERNAL_NET" "any"', r'"\$HOME_NET" "any"', r'"[$]HOME_NET" "\$DNS_SERVERS"'),
    *('"^# " ""', '"^alert" "# alert"', '"java" "cocoa"', '"AB" "BA"', '"^alert" "reject"'),
    *(r"'(AB)(\d)' '${2}${1}'", '"flowbits:isset,[a-z]+;" ""', '"rev:" "noalert; rev:"'),
]


def _rule(chance: random.Random, sid: int) -> str:
    action = chance.choice(["alert"] * 9 + ["drop", "pass", "reject"])
    colon = chance.choice([":", ":", ": "])
    options = [f'msg:"{" ".join(chance.sample(WORDS, 2))}"', f'content:"AB{sid}AB"']
    for share, option in [
        (0.3, "nocase"),
        (0.25, f"flowbits:{chance.choice(['set', 'set', 'unset', 'toggle'])},"),
        (0.2, f"flowbits:{chance.choice(['isset', 'isnotset'])},"),
        (0.1, chance.choice(["flowbits:noalert", "noalert"])),
        (0.2, f"threshold{colon}type limit, track by_src, count 1, seconds 60"),
        (0.5, f"classtype{colon}{chance.choice(['trojan-activity', 'misc-activity'])}"),
        (0.5, f"metadata{colon}{', '.join(chance.sample(METADATA, 2))}"),
        (0.1, "gid:2"),
    ]:
        if chance.random() < share:
            options.append(option + (chance.choice("abcdefghijklmnop") * option.endswith(",")))
    body = "; ".join([*options, f"sid:{sid}", f"rev:{chance.randint(1, 2)};"])
    header = f"{action} {chance.choice(['tcp', 'udp'])} $EXTERNAL_NET any -> $HOME_NET any"
    return f"{chance.choice(['', '', '', '#', '# '])}{header} ({body})"


def write_rules(chance: random.Random, folder: Path) -> tuple[Path, Path]:
    """An archive and a folder."""
    files = [folder / f"rules/{each}.rules" for each in PACKED]
    files += [folder / f"loose/{each}.rules" for each in LOOSE]
    for number, file in enumerate(files):
        rules = (_rule(chance, sid) for sid in range(number + 1, SIDS + 1, len(files)))
        start = "#" if "deleted" in file.name else ""  # as vendors publish those
        file.parent.mkdir(exist_ok=True)
        file.write_text("".join(f"{start}{each}\n" for each in rules))
    with tarfile.open(archive := folder / "feed.tar.gz", "w:gz") as tar:
        tar.add(folder / "rules", "rules")
    return archive, folder / "loose"


def _selector(chance: random.Random, sids: list[int], groups: list[str], words: list[str]) -> str:
    def sid() -> str:
        return f"{chance.choice(['', '', '1:', '2:'])}{chance.choice(sids)}"

    group = chance.choice(groups)
    return chance.choice(
        [
            *(sid(), sid(), f"{sid()},{sid()}", f"{sid()}, {sid()}"),
            *(f"re:{chance.choice(words)}", f"re: {chance.choice(words)}"),
            *(f"group:{group}", f"group: {group}.rules", f"{group}.rules"),
            f"filename:{chance.choice(PATHS)}",
            f"metadata: {chance.choice(METADATA).upper()}",
            "*" if chance.random() < 0.1 else sid(),
        ]
    )


def tuning_files(
    chance: random.Random, sids: list[int], groups: list[str], words: list[str]
) -> dict[str, str]:
    drops = chance.random() < 0.7

    def selector() -> str:
        return _selector(chance, sids, groups, words)

    def edit() -> str:
        subject = selector()
        while drops and re.match(r"group:|filename:|.*\.rules$", subject):
            subject = selector()  # up to 1.3.3, it forgets the file of a rule that it makes drop
        subject = "'" + subject.replace("\\$", "[$]") + "'"
        return chance.choice(
            [
                *[f"{subject} {chance.choice(EDITS)}"] * 4,
                f'modifysid {subject} "^alert(.*)java(.*)" | "drop${{1}}tea${{2}}"',
                f'metadata-add {subject} "deployment" "Perimeter"',
            ]
        )

    def text(line, most: int) -> str:
        endings = ["\n", "\n", " # why\n", "\r\n", "\n\n# 1\n  "]
        return "".join(line() + chance.choice(endings) for _ in range(chance.randint(1, most)))

    files = {f"{kind}.conf": text(selector, 4) for kind in ("enable", "disable", "drop")}
    files["drop.conf"] = files["drop.conf"] if drops else ""
    files["modify.conf"] = text(edit, 6)
    files["threshold.in"] = "".join(
        chance.choice(
            [
                f'suppress re:"{chance.choice(words)}"\n',
                f"suppress re:{chance.choice(['java', 'Shell'])}, track by_src, ip 10.0.0.0/8\n",
            ]
        )
        for _ in range(chance.randint(0, 2))
    )
    return dict(chance.sample(sorted(files.items()), len(files)))


def suricata_update(
    folder: Path, archive: Path, loose: Path | None, files: dict[str, str]
) -> tuple[dict[str, Rule], set[str]]:
    """The rules and the filters that it writes. Its sources are files: it uses no network."""
    for name, text in (files | {"update.yaml": "{}"}).items():
        (folder / name).write_text(text)
    command = [sys.executable, Path(sys.executable).with_name("suricata-update")]
    command += ["--config=update.yaml", f"--data-dir={folder}/data", f"--url={archive.as_uri()}"]
    command += ["--suricata-version=8.0.0", "--no-test", "--no-reload", "--quiet"]
    command += [f"--{kind}-conf={kind}.conf" for kind in ("enable", "disable", "drop", "modify")]
    command += ["--threshold-in=threshold.in", "--threshold-out=threshold.out"]
    command += [f"--local={loose}"] if loose else []
    done = subprocess.run(command, cwd=folder, env={"PATH": ""}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rules = syntax.read((folder / "data/rules/suricata.rules").read_bytes(), "")
    filters = re.findall(r"^\w.*", (folder / "threshold.out").read_text(), re.M)
    return {str(each.identity): each for each in rules}, set(filters)
