"""Which feeds are not up to date, in the store or in the live chains."""

from appliance.service import usage
from appliance.sets import schedule, versions


def lagging(name: str) -> tuple[int, dict[str, int]]:
    """A set's last automatic update, and the version in each live chain that lacks it."""
    number = versions.last_automatic(name)
    users = usage.live_users(name) if number else []
    return number, {each.name: each.sets[name] for each in users if each.sets[name] < number}


def _problem(name: str, feed: schedule.FeedState) -> str:
    if (found := schedule.problem(feed)) or not feed.applies:
        return found
    number, chains = lagging(name)
    if not chains:
        return ""
    return (
        f"its update in version {number} has not reached {', '.join(chains)}. "
        f"`tandem {versions.holds(name)} apply {name}` applies it, or says why it cannot"
    )


def problems(only: str | None = None) -> dict[str, dict[str, str]]:
    """By set and source. A feed that is up to date has empty text."""
    return {
        name: {each.source: _problem(name, each) for each in feeds}
        for name, feeds in schedule.in_use().items()
        if only in (None, name)
    }
