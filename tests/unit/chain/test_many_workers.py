"""What many workers and shards are given, and where that ends."""

import pytest

from appliance.chain import plan
from appliance.chain.model import Chain
from tandem_ovs import steering


def chain(*steps, **settings):
    return Chain.model_validate({"name": "a", "steps": steps} | settings)


def inspect(workers, **settings):
    return {"inspect": {"rules": [], "workers": workers} | settings}


@pytest.mark.parametrize(
    ("workers", "shards", "queue"), [(1, 1, 2048), (8, 4, 2048), (64, 1, 1024), (64, 32, 256)]
)
def test_each_worker_has_a_whole_window_and_a_queue_that_holds_it_twice(workers, shards, queue):
    [step] = plan.live(chain(inspect(workers), front_cores=shards)).functions[0].config["steps"]
    assert (step["own_window"], step["window"], step["queue"]) == (512, 512 // workers, queue)


def test_every_shard_has_a_path_to_every_worker_and_back():
    rules = steering.rules(plan.live(chain(inspect(64), front_cores=3)).links)
    for shard in range(3):
        for path in (2, *range(0x100, 0x140)):
            assert sum(f"nsh_spi={shard << 16 | path:#x}," in rule for rule in rules) == 2


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ([inspect(64)] * 4 + [inspect(1)], "over 256 workers"),
        ([inspect(33, link="ring")], "32 workers can have `link: ring`"),
    ],
    ids=["all", "rings"],
)
def test_too_many_are_refused(steps, problem):
    with pytest.raises(ValueError, match=problem):
        chain(*steps, front_cores=8)


@pytest.mark.parametrize(("per_shard", "shards"), [(False, 1), (True, 4)])
def test_click_elements_are_copied_to_shards_only_if_they_say_so(per_shard, shards):
    click = {"click": {"elements": "input => output", "per_shard": per_shard}}
    model = chain(click, front="fastclick", front_cores=4)
    assert plan.live(model).functions[0].shards == shards
    assert bool(list(model.steps[0].settings.warnings(model))) != per_shard
