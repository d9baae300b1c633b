"""The secret by which a switch tells its front end that it has made a packet's checksums.

dataplane/lib/packet/seal.h says how. A chain without one has every checksum verified.
"""

import secrets

from appliance.chain.plan import FRONT
from appliance.core import files
from appliance.runtime.instance import Instance

_FILE = "seal"
_BYTES = 16


def create(instance: Instance) -> None:
    """Before either starts. It lasts until the chain is down."""
    files.write(instance.folder / _FILE, secrets.token_hex(_BYTES), 0o600, durable=False)


def _secret(instance: Instance) -> str | None:
    path = instance.folder / _FILE
    return path.read_text() if path.exists() else None


def front_settings(instance: Instance) -> dict[str, str]:
    secret = _secret(instance)
    return {"seal": secret} if secret else {}


def switch_environment(instance: Instance) -> dict[str, str]:
    secret = _secret(instance)
    sockets = str(instance.port_socket(f"{FRONT}-").with_suffix(""))
    return {"TANDEM_SEAL": secret, "TANDEM_SEAL_SOCKETS": sockets} if secret else {}
