/* SPDX-License-Identifier: GPL-2.0-only */
/* Decoding, less what the front end has already done. */
#include "adapter.h"

/* Does what Suricata's link and IP decoders would for a packet that the front end found plain. The
 * transport decoders still run, since they parse options, find tunnels and raise events. */
static void decode_plain(ThreadVars *thread, DecodeThreadVars *counters, Packet *packet,
                         const struct tdm_header *header)
{
    uint8_t *frame = GET_PKT_DATA(packet);
    uint16_t len;
    PacketSetEthernet(packet, frame);
    packet->nb_decoded_layers = 2;
    StatsIncr(thread, counters->counter_eth);
    if (header->l4 - header->l3 == IPV4_HEADER_LEN) {
        StatsIncr(thread, counters->counter_ipv4);
        const IPV4Hdr *ip = PacketSetIPV4(packet, frame + header->l3);
        SET_IPV4_SRC_ADDR(ip, &packet->src);
        SET_IPV4_DST_ADDR(ip, &packet->dst);
        packet->proto = IPV4_GET_RAW_IPPROTO(ip);
        len = IPV4_GET_RAW_IPLEN(ip) - IPV4_HEADER_LEN;
    } else {
        StatsIncr(thread, counters->counter_ipv6);
        const IPV6Hdr *ip = PacketSetIPV6(packet, frame + header->l3);
        SET_IPV6_SRC_ADDR(ip, &packet->src);
        SET_IPV6_DST_ADDR(ip, &packet->dst);
        packet->proto = IPV6_GET_RAW_NH(ip);
        IPV6_SET_L4PROTO(packet, packet->proto);
        len = IPV6_GET_RAW_PLEN(ip);
    }
    (packet->proto == IPPROTO_TCP ? DecodeTCP : DecodeUDP)(thread, counters, packet,
                                                           frame + header->l4, len);
}

void tdm_suricata_decode(ThreadVars *thread, DecodeThreadVars *counters, Packet *packet,
                         const struct tdm_header *header)
{
    bool plain = header->flags & TDM_H_PLAIN;
    DecodeUpdatePacketCounters(thread, counters, packet);
    if (plain && header->l3 == ETHERNET_HEADER_LEN)
        decode_plain(thread, counters, packet, header);
    else
        DecodeEthernet(thread, counters, packet, GET_PKT_DATA(packet), GET_PKT_LEN(packet));
    PacketDecodeFinalize(thread, counters, packet);

    /* For IPv4, TCP and UDP, zero is how Suricata notes a checksum that it has found right. */
    if (plain && (header->flags & TDM_H_L3_SUM_OK)) {
        packet->l3.csum_set = true;
        packet->l3.csum = 0;
    }
    if (plain && (header->flags & TDM_H_L4_SUM_OK)) {
        packet->l4.csum_set = true;
        packet->l4.csum = 0;
    }
}
