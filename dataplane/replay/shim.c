#include "shim.h"

#include <stddef.h>

#include "base/bytes.h"
#include "packet/packet.h"

enum {
    TYPE_NONE = 0xffff,
    TYPE_LENGTH_MAX = 1500, /* up to here it is an 802.3 length, and LLC follows */
    TYPE_ERSPAN_3 = 0x22eb,
    TYPE_PPP = 0x880b,
    TYPE_MPLS_MULTICAST = 0x8848,
    TYPE_PPPOE = 0x8864,
    TYPE_ERSPAN = 0x88be,
    TYPE_BACKBONE = 0x88e7, /* 802.1ah */
    TYPE_FABRICPATH = 0x8903,
    TYPE_CISCO_METADATA = 0x8909,
    TYPE_VN_TAG = 0x8926,
    TYPE_E_TAG = 0x893f,
    TYPE_QINQ_9200 = 0x9200,
};

static bool has(const struct tdm_cursor *cursor, size_t len)
{
    return (size_t)(cursor->end - cursor->at) >= len;
}

static bool pass(struct tdm_cursor *cursor, size_t len, uint16_t type)
{
    if (!has(cursor, len))
        return false;
    cursor->at += len;
    cursor->type = type;
    return true;
}

/* For a header that ends with an EtherType. */
static bool pass_tag(struct tdm_cursor *cursor, size_t len)
{
    return len >= 2 && has(cursor, len) && pass(cursor, len, tdm_get16(cursor->at + len - 2));
}

/* For a header that leaves it to the IP version to say what follows. */
static bool pass_to_ip(struct tdm_cursor *cursor, size_t len)
{
    unsigned version = has(cursor, len + 1) ? cursor->at[len] >> 4 : 0;
    return (version == 4 || version == 6) &&
           pass(cursor, len, version == 4 ? TDM_ETHER_IPV4 : TDM_ETHER_IPV6);
}

/* NSH and VXLAN-GPE number their payloads alike. */
static uint16_t next_protocol(uint8_t number)
{
    static const uint16_t types[] = {TYPE_NONE,         TDM_ETHER_IPV4, TDM_ETHER_IPV6,
                                     TDM_TYPE_ETHERNET, TDM_ETHER_NSH,  TDM_TYPE_MPLS};
    return number < sizeof types / sizeof *types ? types[number] : TYPE_NONE;
}

/* RFC 1701, RFC 2890 and, as version 1, PPTP's RFC 2637. */
bool tdm_shim_gre(struct tdm_cursor *cursor)
{
    enum { CHECKSUM = 0x8000, ROUTING = 0x4000, KEY = 0x2000, SEQUENCE = 0x1000, ACK = 0x80 };
    if (!has(cursor, 4))
        return false;
    unsigned flags = tdm_get16(cursor->at), version = flags & 7;
    uint16_t type = tdm_get16(cursor->at + 2);
    if (version > 1)
        return false;
    size_t len = 4;
    len += flags & (CHECKSUM | ROUTING) ? 4 : 0;
    len += flags & KEY ? 4 : 0;
    len += flags & SEQUENCE ? 4 : 0;
    len += version == 1 && (flags & ACK) ? 4 : 0;
    for (bool routes = flags & ROUTING; routes;) {
        if (!has(cursor, len + 4))
            return false;
        routes = tdm_get16(cursor->at + len) || cursor->at[len + 3];
        len += 4u + cursor->at[len + 3];
    }
    bool erspan_1 = type == TYPE_ERSPAN && !(flags & SEQUENCE); /* which has no header */
    return pass(cursor, len, erspan_1 ? TDM_TYPE_ETHERNET : type);
}

/* RFC 7348, and its generic protocol extension. */
bool tdm_shim_vxlan(struct tdm_cursor *cursor)
{
    enum { HAS_VNI = 8, HAS_PROTOCOL = 4 };
    const uint8_t *header = cursor->at;
    if (!has(cursor, 8) || !(header[0] & HAS_VNI) || header[7])
        return false;
    bool generic = (header[0] & HAS_PROTOCOL) && header[3];
    return pass(cursor, 8, generic ? next_protocol(header[3]) : TDM_TYPE_ETHERNET);
}

/* RFC 8926. */
bool tdm_shim_geneve(struct tdm_cursor *cursor)
{
    const uint8_t *header = cursor->at;
    if (!has(cursor, 8) || header[0] >> 6 || (header[1] & 0x3f) || header[7])
        return false;
    return pass(cursor, 8 + (size_t)header[0] * 4, tdm_get16(header + 2));
}

/* RFC 4380. Either indicator may come before the datagram. */
bool tdm_shim_teredo(struct tdm_cursor *cursor)
{
    enum { ORIGIN = 0, AUTHENTICATION = 1 };
    size_t len = 0;
    if (has(cursor, 4) && tdm_get16(cursor->at) == AUTHENTICATION)
        len = 13u + cursor->at[2] + cursor->at[3];
    if (has(cursor, len + 2) && tdm_get16(cursor->at + len) == ORIGIN)
        len += 8;
    return pass(cursor, len, TDM_ETHER_IPV6);
}

/* The user plane of GTP, in versions 0 and 1. */
bool tdm_shim_gtp(struct tdm_cursor *cursor)
{
    enum { VERSION_0 = 1, VERSION_1 = 3, USER_DATA = 255, OPTIONAL = 7, EXTENDED = 4 };
    const uint8_t *header = cursor->at;
    if (!has(cursor, 12) || header[1] != USER_DATA)
        return false;
    if (header[0] >> 4 == VERSION_0)
        return pass_to_ip(cursor, 20);
    if (header[0] >> 4 != VERSION_1)
        return false;
    size_t len = header[0] & OPTIONAL ? 12 : 8;
    while ((header[0] & EXTENDED) && header[len - 1]) {
        size_t extension = has(cursor, len + 1) ? (size_t)header[len] * 4 : 0;
        len += extension;
        if (!extension || !has(cursor, len))
            return false;
    }
    return pass_to_ip(cursor, len);
}

static bool is_usual_frame(const uint8_t *frame)
{
    uint16_t type = tdm_get16(frame + 12);
    return type == TDM_ETHER_IPV4 || type == TDM_ETHER_IPV6 || type == TDM_ETHER_VLAN;
}

/* Nothing names what is under the last label: IP, or Ethernet with or without a control word. */
static bool pass_mpls(struct tdm_cursor *cursor)
{
    for (bool bottom = false; !bottom; cursor->at += 4) {
        if (!has(cursor, 4))
            return false;
        bottom = cursor->at[2] & 1;
    }
    cursor->guessed = true;
    if (pass_to_ip(cursor, 0))
        return true;
    if (!has(cursor, 4 + TDM_FRAME_MIN))
        return false;
    bool control_word =
        cursor->at[0] >> 4 == 0 && (is_usual_frame(cursor->at + 4) || !is_usual_frame(cursor->at));
    return pass(cursor, control_word ? 4 : 0, TDM_TYPE_ETHERNET);
}

/* The address and control bytes may be left out, and so may the protocol's leading zero. */
static bool pass_ppp(struct tdm_cursor *cursor)
{
    enum { IPV4 = 0x21, IPV6 = 0x57, MPLS = 0x281, MPLS_MULTICAST = 0x283 };
    size_t len = has(cursor, 1) && cursor->at[0] == 0xff ? 2 : 0;
    if (!has(cursor, len + 2))
        return false;
    bool one_byte = cursor->at[len] & 1;
    unsigned protocol = one_byte ? cursor->at[len] : tdm_get16(cursor->at + len);
    len += one_byte ? 1 : 2;
    if (protocol == IPV4 || protocol == IPV6)
        return pass(cursor, len, protocol == IPV4 ? TDM_ETHER_IPV4 : TDM_ETHER_IPV6);
    return (protocol == MPLS || protocol == MPLS_MULTICAST) && pass(cursor, len, TDM_TYPE_MPLS);
}

/* RFC 8300. */
static bool pass_nsh(struct tdm_cursor *cursor)
{
    if (!has(cursor, 8) || cursor->at[0] >> 6)
        return false;
    size_t len = (size_t)(cursor->at[1] & 0x3f) * 4;
    return len >= 8 && pass(cursor, len, next_protocol(cursor->at[3]));
}

bool tdm_shim_link(struct tdm_cursor *cursor)
{
    const uint8_t *header = cursor->at;
    switch (cursor->type) {
    case TDM_ETHER_VLAN:
    case TDM_ETHER_QINQ:
    case TDM_ETHER_QINQ_OLD:
    case TYPE_QINQ_9200:
        return pass_tag(cursor, 4);
    case TYPE_VN_TAG:
        return pass_tag(cursor, 6);
    case TYPE_E_TAG:
        return pass_tag(cursor, 8);
    case TYPE_CISCO_METADATA:
        return has(cursor, 2) && pass_tag(cursor, (size_t)header[1] * 8);
    case TDM_TYPE_ETHERNET:
        return pass_tag(cursor, TDM_FRAME_MIN);
    case TYPE_FABRICPATH:
        return pass(cursor, 2, TDM_TYPE_ETHERNET);
    case TYPE_BACKBONE:
        return pass(cursor, 4, TDM_TYPE_ETHERNET);
    case TYPE_ERSPAN:
        return has(cursor, 8) && header[0] >> 4 == 1 && pass(cursor, 8, TDM_TYPE_ETHERNET);
    case TYPE_ERSPAN_3: /* its last bit announces a subheader */
        return has(cursor, 12) && header[0] >> 4 == 2 &&
               pass(cursor, header[11] & 1 ? 20 : 12, TDM_TYPE_ETHERNET);
    case TDM_TYPE_MPLS:
    case TYPE_MPLS_MULTICAST:
        return pass_mpls(cursor);
    case TYPE_PPPOE:
        return pass(cursor, 6, TYPE_PPP);
    case TYPE_PPP:
        return pass_ppp(cursor);
    case TDM_ETHER_NSH:
        return pass_nsh(cursor);
    default: /* SNAP */
        return cursor->type <= TYPE_LENGTH_MAX && has(cursor, 8) && tdm_get16(header) == 0xaaaa &&
               pass_tag(cursor, 8);
    }
}
