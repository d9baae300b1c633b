"""The group of commands, and the options that they share."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from rich import progress as bars

from appliance.chain import chainfile
from appliance.cli import render
from appliance.core.models import to_json
from appliance.core.names import NAME
from appliance.core.progress import Progress, shown_by

QUICK_SECONDS = 2


class Duration(click.FloatRange):
    """Click's own range lets `nan` through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


PATH = click.Path(path_type=Path, readable=False)
runtime_option = click.option(
    "--runtime",
    type=click.Choice(["process", "vm"]),
    help="Run the front end and workers as processes or in VMs. The default is the chain "
    "file's, or vm if the host has KVM and the images.",
)
timeout_option = click.option(
    "--timeout",
    type=Duration(0.1, 86400),
    help="How many seconds each worker may take to reload its rules.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def chain_name(_context: object, _parameter: object, value: str | None) -> str | None:
    """Takes a chain's name, or its file."""
    if value is None or NAME.fullmatch(value):
        return value
    return chainfile.load(Path(value)).chain.name


name_argument = click.argument("name", required=False, callback=chain_name)


def print_json(value: object) -> None:
    click.echo(to_json(value, indent=2))


@contextmanager
def _display() -> Iterator[Progress]:
    """A bar on a terminal, and a line for each stage elsewhere."""
    columns = (bars.SpinnerColumn(), "{task.description}", bars.BarColumn())
    with bars.Progress(
        *columns,
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        console=render.err,
        transient=True,
        disable=not render.err.is_terminal,
    ) as bar:

        def show(stage: str, done: int, total: int | None) -> None:
            if not bar.tasks or bar.tasks[-1].description != stage:
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(stage, total=total)
                if bar.disable:
                    render.err.print(stage)
            bar.update(bar.task_ids[-1], completed=done)

        yield show


@contextmanager
def progress() -> Iterator[Progress]:
    """What it yields shows a stage at once. Those that the code within announces are held back
    until then, or until the command has become slow, so a quick one says nothing."""
    lock, is_showing = threading.RLock(), False
    held: tuple[str, int, int | None] | None = None

    def announce(stage: str, done: int, total: int | None) -> None:
        nonlocal held
        with lock:
            held = (stage, done, total)
            if is_showing:
                draw(*held)

    def show(stage: str, done: int, total: int | None) -> None:
        nonlocal is_showing
        with lock:
            is_showing = True
            announce(stage, done, total)

    def stop_holding() -> None:
        nonlocal is_showing
        with lock:
            is_showing = True
            if held:
                draw(*held)

    with _display() as draw, shown_by(announce):
        (timer := threading.Timer(QUICK_SECONDS, stop_holding)).start()
        try:
            yield show
        finally:
            timer.cancel()
            timer.join()


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tandem")
def tandem() -> None:
    """Run chains of network security functions on Open vSwitch-DPDK."""
