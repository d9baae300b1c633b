"""without.py FEATURES COMMAND...: runs a command as if the kernel had no `bpf` or `nftables`."""

import ctypes
import errno
import os
import socket
import sys

ALLOW, FAIL_WITH, EQUAL, NETLINK_NETFILTER = 0x7FFF0000, 0x00050000, 4, 12


class Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("value", ctypes.c_uint64),
        ("unused", ctypes.c_uint64),
    )


FEATURES = {
    "bpf": (b"bpf", errno.ENOSYS, {}),
    "nftables": (b"socket", errno.EPROTONOSUPPORT, {0: socket.AF_NETLINK, 2: NETLINK_NETFILTER}),
}

seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
for feature in sys.argv[1].split(","):
    call, error, arguments = FEATURES[feature]
    comparisons = [Comparison(index, EQUAL, value) for index, value in arguments.items()]
    array = (Comparison * len(comparisons))(*comparisons)
    number = seccomp.seccomp_syscall_resolve_name(call)
    assert seccomp.seccomp_rule_add_array(rules, FAIL_WITH | error, number, len(array), array) == 0
assert seccomp.seccomp_load(rules) == 0
os.execvp(sys.argv[2], sys.argv[2:])
