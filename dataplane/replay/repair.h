/* Checks and repairs all the checksums of a captured frame, inside tunnels too. */
#pragma once

#include "tunnel.h"

struct tdm_findings {
    bool bad;           /* in the outermost datagram, as a front end would find it */
    bool tunnelled;     /* there are checksums that a front end does not look at */
    bool bad_in_tunnel; /* one of those is wrong */
    bool uncheckable;   /* a fragment, cut short, source-routed or nested too deeply */
};

/* Says how the frame was. With `repair`, it then rewrites the checksums that are wrong, and those
 * that cover them. A UDP checksum of zero stays zero, and no other byte changes. */
struct tdm_findings tdm_repair_frame(const struct tdm_packet *frame,
                                     const struct tdm_tunnel_ports *ports, bool repair);
