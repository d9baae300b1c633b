"""Forwarding targets, and the alert store's settings, which can describe two of them."""

from pydantic import Field, SecretStr

from appliance.alerts import store
from appliance.alerts.results import Totals
from appliance.alerts.store import Settings
from appliance.core.models import Model
from appliance.forwarding import first_release, sources, targets, to_file
from appliance.forwarding.model import PEM_MAX, Target, TargetState, TargetTest
from webui.api.routing import Empty, route


class TargetChange(Target):
    client_key: SecretStr | None = Field(
        default=None,
        max_length=PEM_MAX,
        description="PEM, unencrypted. It is never shown again. Leave it out to keep it.",
    )
    based_on: str | None = Field(
        default=None,
        max_length=64,
        description="Fail with 409 unless this is its `revision`. Empty if it must be a new one.",
    )


class Targets(Model):
    targets: list[TargetState]
    kinds: list[str] = Field(description="Those that a target may choose from.")


class ForwarderState(Model):
    behind: int = Field(description="How many records wait.")
    error: str = Field(description="Of the last try, or empty.")


class StoreState(Model):
    settings: Settings
    bytes: int
    totals: Totals
    forwarders: dict[str, ForwarderState] = Field(description="Each target, by its name.")
    file: str = Field(description="Where the target named `file` writes.")


@route("GET", "/settings/forwarding", "admin")
def list_targets() -> Targets:
    """Where records are forwarded, and how each target is doing."""
    return Targets(targets=targets.states(), kinds=list(sources.KINDS))


@route("PUT", "/settings/forwarding/<name>", "admin")
def save_target(name: str, json: TargetChange) -> TargetState:
    """Add a target, which begins with the next record. Or change one, which keeps its position."""
    key = json.client_key.get_secret_value() if json.client_key else None
    settings = Target(**json.model_dump(exclude={"client_key", "based_on"}))
    return targets.save(name, settings, key, json.based_on)


@route("DELETE", "/settings/forwarding/<name>", "admin")
def remove_target(name: str) -> Empty:
    """Remove a target. Its files stay."""
    targets.remove(name)
    return Empty()


@route("POST", "/settings/forwarding/<name>/test", "admin")
def test_target(name: str) -> TargetTest:
    """Send a target one record, whose `event_type` is `test`."""
    return targets.test(name)


@route("GET", "/settings/alerts", "admin")
def get_settings() -> StoreState:
    """Retention and forwarding, and how both are doing."""
    forwarders = {
        each.name: ForwarderState(
            behind=each.behind, error=each.last_error if each.failing_since else ""
        )
        for each in targets.states()
    }
    with store.connect() as db:
        return StoreState(
            settings=first_release.settings(),
            bytes=store.size_bytes(db),
            totals=store.totals(db),
            forwarders=forwarders,
            file=str(to_file.path("file")),
        )


@route("PUT", "/settings/alerts", "admin")
def set_settings(json: Settings) -> StoreState:
    """Change retention, and the targets named `syslog` and `file`."""
    first_release.configure(json)
    return get_settings()
