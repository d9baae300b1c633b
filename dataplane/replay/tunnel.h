/* Finds the IP datagrams that a frame carries inside one another, through the encapsulations that
 * Suricata or Snort decodes. docs/reference/commands.md lists them.
 *
 * A UDP port or an MPLS label only suggests what follows it. A datagram behind either is believed
 * if its length agrees with its carrier's, or if its IPv4 header has a right checksum. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "packet/packet.h"

enum { TDM_NESTING_MAX = 16, TDM_TUNNEL_PORTS_MAX = 64 };

enum tdm_udp_tunnel { TDM_VXLAN, TDM_GENEVE, TDM_TEREDO, TDM_GTP, TDM_UDP_TUNNELS };

/* Those that are tried besides each protocol's registered ports. All zeros is none. */
struct tdm_tunnel_ports {
    unsigned count;
    struct tdm_tunnel_port {
        enum tdm_udp_tunnel tunnel;
        uint16_t port; /* zero for any */
    } list[TDM_TUNNEL_PORTS_MAX];
};

/* Reads {"vxlan": [PORT, ...], "geneve": ..., "teredo": ..., "gtp": ...}, or NULL. */
bool tdm_tunnel_ports_load(struct tdm_tunnel_ports *ports, const json_t *config,
                           struct tdm_error *error);

struct tdm_nest {
    unsigned count;
    bool too_deep; /* there are more datagrams than these */
    struct tdm_nested {
        struct tdm_packet packet; /* its `data` points into the frame */
        uint8_t *summed_gre;      /* its GRE header, if that has a checksum; runs to its `end` */
    } datagrams[TDM_NESTING_MAX]; /* outermost first */
};

/* Whether this frame alone has all that the datagram's transport checksum covers. */
bool tdm_datagram_is_checkable(const struct tdm_packet *packet);

/* If `frame` is IP, it is the first datagram. The search ends at one that is not checkable, since a
 * change inside that could spoil a checksum which cannot be computed again. */
void tdm_tunnel_find(struct tdm_nest *nest, const struct tdm_packet *frame,
                     const struct tdm_tunnel_ports *ports);
