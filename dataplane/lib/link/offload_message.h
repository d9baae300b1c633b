/* What the front end and the switch's offloader tell each other, behind the chain header.
 * docs/internals/header.md gives the format, and docs/reference/offload.md the purpose. */
#pragma once

#include "link/header.h"

enum {
    TDM_OFFLOAD_FLOWS_MAX = 4096,
    /* A route carries one direction of a flow. Its number's lowest bit is the side that the frames
     * come from. */
    TDM_ROUTES_MAX = 2 * TDM_OFFLOAD_FLOWS_MAX,
    TDM_ORDER_LEN = 116,
    TDM_TALLY_LEN = 24,
    /* Routes end when the front end has been silent for so long. */
    TDM_OFFLOAD_LEASE_MS = 1000,
};

/* How far into the chain a packet comes. */
enum tdm_path { TDM_PATH_ENGINE, TDM_PATH_FRONT, TDM_PATH_SWITCH, TDM_PATH_KERNEL, TDM_PATHS };

struct tdm_traffic {
    uint64_t packets, bytes;
};

enum { TDM_TAGGED = 0x1000 };

/* All that a route looks at or changes in a frame. It is as on the wire, and has no padding. */
struct tdm_route_headers {
    uint8_t macs[2][6];       /* the destination, then the source */
    uint8_t tag[2];           /* 0, or TDM_TAGGED and a VLAN ID */
    uint8_t addresses[2][16]; /* the source first; IPv4 in the first four bytes */
    uint8_t ports[2][2];
    uint8_t family, proto;
    uint8_t ttl; /* in an order, 0 unless it changes */
    uint8_t zero;
};

enum tdm_order_action { TDM_ORDER_ADD = 1, TDM_ORDER_REMOVE, TDM_ORDER_REMOVE_ALL };

/* Any order may be repeated. */
struct tdm_order {
    uint16_t route;
    uint8_t action;
    bool urgent;     /* frames are on the route that must not be */
    uint32_t serial; /* tells apart the uses of a route's number */
    struct tdm_route_headers arriving, leaving;
};

enum tdm_tally_state { TDM_TALLY_RUNNING = 1, TDM_TALLY_ENDED, TDM_TALLY_REFUSED };

struct tdm_tally {
    uint16_t route;
    uint8_t state, path;
    uint32_t serial;
    struct tdm_traffic traffic; /* since the route was added */
};

/* False unless the packet is plain TCP or UDP with one 802.1Q tag at most. */
bool tdm_route_headers_read(struct tdm_route_headers *headers, const struct tdm_packet *packet);

void tdm_order_write(uint8_t out[TDM_ORDER_LEN], const struct tdm_order *order);
/* False if it makes no sense. Only IPv4 can be given other addresses, ports or another TTL. */
bool tdm_order_read(struct tdm_order *order, const uint8_t in[TDM_ORDER_LEN]);

void tdm_tally_write(uint8_t out[TDM_TALLY_LEN], const struct tdm_tally *tally);
bool tdm_tally_read(struct tdm_tally *tally, const uint8_t in[TDM_TALLY_LEN]);
