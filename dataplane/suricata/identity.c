/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives each EVE record the front end's `flow_id` in place of Suricata's own, and a `community_id`.
 *
 * Suricata's own community IDs differ from the standard's for ICMP that goes one way and for
 * protocols without ports, and a packet without a flow gets none. */
#include "adapter.h"

#include "flow-callbacks.h"
#include "flow-storage.h"
#include "output-eve.h"

#include "flow/identity.h"

enum { PARENTS = 1 << 12 };

static FlowStorageId storage;

/* FTP's control connections, which their data connections name by Suricata's ID. Flow records are
 * written by another thread. */
static struct parent {
    _Atomic uint64_t own_id, flow_id;
} parents[PARENTS];

/* It is kept in the place of a pointer. */
union stored_id {
    uint64_t id;
    void *stored;
};

/* At each packet, since the front end may have forgotten the flow and started another. */
static void note_flow(ThreadVars *thread, Flow *flow, Packet *packet, void *unused)
{
    (void)thread, (void)unused;
    union stored_id found = {.id = PKT_IS_PSEUDOPKT(packet) ? 0 : tdm_suricata_frame_logged_id()};
    if (!found.id)
        return;
    FlowSetStorageById(flow, storage, found.stored);
    if (unlikely(flow->alproto == ALPROTO_FTP)) {
        struct parent *parent = &parents[FlowGetId(flow) % PARENTS];
        parent->own_id = FlowGetId(flow);
        parent->flow_id = found.id;
    }
}

static struct tdm_community_id community_id(struct tdm_flow_key key, const void *source,
                                            const void *destination, uint8_t type, uint8_t code)
{
    memcpy(key.address[0], source, sizeof key.address[0]);
    memcpy(key.address[1], destination, sizeof key.address[1]);
    if (key.proto == IPPROTO_ICMP || key.proto == IPPROTO_ICMPV6) {
        key.flags |= TDM_KEY_ICMP_MESSAGE;
        key.port[0] = (uint16_t)(type << 8 | code);
    }
    return tdm_community_id(&key, 0);
}

static struct tdm_community_id of_flow(const Flow *flow)
{
    struct tdm_flow_key key = {.port = {flow->sp, flow->dp},
                               .proto = flow->proto,
                               .flags = FLOW_IS_IPV6(flow) ? TDM_KEY_IPV6 : 0};
    return community_id(key, &flow->src, &flow->dst, flow->icmp_s.type, flow->icmp_s.code);
}

/* An ICMP error is named by its own addresses, though it may belong to the flow that it quotes. */
static struct tdm_community_id of_packet(const Packet *packet)
{
    struct tdm_flow_key key = {.port = {packet->sp, packet->dp},
                               .proto = PacketGetIPProto(packet),
                               .flags = PacketIsIPv6(packet) ? TDM_KEY_IPV6 : 0};
    bool lacks_ports =
        tdm_community_id_takes_ports(key.proto) && packet->l4.type == PACKET_L4_UNKNOWN;
    if (lacks_ports || (!PacketIsIPv4(packet) && !PacketIsIPv6(packet)))
        return (struct tdm_community_id){""};
    const ICMPV6Hdr *icmp6 = PacketIsICMPv6(packet) ? PacketGetICMPv6(packet) : NULL;
    return community_id(key, packet->src.addr_data8, packet->dst.addr_data8,
                        icmp6 ? icmp6->type : packet->icmp_s.type,
                        icmp6 ? icmp6->code : packet->icmp_s.code);
}

/* Suricata has written the time, and then its own IDs if there is a flow. */
static void replace_ids(SCJsonBuilder *record, const Flow *flow, uint64_t flow_id)
{
    char *members = strndup((const char *)SCJbPtr(record) + 1, SCJbLen(record) - 1);
    char *rest = members;
    const char *time = strsep(&rest, ",");
    for (int ids = !flow ? 0 : flow->parent_id ? 2 : 1; ids > 0; ids--)
        strsep(&rest, ",");
    if (rest) {
        SCJbReset(record);
        SCJbSetFormatted(record, time);
        SCJbSetUint(record, "flow_id", tdm_eve_flow_id(flow_id));
        const struct parent *parent = flow ? &parents[flow->parent_id % PARENTS] : NULL;
        if (parent && flow->parent_id && parent->own_id == (uint64_t)flow->parent_id)
            SCJbSetUint(record, "parent_id", tdm_eve_flow_id(parent->flow_id));
        SCJbSetFormatted(record, rest);
    }
    free(members);
}

static void identify(ThreadVars *thread, const Packet *packet, Flow *flow, SCJsonBuilder *record,
                     void *unused)
{
    (void)thread, (void)unused;
    if (!packet && !flow)
        return;
    bool from_wire = packet && !PKT_IS_PSEUDOPKT(packet);
    union stored_id found = {.id = from_wire ? tdm_suricata_frame_logged_id() : 0};
    if (!found.id && flow)
        found.stored = FlowGetStorageById(flow, storage);
    if (found.id)
        replace_ids(record, flow, found.id);
    struct tdm_community_id id = from_wire || !flow ? of_packet(packet) : of_flow(flow);
    if (*id.text)
        SCJbSetString(record, "community_id", id.text);
}

bool tdm_suricata_identity_register(void)
{
    storage = tdm_suricata_flow_storage("tandem-id");
    return storage.id >= 0 && SCFlowRegisterUpdateCallback(note_flow, NULL) &&
           SCEveRegisterCallback(identify, NULL);
}
