#include "packet/wrapper.h"

#include "base/bytes.h"
#include "packet/checksum.h"

enum {
    TYPE_NONE = 0xffff,
    TYPE_LENGTH_MAX = 1500, /* up to here it is an 802.3 length, and LLC follows */
    TYPE_ERSPAN_3 = 0x22eb,
    TYPE_PPP = 0x880b,
    TYPE_MPLS_MULTICAST = 0x8848,
    TYPE_BACKBONE = 0x88e7, /* 802.1ah */
    TYPE_FABRICPATH = 0x8903,
    TYPE_CISCO_METADATA = 0x8909,
    TYPE_VN_TAG = 0x8926,
    TYPE_E_TAG = 0x893f,
    TYPE_QINQ_9200 = 0x9200,
};

enum { IPV4_LEN = 20, IPV6_LEN = 40 };

bool tdm_cursor_pass(struct tdm_cursor *cursor, size_t len, uint16_t type)
{
    if (!tdm_cursor_has(cursor, len))
        return false;
    cursor->at += len;
    cursor->type = type;
    return true;
}

/* For a header that ends with an EtherType. */
static bool pass_tag(struct tdm_cursor *cursor, size_t len)
{
    return len >= 2 && tdm_cursor_has(cursor, len) &&
           tdm_cursor_pass(cursor, len, tdm_get16(cursor->at + len - 2));
}

bool tdm_cursor_pass_to_ip(struct tdm_cursor *cursor, size_t len)
{
    unsigned version = tdm_cursor_has(cursor, len + 1) ? cursor->at[len] >> 4 : 0;
    return (version == 4 || version == 6) &&
           tdm_cursor_pass(cursor, len, version == 4 ? TDM_ETHER_IPV4 : TDM_ETHER_IPV6);
}

uint16_t tdm_nsh_payload_type(uint8_t number)
{
    static const uint16_t types[] = {TYPE_NONE,         TDM_ETHER_IPV4, TDM_ETHER_IPV6,
                                     TDM_TYPE_ETHERNET, TDM_ETHER_NSH,  TDM_TYPE_MPLS};
    return number < sizeof types / sizeof *types ? types[number] : TYPE_NONE;
}

static bool is_usual_frame(const uint8_t *frame)
{
    uint16_t type = tdm_get16(frame + 12);
    return type == TDM_ETHER_IPV4 || type == TDM_ETHER_IPV6 || type == TDM_ETHER_VLAN ||
           type == TDM_ETHER_QINQ || type == TDM_ETHER_ARP;
}

bool tdm_wrapper_is_credible(const struct tdm_cursor *cursor)
{
    const uint8_t *ip = cursor->at;
    if (!tdm_cursor_has(cursor, IPV4_LEN))
        return false;
    if (cursor->type == TDM_ETHER_IPV6)
        return ip[0] >> 4 == 6 && tdm_cursor_has(cursor, IPV6_LEN + (size_t)tdm_get16(ip + 4));
    uint32_t header_len = (ip[0] & 15u) * 4, total_len = tdm_get16(ip + 2);
    return ip[0] >> 4 == 4 && header_len >= IPV4_LEN && total_len >= header_len &&
           tdm_cursor_has(cursor, total_len) && tdm_checksum_is_right(ip, header_len);
}

/* Global, local or multicast. */
static bool is_assigned(const uint8_t *ipv6_address)
{
    return ipv6_address[0] >> 5 == 1 || ipv6_address[0] >= 0xfc;
}

/* A frame whose MAC address begins with 4 or 6 starts like IP. IPv6 has no checksum to tell. */
static bool is_rather_a_frame(const struct tdm_cursor *ip)
{
    if (!tdm_cursor_has(ip, TDM_FRAME_MIN) || !is_usual_frame(ip->at))
        return false;
    return !tdm_wrapper_is_credible(ip) ||
           (ip->type == TDM_ETHER_IPV6 && !(is_assigned(ip->at + 8) && is_assigned(ip->at + 24)));
}

/* Nothing names what is under the last label: IP, or Ethernet with or without a control word. */
static bool pass_mpls(struct tdm_cursor *cursor)
{
    for (bool bottom = false; !bottom; cursor->at += 4) {
        if (!tdm_cursor_has(cursor, 4))
            return false;
        bottom = cursor->at[2] & 1;
    }
    cursor->guessed = true;
    if (tdm_cursor_pass_to_ip(cursor, 0) && !is_rather_a_frame(cursor))
        return true;
    if (!tdm_cursor_has(cursor, 4 + TDM_FRAME_MIN))
        return false;
    bool control_word =
        cursor->at[0] >> 4 == 0 && (is_usual_frame(cursor->at + 4) || !is_usual_frame(cursor->at));
    return tdm_cursor_pass(cursor, control_word ? 4 : 0, TDM_TYPE_ETHERNET);
}

/* The address and control bytes may be left out, and so may the protocol's leading zero. */
static bool pass_ppp(struct tdm_cursor *cursor)
{
    enum { IPV4 = 0x21, IPV6 = 0x57, MPLS = 0x281, MPLS_MULTICAST = 0x283 };
    size_t len = tdm_cursor_has(cursor, 1) && cursor->at[0] == 0xff ? 2 : 0;
    if (!tdm_cursor_has(cursor, len + 2))
        return false;
    bool one_byte = cursor->at[len] & 1;
    unsigned protocol = one_byte ? cursor->at[len] : tdm_get16(cursor->at + len);
    len += one_byte ? 1 : 2;
    if (protocol == IPV4 || protocol == IPV6)
        return tdm_cursor_pass(cursor, len, protocol == IPV4 ? TDM_ETHER_IPV4 : TDM_ETHER_IPV6);
    return (protocol == MPLS || protocol == MPLS_MULTICAST) &&
           tdm_cursor_pass(cursor, len, TDM_TYPE_MPLS);
}

/* RFC 8300. */
static bool pass_nsh(struct tdm_cursor *cursor)
{
    if (!tdm_cursor_has(cursor, 8) || cursor->at[0] >> 6)
        return false;
    size_t len = (size_t)(cursor->at[1] & 0x3f) * 4;
    return len >= 8 && tdm_cursor_pass(cursor, len, tdm_nsh_payload_type(cursor->at[3]));
}

static bool pass_link_header(struct tdm_cursor *cursor)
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
        return tdm_cursor_has(cursor, 2) && pass_tag(cursor, (size_t)header[1] * 8);
    case TDM_TYPE_ETHERNET:
        return pass_tag(cursor, TDM_FRAME_MIN);
    case TYPE_FABRICPATH:
        return tdm_cursor_pass(cursor, 2, TDM_TYPE_ETHERNET);
    case TYPE_BACKBONE:
        return tdm_cursor_pass(cursor, 4, TDM_TYPE_ETHERNET);
    case TDM_TYPE_ERSPAN:
        return tdm_cursor_has(cursor, 8) && header[0] >> 4 == 1 &&
               tdm_cursor_pass(cursor, 8, TDM_TYPE_ETHERNET);
    case TYPE_ERSPAN_3: /* its last bit announces a subheader */
        return tdm_cursor_has(cursor, 12) && header[0] >> 4 == 2 &&
               tdm_cursor_pass(cursor, header[11] & 1 ? 20 : 12, TDM_TYPE_ETHERNET);
    case TDM_TYPE_MPLS:
    case TYPE_MPLS_MULTICAST:
        return pass_mpls(cursor);
    case TDM_ETHER_PPPOE:
        return tdm_cursor_pass(cursor, TDM_PPPOE_LEN, TYPE_PPP);
    case TYPE_PPP:
        return pass_ppp(cursor);
    case TDM_ETHER_NSH:
        return pass_nsh(cursor);
    default: /* SNAP */
        return cursor->type <= TYPE_LENGTH_MAX && tdm_cursor_has(cursor, 8) &&
               tdm_get16(header) == 0xaaaa && pass_tag(cursor, 8);
    }
}

/* Every link header has some length, so the loop ends. */
bool tdm_wrapper_find_ip(struct tdm_cursor *cursor)
{
    while (cursor->type != TDM_ETHER_IPV4 && cursor->type != TDM_ETHER_IPV6) {
        if (!pass_link_header(cursor))
            return false;
    }
    return true;
}
