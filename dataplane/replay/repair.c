#include "repair.h"

#include "base/bytes.h"
#include "packet/checksum.h"

enum { GRE_CHECKSUM_AT = 4 };

static bool has_bad_sum(struct tdm_packet packet)
{
    tdm_checksum_verify(&packet);
    return packet.flags & TDM_P_BAD_SUM;
}

static uint32_t gre_len(const struct tdm_nested *datagram)
{
    return (uint32_t)(datagram->packet.data + datagram->packet.end - datagram->summed_gre);
}

static bool has_bad_gre_sum(const struct tdm_nested *datagram)
{
    return datagram->summed_gre && !tdm_checksum_is_right(datagram->summed_gre, gre_len(datagram));
}

/* From the inside out, because a carrier's checksum covers those that it carries. */
static void repair_nest(struct tdm_nest *nest)
{
    for (unsigned i = nest->count; i-- > 0;) {
        struct tdm_nested *datagram = &nest->datagrams[i];
        if (has_bad_gre_sum(datagram)) {
            tdm_put16(datagram->summed_gre + GRE_CHECKSUM_AT, 0);
            tdm_checksum_finish(datagram->summed_gre, gre_len(datagram), GRE_CHECKSUM_AT);
        }
        if (has_bad_sum(datagram->packet))
            tdm_checksum_fix(&datagram->packet);
    }
}

struct tdm_findings tdm_repair_frame(const struct tdm_packet *frame,
                                     const struct tdm_tunnel_ports *ports, bool repair)
{
    struct tdm_nest nest;
    tdm_tunnel_find(&nest, frame, ports);
    struct tdm_findings found = {.uncheckable = nest.too_deep};
    for (unsigned i = 0; i < nest.count; i++) {
        const struct tdm_nested *datagram = &nest.datagrams[i];
        bool inner = i > 0 || !tdm_packet_is_bare_ip(frame);
        bool bad = has_bad_sum(datagram->packet);
        found.bad |= bad && !inner;
        found.tunnelled |= inner || datagram->summed_gre;
        found.bad_in_tunnel |= (bad && inner) || has_bad_gre_sum(datagram);
        found.uncheckable |= !tdm_datagram_is_checkable(&datagram->packet);
    }
    if (repair && (found.bad || found.bad_in_tunnel))
        repair_nest(&nest);
    return found;
}
