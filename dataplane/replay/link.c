#include "link.h"

#include "base/bytes.h"
#include "packet/wrapper.h"

enum {
    LINK_NULL = 0,
    LINK_ETHERNET = 1,
    LINK_PPP = 9,
    LINK_RAW_LINUX = 12,
    LINK_RAW_OPENBSD = 14,
    LINK_PPP_SERIAL = 50,
    LINK_PPPOE = 51,
    LINK_RAW = 101,
    LINK_CISCO_HDLC = 104,
    LINK_LOOP = 108,
    LINK_COOKED = 113,
    LINK_PPP_WITH_DIRECTION = 204,
    LINK_CISCO_HDLC_WITH_DIRECTION = 205,
    LINK_IPV4 = 228,
    LINK_IPV6 = 229,
    LINK_COOKED_2 = 276,
    LINK_GRE_DEVICE = 778, /* Linux's number for the device, which gives raw IP */
};

enum {
    PPP_IPV4 = 0x21,
    PPP_VJ_UNCOMPRESSED = 0x2f,
    PPP_IPV6 = 0x57,
    PPP_MPLS = 0x281,
    PPP_MPLS_MULTICAST = 0x283,
};

enum { FROM_IP_VERSION = -1 };

/* Takes off a header. If nothing is behind it, the record becomes empty. */
static bool pull(struct tdm_record *record, uint32_t len)
{
    if (record->len <= len) {
        record->len = 0;
        return false;
    }
    record->data += len;
    record->len -= len;
    return true;
}

static uint8_t *push(struct tdm_record *record, uint32_t len)
{
    record->data -= len;
    record->len += len;
    return record->data;
}

static void push_ethernet(struct tdm_record *record, uint16_t ether_type)
{
    static const uint8_t addresses[12] = {2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1};
    uint8_t *header = push(record, TDM_FRAME_MIN);
    memcpy(header, addresses, sizeof addresses);
    tdm_put16(header + sizeof addresses, ether_type);
}

static void replace_header(struct tdm_record *record, uint32_t header_len, int type_at)
{
    const uint8_t *header = record->data;
    if (!pull(record, header_len))
        return;
    uint16_t by_version = record->data[0] >> 4 == 6 ? TDM_ETHER_IPV6 : TDM_ETHER_IPV4;
    push_ethernet(record, type_at == FROM_IP_VERSION ? by_version : tdm_get16(header + type_at));
}

static void push_pppoe(struct tdm_record *record, uint16_t protocol)
{
    enum { VERSION_1_DATA = 0x1100, SESSION = 1 };
    tdm_put16(push(record, 2), protocol);
    uint16_t len = (uint16_t)(record->len + record->missing);
    uint8_t *header = push(record, TDM_PPPOE_LEN);
    tdm_put16(header, VERSION_1_DATA);
    tdm_put16(header + 2, SESSION);
    tdm_put16(header + 4, len);
    push_ethernet(record, TDM_ETHER_PPPOE);
}

/* RFC 1661 and 1662. The address and control bytes may be left out, and so may the protocol's
 * leading zero. */
static void replace_ppp(struct tdm_record *record)
{
    enum { ALL_STATIONS = 0xff, IPV4_PROTOCOL_AT = 9 };
    if (!pull(record, record->len && record->data[0] == ALL_STATIONS ? 2 : 0))
        return;
    const uint8_t *field = record->data;
    bool one_byte = field[0] & 1;
    if (!pull(record, one_byte ? 1 : 2))
        return;
    uint16_t protocol = one_byte ? field[0] : tdm_get16(field);
    if (protocol == PPP_VJ_UNCOMPRESSED && record->len > IPV4_PROTOCOL_AT) {
        record->data[IPV4_PROTOCOL_AT] = IPPROTO_TCP; /* RFC 1144 keeps a slot's number there */
        protocol = PPP_IPV4;
    }
    if (protocol == PPP_IPV4 || protocol == PPP_IPV6)
        push_ethernet(record, protocol == PPP_IPV4 ? TDM_ETHER_IPV4 : TDM_ETHER_IPV6);
    else if (protocol == PPP_MPLS || protocol == PPP_MPLS_MULTICAST)
        push_ethernet(record, TDM_TYPE_MPLS + (protocol == PPP_MPLS_MULTICAST));
    else
        push_pppoe(record, protocol);
}

/* An address, a control byte and an EtherType. */
static void replace_cisco_hdlc(struct tdm_record *record)
{
    if (record->len > 4 && tdm_get16(record->data + 2) == TDM_TYPE_ETHERNET)
        pull(record, 4);
    else
        replace_header(record, 4, 2);
}

/* A serial line's capture may hold either, and Cisco's two addresses tell them apart. */
static void replace_serial(struct tdm_record *record)
{
    enum { CISCO_UNICAST = 0x0f, CISCO_MULTICAST = 0x8f };
    if (record->len && (record->data[0] == CISCO_UNICAST || record->data[0] == CISCO_MULTICAST))
        replace_cisco_hdlc(record);
    else
        replace_ppp(record);
}

/* RFC 2516. Only a session's data has the code 0. */
static void wrap_pppoe(struct tdm_record *record)
{
    if (record->len < TDM_PPPOE_LEN)
        record->len = 0;
    else
        push_ethernet(record, record->data[1] ? TDM_ETHER_PPPOE_DISCOVERY : TDM_ETHER_PPPOE);
}

bool tdm_link_to_ethernet(struct tdm_record *record, uint16_t link_type)
{
    switch (link_type) {
    case LINK_ETHERNET:
        return true;
    case LINK_COOKED:
        replace_header(record, 16, 14);
        return true;
    case LINK_COOKED_2:
        replace_header(record, 20, 0);
        return true;
    case LINK_NULL:
    case LINK_LOOP:
        replace_header(record, 4, FROM_IP_VERSION);
        return true;
    case LINK_RAW:
    case LINK_RAW_LINUX:
    case LINK_RAW_OPENBSD:
    case LINK_IPV4:
    case LINK_IPV6:
    case LINK_GRE_DEVICE:
        replace_header(record, 0, FROM_IP_VERSION);
        return true;
    case LINK_PPP:
        replace_ppp(record);
        return true;
    case LINK_CISCO_HDLC:
        replace_cisco_hdlc(record);
        return true;
    case LINK_PPP_SERIAL:
        replace_serial(record);
        return true;
    case LINK_PPP_WITH_DIRECTION:
    case LINK_CISCO_HDLC_WITH_DIRECTION:
        pull(record, 1);
        replace_serial(record);
        return true;
    case LINK_PPPOE:
        wrap_pppoe(record);
        return true;
    default:
        return false;
    }
}
