"""What each audited route and command does, in words that follow "to".

In a phrase, {key} is a part of the route's path, a key of its request, or one of the facts that
recording.py keeps. A part in [brackets] is left out if one of its keys is not known.
"""

from collections.abc import Callable, Mapping
from typing import Any

Values = Mapping[str, Any]
Phrase = str | Callable[[Values], str]


def is_set(values: Values, key: str) -> bool:
    """In JSON, a query or a form."""
    return str(values.get(key)).lower() in ("true", "1", "yes", "on")


def _if_set(key: str, then: str, otherwise: str) -> Phrase:
    return lambda values: then if is_set(values, key) else otherwise


def _alerts(number: object) -> str:
    """A refused request's parameters are among the values, so this may be any text."""
    return f"{number:,} alert{'s' * (number != 1)}" if isinstance(number, int) else "alerts"


def _acknowledge(values: Values) -> str:
    if values.get("is_cut_off") and not {"acknowledged", "result_changed"} & values.keys():
        return "change the state of alerts"
    number = values.get("result_changed", values.get("ids_count") or None)
    alerts = _alerts(number)
    if number is None and values.get("filter") is not None:
        alerts = "the alerts that fit a filter"
    return f"acknowledge {alerts}" if values.get("acknowledged", True) else f"mark {alerts} as new"


def _undo_acknowledgement(values: Values) -> str:
    return f"undo a change to the state of {_alerts(values.get('result_changed'))}"


def _change_user(values: Values) -> str:
    if not values.get("role"):
        return "set a new password for {name}"
    both = ", with a new password" if values.get("new_password") else ""
    return "change the role of {name}[ from {old_role}] to {role}" + both


def _entries(values: Values) -> str:
    parts = {"allowed": "the allowed entries of ", "exempt": "the exempt hosts of "}
    return parts.get(str(values.get("part")), "") + "list {name}"


def _add_entries(values: Values) -> str:
    return f"add {'{entries}' if values.get('entries') else 'entries'} to {_entries(values)}"


def _override(values: Values) -> str:
    if "action" in values and values["action"] is None:
        return "reset rule {sid} of rule set {name} to its policy"
    return "set rule {sid} of rule set {name}[ to {action}]"


def _forget(values: Values) -> str:
    parts = {"policy": "policy line", "edits": "edit", "filters": "filter"}
    part = (parts | {"exceptions": "exception"}).get(str(values.get("part")), "tuning")
    return f"remove {part}[ {{number}}] from rule set {{name}}"


def _load(subject: str) -> Phrase:
    def phrase(values: Values) -> str:
        if is_set(values, "dry_run"):
            return f"compare {subject} with a YAML file[, {{file}}]"
        verb = "load and apply" if is_set(values, "applies") else "load"
        return f"{verb} {subject} from a YAML file[, {{file}}]"

    return phrase


def _of_stored(noun: str, operation: str) -> dict[str, Phrase]:
    """Those that rule sets and lists have alike."""
    subject = f"{noun} {{name}}"
    return {
        f"create_{operation}": f"create a {noun}[ named {{name}}]",
        f"delete_{operation}": f"delete {subject}",
        f"update_{operation}": f"update the sources of {subject}",
        f"try_{operation}": f"try {subject} on a capture[, {{file}}]",
        f"apply_{operation}": f"apply[ version {{version}} of] {subject}",
        f"roll_back_{operation}": f"roll {subject} back[ to version {{version}}]",
        f"load_{operation}": _load(subject),
    }


_KEPT = "[ to {keep_days} days][, at most {keep_mb} MB]"

BY_KIND: dict[str, dict[str, Phrase]] = {
    "sessions": {
        "log_in": _if_set("by_link", "log in with a one-time link", "log in"),
        "log_out": "log out",
    },
    "users": {
        "change_password": _if_set(
            "by_link",
            "replace their password after a log-in with a one-time link",
            "change their password",
        ),
        "add_token": "create an API token[ for “{label}”][ with the role {role}]",
        "revoke_token": "revoke API token {number}[, “{label}”]",
        "add_user": "add a user[ named {name}][ with the role {role}]",
        "change_user": _change_user,
        "remove_user": "remove user {name}",
    },
    "alerts": {
        "acknowledge": _acknowledge,
        "undo_acknowledgement": _undo_acknowledgement,
        "comment": "comment on alert {number}",
    },
    "chains": {
        "save_chain": "save[ version {version} of] chain {name}",
        "delete_chain": "delete chain {name}",
        "block": "block[ {address}] in chain {name}[ for {seconds} seconds]",
        "unblock": "unblock[ {address}] in chain {name}",
        "try_chain": "try chain {name} on a capture[, {file}]",
        "apply_chain": "apply[ version {version} of] chain {name}",
        "roll_back_chain": "roll chain {name} back[ to version {version}]",
        "reload_chain": "reload the rules of chain {name}",
        "stop_chain": "stop chain {name}",
    },
    "rules": _of_stored("rule set", "set")
    | {
        "override": _override,
        "choose": "add a line to the policy of rule set {name}[, with the action {action}]",
        "move_policy_line": "move policy line[ {number}] of rule set {name}[ to place {to}]",
        "switch_categories": "switch categories of rule set {name}[: {switches}]",
        "keep_off": "make the policy of rule set {name} leave off the rules that are off",
        "suppress": "suppress the alerts of a rule in rule set {name}[: SID {sid}][ for {ip}]",
        "threshold": "limit the alerts of a rule in rule set {name}[: SID {sid}]",
        "add_exception": "add an exception to rule set {name}[: SID {sid}][ for {ip}]",
        "forget": _forget,
        "write_local": "save the local rules of rule set {name}[ as version {version}]",
        "upload_rules": "upload rules to rule set {name}[ from {file}]",
        "upload_list": "import a tuning file into rule set {name}[ from {file}]",
        "add_feed": "add a feed to rule set {name}[ as {label}]",
        "remove_source": "remove source[ {source}] from rule set {name}",
        "check_set": "check rule set {name}[ with {engine}]",
        "cost_of_set": "measure the cost of rule set {name} on a capture[, {file}]",
    },
    "lists": _of_stored("list", "list")
    | {
        "set_list_action": "set the action of list {name}[ to {action}]",
        "add_entries": _add_entries,
        "remove_entry": lambda values: f"remove[ {{entry}}] from {_entries(values)}",
        "upload_entries": "upload entries to list {name}[ from {file}]",
        "add_list_feed": "add a feed to list {name}[ as {label}]",
        "remove_list_source": "remove source[ {source}] from list {name}",
    },
    "packets": {
        "get_connection_pcap": "download the packets of connection {flow_id} of chain {chain}",
        "get_alert_connection_pcap": "download the packets of the connection of alert {number}",
        "start_trace": "start a packet trace in chain {name}",
        "stop_trace": "stop packet trace {number} in chain {name}",
        "trace_with_engines": "trace a described packet through chain {name} and its engines",
    },
    "settings": {
        "set_settings": f"set the retention of alerts{_KEPT}[, with syslog to {{syslog_host}}]",
        "set_event_settings": f"set the retention of records{_KEPT}",
        "set_alert_retention": f"set the retention of alerts{_KEPT}",
        "set_record_retention": f"set the retention of records{_KEPT}",
        "save_target": "save forwarding target {name}[ ({protocol} to {host})]",
        "remove_target": "remove forwarding target {name}",
        "test_target": "test forwarding target {name}",
    },
    "cluster": {
        "drain_member": _if_set("force", "drain this member by force", "drain this member"),
        "undo_drain": "bring this member back into the path",
    },
}
"""By the kind of action, and then by the route's operation ID."""

COMMANDS: dict[str, tuple[str, str]] = {
    "users add": ("users", "add a user named {0}[ with the role {2}]"),
    "users password": ("users", "set a new password for {0}"),
    "users remove": ("users", "remove user {0}"),
    "users link": ("users", "create a one-time log-in link for {0}"),
    "users token": ("users", "create an API token for user {0}"),
    "forward set": ("settings", "save forwarding target {0}[ ({1} to {2})]"),
    "forward remove": ("settings", "remove forwarding target {0}"),
}
"""The kind and the phrase of each `tandem` command that is audited. {0} is its first argument."""

KINDS_BY_PATH = {
    "session": "sessions",
    "account": "users",
    "users": "users",
    "alerts": "alerts",
    "chains": "chains",
    "composer": "chains",
    "rule-sets": "rules",
    "lists": "lists",
    "connections": "packets",
    "settings": "settings",
    "cluster": "cluster",
}
"""For a route that has no phrase, by the first part of its path."""
