"""What a command says on standard error while it works."""

import threading

from appliance.cli import common
from appliance.core import progress


def test_each_stage_has_one_line(capsys):
    with common.progress() as show:
        progress.stage("early")
        show("first", 0, 2)
        progress.stage("first", 1, 2)
        progress.stage("second")
    progress.stage("unheard")
    assert capsys.readouterr() == ("", "first\nsecond\n")


def test_a_command_that_shows_no_stage_itself_speaks_only_once_it_is_slow(capsys, monkeypatch):
    timers = []

    def timer(_seconds, function, real=threading.Timer):
        timers.append(function)
        return real(3600, function)

    monkeypatch.setattr(threading, "Timer", timer)
    with common.progress():
        progress.stage("over")
        progress.stage("under way")
        assert capsys.readouterr().err == ""
        timers[0]()
        progress.stage("next")
    assert capsys.readouterr() == ("", "under way\nnext\n")
