"""What `status` says of vhost-user ports, with a real virtio driver on two and QEMU on a third."""

import subprocess
from contextlib import contextmanager

from appliance.bench import traffic
from appliance.service import watching
from harness import write_chain
from wires import Wire, live, until


def states():
    [status] = watching.status("test")
    return status.traffic, {each.name: each.state for each in status.port_states}


@contextmanager
def paused_guest(socket):
    command = [
        *("qemu-system-x86_64", "-S", "-nodefaults", "-display", "none", "-m", "16"),
        *("-object", "memory-backend-memfd,id=ram,size=16M,share=on"),
        *("-machine", "accel=tcg,memory-backend=ram"),
        *("-chardev", f"socket,id=link,path={socket},server=on"),
        *("-netdev", "vhost-user,id=nic,chardev=link"),
        *("-device", "virtio-net-pci,netdev=nic,vectors=0,romfile="),
    ]
    with subprocess.Popen(command) as qemu:
        try:
            yield qemu
        finally:
            qemu.kill()


def test_each_guest_is_reported_by_itself(tmp_path, private_folders):
    spare = private_folders / "spare.sock"
    with traffic.udp(on_dpdk=True, flows=1) as wires:
        inside, outside = (f"vhost-user:{wires.sockets[side]}" for side in traffic.SIDES)
        ports = {"inside": [inside, "inside", f"vhost-user:{spare}"], "outside": outside}
        path = write_chain(tmp_path, {"firewall": {}}, ports=ports, max_flows=1024)
        well = {"inside": "up", "inside2": "up", "inside3": "no_guest", "outside": "up"}
        with live(wires.network, path) as chain:
            until(lambda: states() == ("partial", well))
            assert chain.status()["problems"] == [f"vhost-user:{spare} has no guest"]
            until(lambda: wires.send(32, 1))
            with paused_guest(spare) as qemu:
                until(lambda: states()[1]["inside3"] == "no_driver")
                assert qemu.poll() is None
            assert spare.exists()
            assert states() == ("partial", well)

            # Between two orders the generator reads nothing, like a guest that hangs.
            frame = bytes.fromhex("020000000099 020000000098 88b5") + bytes(50)
            wire = Wire(wires.network.client)
            until(lambda: wire.send([frame] * 500) or states()[1]["outside"] == "stalled")
            assert states()[0] == "stopped"
            until(lambda: wires.send(32, 1))
            assert states() == ("partial", well)
        wire.socket.close()
