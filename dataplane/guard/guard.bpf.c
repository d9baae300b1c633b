/* The tc programs that keep the host's own stack off a chain's kernel port.
 *
 * The switch reads the port with a packet socket, which gets each frame before tc does. So ingress
 * can drop them all, and only the host goes without. Each port has its own copy of the maps. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_helpers.h>

#include "../edge/mark.h"

enum { VLANS = 4096, MACS_MAX = 4096 };
enum { DESTINATION = 0, SOURCE = ETH_ALEN };

/* Not 0 for each VLAN for which the host has a device on this port. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, VLANS);
    __type(key, __u32);
    __type(value, __u8);
} host_vlans SEC(".maps");

/* The addresses of the host's macvlans on this port. Broadcast stands for every group address. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MACS_MAX);
    __type(key, __u8[ETH_ALEN]);
    __type(value, __u8);
} host_macs SEC(".maps");

int tandem_ingress(struct __sk_buff *frame);
int tandem_egress(struct __sk_buff *frame);

/* At both hooks, the outer tag is beside the frame and not in it. */
static __always_inline int has_host_vlan(const struct __sk_buff *frame)
{
    if (!frame->vlan_present)
        return 0;
    __u32 vlan = frame->vlan_tci % VLANS;
    const __u8 *listed = bpf_map_lookup_elem(&host_vlans, &vlan);
    return listed && *listed;
}

static __always_inline int has_host_mac(const struct __sk_buff *frame, __u32 offset)
{
    __u8 mac[ETH_ALEN];
    if (bpf_skb_load_bytes(frame, offset, mac, sizeof mac) != 0)
        return 0;
    if (offset == DESTINATION && (mac[0] & 1))
        __builtin_memset(mac, 0xff, sizeof mac);
    return bpf_map_lookup_elem(&host_macs, mac) != NULL;
}

/* TC_ACT_UNSPEC hands a frame on to the operator's own filters. */
SEC("tc")
int tandem_ingress(struct __sk_buff *frame)
{
    return has_host_vlan(frame) || has_host_mac(frame, DESTINATION) ? TC_ACT_UNSPEC : TC_ACT_SHOT;
}

SEC("tc")
int tandem_egress(struct __sk_buff *frame)
{
    if (frame->mark == TDM_EDGE_MARK) {
        frame->mark = 0; /* or a veth's peer in the same namespace would see it */
        return TC_ACT_UNSPEC;
    }
    return has_host_vlan(frame) || has_host_mac(frame, SOURCE) ? TC_ACT_UNSPEC : TC_ACT_SHOT;
}
