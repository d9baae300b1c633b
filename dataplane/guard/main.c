/* tandem-guard OBJECT IFINDEX [VLAN|MAC...]
 *
 * Puts the programs of guard.bpf.c on an interface that has a clsact qdisc, or replaces them
 * without a gap. They stay when this exits. The VLANs and MAC addresses are left to the host. */
#include <errno.h>
#include <netinet/ether.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <bpf/libbpf.h>

/* appliance/runtime/guard_tc.py removes the filters by these. */
enum { PRIORITY = 1, HANDLE = 0x7464 };

static bool succeeded(int status, const char *action)
{
    if (status != 0)
        fprintf(stderr, "%s: %s\n", action, strerror(-status));
    return status == 0;
}

static bool list(const struct bpf_object *object, const char *map, const void *key, size_t size)
{
    uint8_t listed = 1;
    return succeeded(bpf_map__update_elem(bpf_object__find_map_by_name(object, map), key, size,
                                          &listed, sizeof listed, BPF_ANY),
                     "cannot list a device of the host's");
}

static bool leave_to_host(const struct bpf_object *object, char **words)
{
    static const struct ether_addr groups = {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
    bool done = true;
    for (; done && *words; words++) {
        struct ether_addr mac;
        if (ether_aton_r(*words, &mac)) {
            done = list(object, "host_macs", &mac, sizeof mac) &&
                   list(object, "host_macs", &groups, sizeof groups);
        } else {
            uint32_t vlan = (uint32_t)strtoul(*words, NULL, 10);
            done = list(object, "host_vlans", &vlan, sizeof vlan);
        }
    }
    return done;
}

static bool attach(const struct bpf_object *object, const char *name, int index,
                   enum bpf_tc_attach_point point)
{
    LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = index, .attach_point = point);
    LIBBPF_OPTS(bpf_tc_opts, filter, .priority = PRIORITY, .handle = HANDLE,
                .prog_fd = bpf_program__fd(bpf_object__find_program_by_name(object, name)),
                .flags = BPF_TC_F_REPLACE);
    return succeeded(bpf_tc_attach(&hook, &filter), "cannot add a tc filter of priority 1");
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fprintf(stderr, "usage: tandem-guard OBJECT IFINDEX [VLAN|MAC...]\n");
        return 2;
    }
    int index = (int)strtol(argv[2], NULL, 10);
    struct bpf_object *object = bpf_object__open_file(argv[1], NULL);
    bool done = succeeded(object ? 0 : -errno, "cannot read the BPF program") &&
                succeeded(bpf_object__load(object), "cannot load a BPF program") &&
                leave_to_host(object, argv + 3) &&
                attach(object, "tandem_ingress", index, BPF_TC_INGRESS) &&
                attach(object, "tandem_egress", index, BPF_TC_EGRESS);
    bpf_object__close(object);
    return done ? 0 : 1;
}
