"""A member's copies and links, from a front end's reply to text and metrics."""

from types import SimpleNamespace

from appliance.chain.replies import Account, Copies
from appliance.cli import render
from appliance.runtime.instance import Instance, Record
from appliance.runtime.status import CopyLink
from appliance.service import health
from sample_status import FIRST_RELEASE
from webui.api import metrics


def test_status_and_metrics_show_the_links_and_the_copies(tmp_path, monkeypatch):
    counts = {"held": 3412, "picked_up": 167, "no_room": 2, "unusable": 1}
    reply = FIRST_RELEASE | {
        "copies": dict.fromkeys(Copies.model_fields, 0) | counts,
        "one_way": {"flows": 4, "example": None},
    }
    links = [CopyLink(member="b", state="linked"), CopyLink(member="c", state="broken")]
    found = health._Findings(Account.model_validate(reply), copy_links=links)
    monkeypatch.setattr(health, "_examine", lambda _: found)
    status = health.of(Instance(tmp_path, Record(name="test", ready=True)))

    with render.out.capture() as captured:
        render.status(status)
    assert captured.get().splitlines()[-2:] == [
        "  peers     b linked, c broken",
        "  copies    3,412 held, 167 picked up, 3 lost",
    ]
    series = SimpleNamespace(collect=lambda: metrics._of_copies([status]))
    assert {
        'tandem_copy_link_up{chain="test",member="b"} 1.0',
        'tandem_copy_link_up{chain="test",member="c"} 0.0',
        'tandem_copies_held{chain="test"} 3412.0',
        'tandem_copies_lost_total{chain="test"} 3.0',
        'tandem_one_way_flows_total{chain="test"} 4.0',
    } < set(metrics.generate_latest(series).decode().splitlines())
