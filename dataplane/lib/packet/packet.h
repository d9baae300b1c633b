/* The one parse of a frame: Ethernet, up to three VLAN tags, any wrappers such as PPPoE and MPLS,
 * IPv4 or IPv6 with its extension headers, then TCP, UDP or ICMP. Anything else is left alone, with
 * no flag set for it.
 *
 * Nothing here allocates, keeps state or reads outside the frame. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    TDM_FRAME_MIN = 14,
    TDM_FRAME_MAX = 9216,
    TDM_VLANS_MAX = 3,
    TDM_EXTENSIONS_MAX = 8,
    TDM_LONG_PAYLOAD = 256, /* to verify a shorter one's checksum costs less than to avoid that */
    TDM_BURST = 32,         /* the most packets that are handled in one call */
};

enum {
    TDM_ETHER_IPV4 = 0x0800,
    TDM_ETHER_ARP = 0x0806,
    TDM_ETHER_VLAN = 0x8100,
    TDM_ETHER_IPV6 = 0x86dd,
    TDM_ETHER_PPPOE_DISCOVERY = 0x8863,
    TDM_ETHER_PPPOE = 0x8864,
    TDM_ETHER_QINQ = 0x88a8,
    TDM_ETHER_NSH = 0x894f,
    TDM_ETHER_QINQ_OLD = 0x9100,
};

enum { TDM_TCP_FIN = 1, TDM_TCP_SYN = 2, TDM_TCP_RST = 4, TDM_TCP_PSH = 8, TDM_TCP_ACK = 16 };

enum tdm_side { TDM_INSIDE, TDM_OUTSIDE, TDM_SIDE_UNKNOWN };

enum tdm_packet_flag {
    TDM_P_IP = 1 << 0,        /* family, l3, end and the addresses are valid */
    TDM_P_TRANSPORT = 1 << 1, /* a whole TCP, UDP or ICMP header: l4, payload, ports are valid */
    /* A whole TCP or UDP packet right behind a fixed IP header, with lengths that agree. */
    TDM_P_PLAIN = 1 << 2,
    TDM_P_HEAD = 1 << 3,      /* the first fragment of a datagram */
    TDM_P_TAIL = 1 << 4,      /* any other fragment */
    TDM_P_TRUNCATED = 1 << 5, /* the frame ends before the datagram does */
    TDM_P_MALFORMED = 1 << 6, /* may be IP, but its headers cannot be followed to the ports */
    TDM_P_ROUTED = 1 << 7,    /* a source route hides the destination that checksums cover */
    /* Set by tdm_checksum_verify(). A checksum that cannot be verified sets none of them. */
    TDM_P_L3_SUM_OK = 1 << 8,
    TDM_P_L4_SUM_OK = 1 << 9,
    TDM_P_BAD_SUM = 1 << 10,
    /* More than VLAN tags stands before l3: see packet/wrapper.h. Such a packet is plain only in
     * ordinary PPPoE, since an engine may not decode any other wrapper. */
    TDM_P_WRAPPED = 1 << 11,
    TDM_P_SUM_PUT_OFF = 1 << 12, /* its TCP or UDP checksum has not been verified yet */
};

struct tdm_packet {
    uint8_t *data;
    uint32_t len;
    uint32_t end;             /* offset past the datagram's last byte in this frame */
    uint32_t fragment_id;     /* heads and tails */
    uint16_t fragment_offset; /* tails: where the data starts; heads: where the headers end */
    uint16_t flags;
    uint16_t l3, l4, payload;     /* offsets from data */
    uint16_t ether_type;          /* behind the VLAN tags: of a wrapped packet, its wrapper's */
    uint16_t vlan[TDM_VLANS_MAX]; /* those outside any wrapper */
    uint16_t pppoe;        /* the offset of a PPPoE header that holds the datagram itself, or 0 */
    uint16_t sport, dport; /* host order; for ICMP, the code and the type */
    uint8_t family;        /* 4 or 6 */
    uint8_t proto;
};

void tdm_packet_parse(struct tdm_packet *packet, uint8_t *frame, uint32_t len);

/* A frame that sets a PPPoE session up or keeps it alive, and carries no user's data. */
bool tdm_packet_is_pppoe_control(const struct tdm_packet *packet);

/* After the datagram has been given another length. `frame` starts with the packet's headers. */
void tdm_packet_set_wrapper_len(const struct tdm_packet *packet, uint8_t *frame,
                                uint32_t frame_len);

bool tdm_packet_is_icmp_error(const struct tdm_packet *packet);

/* Parses the datagram that an ICMP error quotes. False unless the quote reaches its ports and the
 * error is addressed to its sender. */
bool tdm_packet_parse_quote(const struct tdm_packet *error, struct tdm_packet *quote);

/* IP that the hosts of this link send and receive as such. */
static inline bool tdm_packet_is_bare_ip(const struct tdm_packet *packet)
{
    return (packet->flags & (TDM_P_IP | TDM_P_WRAPPED)) == TDM_P_IP;
}

static inline unsigned tdm_packet_address_len(const struct tdm_packet *packet)
{
    return packet->family == 4 ? 4 : 16;
}

static inline uint8_t *tdm_packet_src(const struct tdm_packet *packet)
{
    return packet->data + packet->l3 + (packet->family == 4 ? 12 : 8);
}

static inline uint8_t *tdm_packet_dst(const struct tdm_packet *packet)
{
    return tdm_packet_src(packet) + tdm_packet_address_len(packet);
}

static inline bool tdm_packet_is_icmp(const struct tdm_packet *packet)
{
    return (packet->flags & TDM_P_TRANSPORT) && packet->proto != IPPROTO_TCP &&
           packet->proto != IPPROTO_UDP;
}

static inline bool tdm_packet_is_tcp(const struct tdm_packet *packet)
{
    return (packet->flags & TDM_P_TRANSPORT) && packet->proto == IPPROTO_TCP;
}

/* Zero for anything but TCP. Not for quotes, which may end before the flags. */
static inline uint8_t tdm_packet_tcp_flags(const struct tdm_packet *packet)
{
    return tdm_packet_is_tcp(packet) ? packet->data[packet->l4 + 13] : 0;
}

/* A TCP segment with ACK that neither opens nor closes its connection. */
static inline bool tdm_packet_is_mid_connection(const struct tdm_packet *packet)
{
    uint8_t telling = TDM_TCP_SYN | TDM_TCP_FIN | TDM_TCP_RST | TDM_TCP_ACK;
    return (tdm_packet_tcp_flags(packet) & telling) == TDM_TCP_ACK;
}
