/* The kernel path: sends the frames of offloaded flows from one interface to the other, whole.
 *
 * The switch's packet socket gets each frame before tc does. So the socket's filter decides, keeps
 * the frame from the switch, and leaves its decision for the tc program, which runs next on the
 * same CPU. Were each to look the route up, a frame could go both ways or neither as a route
 * changes. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "../edge/mark.h"
#include "kernel_maps.h"

enum { FOR_SWITCH = -1, NOT_FOR_SWITCH = 0 };
enum { TAG_LEN = 4, VLAN_ID = 0xfff, FRAGMENT_BITS = 0x3fff, JUMBO_LEN = 8 };
enum { UDP_LEN = 8, UDP_SUM = 6, TCP_LEN = 20, TCP_SUM = 16 };
enum { TCP_SYN_FIN_RST = 7, TCP_ACK = 16 };

struct decision {
    struct kernel_key key;
    struct kernel_route route;
    __u32 exit;
    bool pending;
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, KERNEL_ROUTES_MAX);
    __type(key, struct kernel_key);
    __type(value, struct kernel_route);
} routes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct kernel_shared);
} shared SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct decision);
} decisions SEC(".maps");

int tandem_pick(struct __sk_buff *frame);
int tandem_offload(struct __sk_buff *frame);

struct parse {
    struct kernel_key key;
    __u32 headers_len; /* that each segment has on the wire, without a tag */
    __u32 payload;     /* its offset */
    __u8 ttl;
};

/* Returns the transport header's offset, or 0. An offloaded frame over 64 kB states no length. */
static __always_inline __u32 read_ipv4(const struct __sk_buff *frame, struct parse *parse)
{
    struct iphdr ip;
    if (bpf_skb_load_bytes(frame, ETH_HLEN, &ip, sizeof ip) != 0 || ip.version != 4 ||
        ip.ihl != sizeof ip / 4 || (ip.frag_off & bpf_htons(FRAGMENT_BITS)) ||
        bpf_ntohs(ip.tot_len) > frame->len - ETH_HLEN)
        return 0;
    __builtin_memcpy(parse->key.arriving.addresses[0], &ip.saddr, 4);
    __builtin_memcpy(parse->key.arriving.addresses[1], &ip.daddr, 4);
    parse->key.arriving.family = 4;
    parse->key.arriving.proto = ip.protocol;
    parse->ttl = ip.ttl;
    parse->headers_len = ETH_HLEN + sizeof ip;
    return parse->headers_len;
}

static __always_inline __u32 read_ipv6(const struct __sk_buff *frame, struct parse *parse)
{
    struct ipv6hdr ip;
    if (bpf_skb_load_bytes(frame, ETH_HLEN, &ip, sizeof ip) != 0 || ip.version != 6 ||
        bpf_ntohs(ip.payload_len) > frame->len - ETH_HLEN - sizeof ip)
        return 0;
    __builtin_memcpy(parse->key.arriving.addresses[0], &ip.saddr, 16);
    __builtin_memcpy(parse->key.arriving.addresses[1], &ip.daddr, 16);
    parse->key.arriving.family = 6;
    parse->key.arriving.proto = ip.nexthdr;
    parse->headers_len = ETH_HLEN + sizeof ip;
    if (ip.nexthdr != IPPROTO_HOPOPTS || ip.payload_len || !frame->gso_size)
        return parse->headers_len;
    parse->key.arriving.proto = IPPROTO_TCP; /* the kernel adds a jumbo option to nothing else */
    return parse->headers_len + JUMBO_LEN;
}

/* Returns the header's length, or 0 if the front end must see the packet. */
static __always_inline __u32 read_transport(const struct __sk_buff *frame, __u32 offset,
                                            struct kernel_headers *headers)
{
    __u8 tcp[2];
    if (bpf_skb_load_bytes(frame, offset, headers->ports, sizeof headers->ports) != 0)
        return 0;
    if (headers->proto == IPPROTO_UDP)
        return UDP_LEN;
    if (headers->proto != IPPROTO_TCP || bpf_skb_load_bytes(frame, offset + 12, tcp, 2) != 0 ||
        (tcp[1] & (TCP_SYN_FIN_RST | TCP_ACK)) != TCP_ACK)
        return 0;
    __u32 len = (tcp[0] >> 4) * 4u;
    return len >= TCP_LEN ? len : 0;
}

/* The outer tag is beside the frame and not in it. `parse` is zero. */
static __always_inline bool read_frame(const struct __sk_buff *frame, struct parse *parse)
{
    struct kernel_headers *headers = &parse->key.arriving;
    if (frame->vlan_present) {
        if (frame->vlan_proto != bpf_htons(ETH_P_8021Q))
            return false;
        headers->tag = bpf_htons(KERNEL_TAGGED | (frame->vlan_tci & VLAN_ID));
    }
    __u32 offset = frame->protocol == bpf_htons(ETH_P_IP)     ? read_ipv4(frame, parse)
                   : frame->protocol == bpf_htons(ETH_P_IPV6) ? read_ipv6(frame, parse)
                                                              : 0;
    __u32 len = offset ? read_transport(frame, offset, headers) : 0;
    parse->key.ifindex = frame->ifindex;
    parse->headers_len += len;
    parse->payload = offset + len;
    return len && parse->payload <= frame->len &&
           bpf_skb_load_bytes(frame, 0, headers->macs, sizeof headers->macs) == 0;
}

SEC("socket")
int tandem_pick(struct __sk_buff *frame)
{
    if (frame->pkt_type == PACKET_OUTGOING) /* before Linux 6.2, a fanout group sees these too */
        return NOT_FOR_SWITCH;
    __u32 zero = 0;
    struct kernel_shared *state = bpf_map_lookup_elem(&shared, &zero);
    struct decision *decision = bpf_map_lookup_elem(&decisions, &zero);
    if (!state || !decision)
        return FOR_SWITCH;
    if (decision->pending) {
        decision->pending = false;
        __sync_fetch_and_add(&state->stranded, 1);
    }
    struct parse parse = {0};
    if (!state->lease_end_ns || state->stranded || !read_frame(frame, &parse))
        return FOR_SWITCH;
    const struct kernel_route *route = bpf_map_lookup_elem(&routes, &parse.key);
    if (!route || (route->arriving_ttl && route->arriving_ttl != parse.ttl) ||
        bpf_ktime_get_ns() > state->lease_end_ns)
        return FOR_SWITCH;

    __u32 number = route->number % KERNEL_ROUTES_MAX, side = number % 2;
    __u32 data_len = frame->len - parse.payload, segment_len = frame->gso_size;
    __u32 packets = 1;
    if (segment_len && data_len > segment_len)
        packets = (data_len + segment_len - 1) / segment_len;
    else
        segment_len = data_len;
    /* The switch says what becomes of a frame that is too long. */
    if (parse.headers_len + segment_len > state->exits[side].mtu + ETH_HLEN ||
        parse.headers_len + segment_len > KERNEL_FRAME_MAX - TAG_LEN)
        return FOR_SWITCH;

    __u32 overhead = parse.headers_len + (frame->vlan_present ? TAG_LEN : 0);
    __sync_fetch_and_add(&state->traffic[number].bytes, data_len + (__u64)packets * overhead);
    __sync_fetch_and_add(&state->traffic[number].packets, packets);
    *decision = (struct decision){parse.key, *route, state->exits[side].ifindex, true};
    return NOT_FOR_SWITCH;
}

static __always_inline __be32 address_of(const struct kernel_headers *headers, unsigned end)
{
    __be32 address;
    __builtin_memcpy(&address, headers->addresses[end], sizeof address);
    return address;
}

/* Checksums are adjusted, so one that was wrong stays wrong. Returns 0 if all went well. */
static __always_inline long rewrite_ipv4(struct __sk_buff *frame, const struct decision *decision)
{
    enum { IP = ETH_HLEN, IP_SUM = IP + 10, ADDRESSES = IP + 12, PORTS = IP + 20 };
    const struct kernel_headers *from = &decision->key.arriving, *to = &decision->route.leaving;
    bool udp = from->proto == IPPROTO_UDP;
    __u32 sum = PORTS + (udp ? UDP_SUM : TCP_SUM);
    __u64 flags = udp ? BPF_F_MARK_MANGLED_0 : 0;
    long failed = 0;
#pragma unroll
    for (unsigned end = 0; end < 2; end++) {
        __be32 old = address_of(from, end), new = address_of(to, end);
        __be16 port = to->ports[end];
        if (old != new)
            failed |= bpf_l4_csum_replace(frame, sum, old, new, flags | BPF_F_PSEUDO_HDR | 4) |
                      bpf_l3_csum_replace(frame, IP_SUM, old, new, 4) |
                      bpf_skb_store_bytes(frame, ADDRESSES + 4 * end, &new, 4, 0);
        if (from->ports[end] != port)
            failed |= bpf_l4_csum_replace(frame, sum, from->ports[end], port, flags | 2) |
                      bpf_skb_store_bytes(frame, PORTS + 2 * end, &port, 2, 0);
    }
    __u8 old_ttl = decision->route.arriving_ttl, ttl = to->ttl;
    if (old_ttl)
        failed |=
            bpf_l3_csum_replace(frame, IP_SUM, bpf_htons(old_ttl << 8), bpf_htons(ttl << 8), 2) |
            bpf_skb_store_bytes(frame, IP + 8, &ttl, 1, 0);
    return failed;
}

/* A tag that is replaced keeps its priority. */
static __always_inline long rewrite(struct __sk_buff *frame, const struct decision *decision)
{
    struct kernel_headers to = decision->route.leaving;
    long failed = bpf_skb_store_bytes(frame, 0, to.macs, sizeof to.macs, 0);
    if (to.family == 4)
        failed |= rewrite_ipv4(frame, decision);
    if (to.tag == decision->key.arriving.tag)
        return failed;
    __u32 priority = frame->vlan_present ? frame->vlan_tci & ~VLAN_ID : 0;
    if (frame->vlan_present)
        failed |= bpf_skb_vlan_pop(frame);
    if (to.tag)
        failed |= bpf_skb_vlan_push(frame, bpf_htons(ETH_P_8021Q),
                                    (__u16)(priority | (bpf_ntohs(to.tag) & VLAN_ID)));
    return failed;
}

static __always_inline bool is_same(const struct kernel_key *a, const struct kernel_key *b)
{
    __u32 difference = 0;
#pragma unroll
    for (unsigned i = 0; i < sizeof *a / sizeof difference; i++)
        difference |= ((const __u32 *)a)[i] ^ ((const __u32 *)b)[i];
    return difference == 0;
}

/* TC_ACT_UNSPEC hands a frame on to the guard. */
SEC("tc")
int tandem_offload(struct __sk_buff *frame)
{
    __u32 zero = 0;
    struct decision *decision = bpf_map_lookup_elem(&decisions, &zero);
    if (!decision || !decision->pending)
        return TC_ACT_UNSPEC;
    struct parse parse = {0};
    if (!read_frame(frame, &parse) || !is_same(&parse.key, &decision->key))
        return TC_ACT_UNSPEC;
    decision->pending = false;
    if (decision->route.rewrites && rewrite(frame, decision) != 0)
        return TC_ACT_SHOT;
    frame->mark = TDM_EDGE_MARK;
    return (int)bpf_redirect(decision->exit, 0);
}
