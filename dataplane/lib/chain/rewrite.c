#include "chain/rewrite.h"

#include "base/bytes.h"
#include "chain/event_log.h"
#include "chain/neighbours.h"
#include "chain/placement.h"
#include "match/blocklist.h"
#include "packet/checksum.h"

enum { PING_REPLY = 0, PING_REQUEST = 8, IP_SUM = 10 };

static bool read_ends(struct tdm_tuple *tuple, const struct tdm_packet *packet, bool reversed)
{
    if (!(packet->flags & TDM_P_TRANSPORT) || (packet->flags & TDM_P_ROUTED))
        return false;
    bool ping = packet->proto == IPPROTO_ICMP;
    if (ping && packet->dport != PING_REQUEST && packet->dport != PING_REPLY)
        return false;
    uint16_t id = tdm_get16(packet->data + packet->l4 + 4);
    *tuple = (struct tdm_tuple){.proto = packet->proto, .is_error = reversed};
    tuple->ends[reversed] =
        (struct tdm_endpoint){tdm_get32(tdm_packet_src(packet)), ping ? id : packet->sport};
    tuple->ends[!reversed] =
        (struct tdm_endpoint){tdm_get32(tdm_packet_dst(packet)), ping ? id : packet->dport};
    if (ping)
        tuple->ping_type = (packet->dport == PING_REQUEST) != reversed ? PING_REQUEST : PING_REPLY;
    return true;
}

bool tdm_tuple_read(struct tdm_tuple *tuple, const struct tdm_packet *packet)
{
    if (!tdm_packet_is_icmp_error(packet))
        return read_ends(tuple, packet, false);
    struct tdm_packet quote;
    if ((packet->flags & (TDM_P_HEAD | TDM_P_TRUNCATED | TDM_P_BAD_SUM | TDM_P_ROUTED)) ||
        !tdm_packet_parse_quote(packet, &quote))
        return false;
    tdm_checksum_verify(&quote); /* RFC 5508 asks for its IP checksum alone */
    return (quote.flags & TDM_P_L3_SUM_OK) && read_ends(tuple, &quote, true);
}

static void rewrite_transport(struct tdm_packet *packet, enum tdm_end end, uint32_t old_address,
                              struct tdm_endpoint to)
{
    uint8_t *header = packet->data + packet->l4;
    bool ping = packet->proto == IPPROTO_ICMP, udp = packet->proto == IPPROTO_UDP;
    uint8_t *port = header + (ping ? 4 : 2 * end);
    uint8_t *sum = header + (ping ? 2 : udp ? 6 : 16);
    bool quoted_whole = sum + 2 <= packet->data + packet->end;
    if (quoted_whole && (!udp || tdm_get16(sum))) {
        tdm_checksum_adjust(sum, tdm_get16(port), to.port);
        if (!ping)
            tdm_checksum_adjust(sum, old_address, to.address);
        if (!tdm_get16(sum) && packet->proto != IPPROTO_TCP)
            tdm_put16(sum, 0xffff); /* 0 means none in UDP, and cannot be the sum of zeros */
    }
    tdm_put16(port, to.port);
    if (!ping)
        *(end == TDM_SOURCE ? &packet->sport : &packet->dport) = to.port;
}

static void rewrite(struct tdm_packet *packet, enum tdm_end end, struct tdm_endpoint to, bool ports)
{
    uint8_t *address = end == TDM_SOURCE ? tdm_packet_src(packet) : tdm_packet_dst(packet);
    uint32_t old = tdm_get32(address);
    tdm_put32(address, to.address);
    tdm_checksum_adjust(packet->data + packet->l3 + IP_SUM, old, to.address);
    if (ports)
        rewrite_transport(packet, end, old, to);
}

void tdm_rewrite_end(struct tdm_buffer *buffer, enum tdm_end end, struct tdm_endpoint to)
{
    struct tdm_packet *packet = &buffer->packet, quote;
    bool error = tdm_packet_is_icmp_error(packet) && tdm_packet_parse_quote(packet, &quote);
    rewrite(packet, end, to, !error && (packet->flags & TDM_P_TRANSPORT));
    if (error) {
        rewrite(&quote, !end, to, true);
        tdm_checksum_fix(packet);
    }
}

static void rewrite_field(struct tdm_packet *packet, unsigned offset, uint16_t value)
{
    uint8_t *ip = packet->data + packet->l3;
    tdm_checksum_adjust(ip + IP_SUM, tdm_get16(ip + offset), value);
    tdm_put16(ip + offset, value);
}

void tdm_rewrite_id(struct tdm_packet *packet, uint16_t id)
{
    rewrite_field(packet, 4, id);
    packet->fragment_id = id;
}

void tdm_rewrite_hop(struct tdm_packet *packet)
{
    rewrite_field(packet, 8, (uint16_t)(tdm_get16(packet->data + packet->l3 + 8) - 0x100));
}

/* Makes room for a tag behind the MAC addresses, or with a negative `growth` closes it. */
static bool move_macs(struct tdm_buffer *buffer, int growth)
{
    struct tdm_packet *packet = &buffer->packet;
    struct rte_mbuf *mbuf = tdm_buffer_mbuf(buffer);
    if (growth < 0)
        rte_pktmbuf_adj(mbuf, TDM_TAG_LEN);
    else if (packet->len + TDM_TAG_LEN > TDM_FRAME_MAX || !rte_pktmbuf_prepend(mbuf, TDM_TAG_LEN))
        return false;
    memmove(packet->data - growth, packet->data, (size_t)2 * TDM_MAC_LEN);
    packet->data -= growth;
    packet->len += (uint32_t)growth;
    packet->end += (uint32_t)growth;
    packet->l3 = (uint16_t)(packet->l3 + growth);
    packet->l4 = (uint16_t)(packet->l4 + growth);
    if (packet->payload)
        packet->payload = (uint16_t)(packet->payload + growth);
    return true;
}

bool tdm_rewrite_vlan(struct tdm_buffer *buffer, uint16_t vlan)
{
    struct tdm_packet *packet = &buffer->packet;
    bool tagged = packet->l3 > TDM_FRAME_MIN;
    uint16_t priority = tagged ? tdm_get16(packet->data + 14) & 0xf000 : 0;
    if (tagged != (vlan != 0) && !move_macs(buffer, tagged ? -TDM_TAG_LEN : TDM_TAG_LEN))
        return false;
    if (vlan) {
        tdm_put16(packet->data + 12, TDM_ETHER_VLAN);
        tdm_put16(packet->data + 14, priority | vlan);
    }
    packet->vlan[0] = vlan;
    return true;
}

bool tdm_rewrite_is_blocked(const struct tdm_chain *chain, uint32_t address)
{
    uint8_t bytes[4];
    tdm_put32(bytes, address);
    return chain->blocklist && tdm_blocklist_holds(chain->blocklist, 4, bytes, chain->tracker.now);
}

bool tdm_rewrite_resolve(const struct tdm_chain *chain, uint8_t proto, uint16_t port,
                         struct tdm_prefix *host)
{
    for (unsigned i = 0; host->family == 4 && i < chain->step_count; i++) {
        const struct tdm_step *step = chain->steps[i];
        uint32_t behind;
        if (step->kind->stands_for &&
            step->kind->stands_for(step, proto, tdm_get32(host->address), port, &behind)) {
            tdm_put32(host->address, behind);
            return behind != 0;
        }
    }
    return true;
}

bool tdm_rewrite_find_host(const struct tdm_chain *chain, const struct tdm_flow *flow, bool server,
                           struct tdm_prefix *host)
{
    /* The first key has the client as it is, and the second the server. */
    bool swapped = false;
    const struct tdm_flow_key *key =
        server && flow->alias_link ? tdm_flow_table_alias_key(chain->tracker.flows, flow, &swapped)
                                   : tdm_flow_table_key(chain->tracker.flows, flow);
    unsigned end = flow->initiator ^ server ^ swapped;
    *host = (struct tdm_prefix){.family = key->flags & TDM_KEY_IPV6 ? 6 : 4};
    memcpy(host->address, key->address[end], sizeof host->address);
    return tdm_rewrite_resolve(chain, key->proto, key->port[end], host);
}

static bool is_taken(const struct tdm_chain *chain, const struct tdm_flow_key *key)
{
    return tdm_flow_table_find(chain->tracker.flows, key) ||
           tdm_placement_find(chain, key) != TDM_NO_SHARD;
}

enum tdm_drop tdm_rewrite_register(struct tdm_chain *chain, struct tdm_buffer *buffer)
{
    struct tdm_flow_table *table = chain->tracker.flows;
    struct tdm_flow_key key;
    bool swapped = tdm_flow_key_make(&key, &buffer->packet) != buffer->track.sender;
    if (!tdm_flow_table_alias(table, tdm_buffer_flow(buffer), &key, swapped, chain->tracker.now))
        return is_taken(chain, &key) ? TDM_DROP_ADDRESS_CLASH : TDM_DROP_FLOW_TABLE_FULL;
    if (chain->event_log)
        tdm_event_log_translation(chain->event_log, buffer);
    return TDM_DROP_NONE;
}
