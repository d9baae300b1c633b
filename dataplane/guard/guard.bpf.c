/* The tc programs that keep the host's own stack off a chain's kernel port.
 *
 * The switch reads the port with a packet socket, which gets each frame before tc does. So ingress
 * can drop them all, and only the host goes without. Each port has its own copy of the maps. */
#include <linux/bpf.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_helpers.h>

#include "../edge/mark.h"

enum { VLANS = 4096 };

/* Not 0 for each VLAN that no chain carries, and for which the host has a device on this port. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, VLANS);
    __type(key, __u32);
    __type(value, __u8);
} host_vlans SEC(".maps");

int tandem_ingress(struct __sk_buff *frame);
int tandem_egress(struct __sk_buff *frame);

/* At both hooks, the outer tag is beside the frame and not in it. */
static __always_inline int is_the_hosts(const struct __sk_buff *frame)
{
    if (!frame->vlan_present)
        return 0;
    __u32 vlan = frame->vlan_tci % VLANS;
    const __u8 *listed = bpf_map_lookup_elem(&host_vlans, &vlan);
    return listed && *listed;
}

/* TC_ACT_UNSPEC hands a frame on to the operator's own filters. */
SEC("tc")
int tandem_ingress(struct __sk_buff *frame)
{
    return is_the_hosts(frame) ? TC_ACT_UNSPEC : TC_ACT_SHOT;
}

SEC("tc")
int tandem_egress(struct __sk_buff *frame)
{
    if (frame->mark == TDM_EDGE_MARK) {
        frame->mark = 0; /* or a veth's peer in the same namespace would see it */
        return TC_ACT_UNSPEC;
    }
    return is_the_hosts(frame) ? TC_ACT_UNSPEC : TC_ACT_SHOT;
}
