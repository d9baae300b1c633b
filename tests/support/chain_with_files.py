"""A chain that names a folder of rules, a built-in set, and a file in an option."""

from harness import write_chain

RULE = "alert ip any any -> any any (sid:%d;)\n"


def chain_with_files(tmp_path):
    (folder := tmp_path / "mine/rules/deeper").mkdir(parents=True)
    (folder / "a.rules").write_text(RULE % 1)
    (folder / "notes.txt").write_text("not for the engine")
    (tmp_path / "mine/limits").write_text("suppress gen_id 1, sig_id 77\n")
    step = {"rules": ["rules", "starter"], "options": {"threshold-file": "limits"}}
    return write_chain(tmp_path / "mine", {"inspect": step})
