#include "link.h"

#include "base/bytes.h"
#include "packet/packet.h"

enum {
    LINK_NULL = 0,
    LINK_ETHERNET = 1,
    LINK_RAW_LINUX = 12,
    LINK_RAW_OPENBSD = 14,
    LINK_RAW = 101,
    LINK_LOOP = 108,
    LINK_COOKED = 113,
    LINK_IPV4 = 228,
    LINK_IPV6 = 229,
    LINK_COOKED_2 = 276,
};

enum { FROM_IP_VERSION = -1 };

static void replace_header(struct tdm_record *record, uint32_t header_len, int type_at)
{
    static const uint8_t addresses[12] = {2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1};
    if (record->len <= header_len) {
        record->len = 0;
        return;
    }
    uint16_t ether_type = record->data[header_len] >> 4 == 6 ? TDM_ETHER_IPV6 : TDM_ETHER_IPV4;
    if (type_at != FROM_IP_VERSION)
        ether_type = tdm_get16(record->data + type_at);
    record->data = record->data + header_len - TDM_FRAME_MIN;
    record->len = record->len - header_len + TDM_FRAME_MIN;
    memcpy(record->data, addresses, sizeof addresses);
    tdm_put16(record->data + sizeof addresses, ether_type);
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
        replace_header(record, 0, FROM_IP_VERSION);
        return true;
    default:
        return false;
    }
}
