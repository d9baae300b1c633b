"""What the CLI says of a chain's cores."""

from appliance.cli.render import out
from appliance.runtime.proposal import Proposal


def placement(found: Proposal) -> None:
    """All but its first line is YAML."""
    if found.cpus:
        nodes = " and ".join(map(str, found.nodes))
        where = f"{len(found.cpus)} free cores on NUMA node{'s' * (len(found.nodes) > 1)} {nodes}"
        out.print(f"\nTo spread the chain over {where}, put this in its file:", style="bold")
    else:
        out.print("\nToo few cores are free to pin the chain. This suits the host:", style="bold")
    out.print(f"switch_cores: {found.switch_cores}")
    out.print(f"front_cores: {found.front_cores}")
    out.print(f"cpus: {found.cpus}")
    for step, workers in zip(found.steps, found.workers, strict=True):
        out.print(f"# In step {step}, under `inspect`:\n#   workers: {workers}")
