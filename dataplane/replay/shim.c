#include "shim.h"

#include "base/bytes.h"

/* RFC 1701, RFC 2890 and, as version 1, PPTP's RFC 2637. */
bool tdm_shim_gre(struct tdm_cursor *cursor)
{
    enum { CHECKSUM = 0x8000, ROUTING = 0x4000, KEY = 0x2000, SEQUENCE = 0x1000, ACK = 0x80 };
    if (!tdm_cursor_has(cursor, 4))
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
        if (!tdm_cursor_has(cursor, len + 4))
            return false;
        routes = tdm_get16(cursor->at + len) || cursor->at[len + 3];
        len += 4u + cursor->at[len + 3];
    }
    bool erspan_1 = type == TDM_TYPE_ERSPAN && !(flags & SEQUENCE); /* which has no header */
    return tdm_cursor_pass(cursor, len, erspan_1 ? TDM_TYPE_ETHERNET : type);
}

/* RFC 7348, and its generic protocol extension. */
bool tdm_shim_vxlan(struct tdm_cursor *cursor)
{
    enum { HAS_VNI = 8, HAS_PROTOCOL = 4 };
    const uint8_t *header = cursor->at;
    if (!tdm_cursor_has(cursor, 8) || !(header[0] & HAS_VNI) || header[7])
        return false;
    bool generic = (header[0] & HAS_PROTOCOL) && header[3];
    return tdm_cursor_pass(cursor, 8,
                           generic ? tdm_nsh_payload_type(header[3]) : TDM_TYPE_ETHERNET);
}

/* RFC 8926. */
bool tdm_shim_geneve(struct tdm_cursor *cursor)
{
    const uint8_t *header = cursor->at;
    if (!tdm_cursor_has(cursor, 8) || header[0] >> 6 || (header[1] & 0x3f) || header[7])
        return false;
    return tdm_cursor_pass(cursor, 8 + (size_t)header[0] * 4, tdm_get16(header + 2));
}

/* RFC 4380. Either indicator may come before the datagram. */
bool tdm_shim_teredo(struct tdm_cursor *cursor)
{
    enum { ORIGIN = 0, AUTHENTICATION = 1 };
    size_t len = 0;
    if (tdm_cursor_has(cursor, 4) && tdm_get16(cursor->at) == AUTHENTICATION)
        len = 13u + cursor->at[2] + cursor->at[3];
    if (tdm_cursor_has(cursor, len + 2) && tdm_get16(cursor->at + len) == ORIGIN)
        len += 8;
    return tdm_cursor_pass(cursor, len, TDM_ETHER_IPV6);
}

/* The user plane of GTP, in versions 0 and 1. */
bool tdm_shim_gtp(struct tdm_cursor *cursor)
{
    enum { VERSION_0 = 1, VERSION_1 = 3, USER_DATA = 255, OPTIONAL = 7, EXTENDED = 4 };
    const uint8_t *header = cursor->at;
    if (!tdm_cursor_has(cursor, 12) || header[1] != USER_DATA)
        return false;
    if (header[0] >> 4 == VERSION_0)
        return tdm_cursor_pass_to_ip(cursor, 20);
    if (header[0] >> 4 != VERSION_1)
        return false;
    size_t len = header[0] & OPTIONAL ? 12 : 8;
    while ((header[0] & EXTENDED) && header[len - 1]) {
        size_t extension = tdm_cursor_has(cursor, len + 1) ? (size_t)header[len] * 4 : 0;
        len += extension;
        if (!extension || !tdm_cursor_has(cursor, len))
            return false;
    }
    return tdm_cursor_pass_to_ip(cursor, len);
}
