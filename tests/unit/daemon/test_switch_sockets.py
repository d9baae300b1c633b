"""When a switch counts as started."""

import socket

from appliance.core import files
from tandem_ovs import switch


def test_a_switch_is_not_ready_before_its_sockets_listen(private_folders):
    early = switch.Switch(private_folders, files.write)
    waits = {early.database_socket: early.database_is_ready, early.bridge_socket: early.is_ready}
    for path, is_ready in waits.items():
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(str(path))
            assert not is_ready()
            server.listen()
            assert is_ready()
