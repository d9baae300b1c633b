#include "steps/firewall/rejects.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "chain/reset.h"
#include "packet/checksum.h"

static bool has_sender(const struct tdm_packet *packet)
{
    static const uint8_t unspecified[16];
    return memcmp(tdm_packet_src(packet), unspecified, tdm_packet_address_len(packet)) != 0;
}

/* What a host says of a closed port. Clients take only this for "connection refused". */
static void say_port_unreachable(uint8_t *frame, uint32_t len)
{
    struct tdm_packet error;
    tdm_packet_parse(&error, frame, len);
    frame[error.l4 + 1] = error.family == 4 ? ICMP_PORT_UNREACH : ICMP6_DST_UNREACH_NOPORT;
    tdm_checksum_fix(&error);
}

/* Counts one more answer to this packet's sender, unless that is one too many. */
static bool within_limits(const struct tdm_step *step, const struct tdm_packet *packet)
{
    struct tdm_reject_limits *limits = step->shared;
    uint32_t now = step->chain->tracker.now;
    uint64_t hash = XXH3_64bits(tdm_packet_src(packet), tdm_packet_address_len(packet));
    struct tdm_allowance *to_host = &limits->to_hosts[hash % TDM_REJECT_HOSTS];
    if (!tdm_allowance_has_any(&limits->all, now, TDM_REJECTS_A_SECOND))
        return false;
    if (step->chain->real) /* a rehearsal takes nothing */
        return tdm_allowance_has_any(to_host, now, TDM_REJECTS_A_SECOND_TO_A_HOST);
    return tdm_allowance_take(to_host, now, TDM_REJECTS_A_SECOND_TO_A_HOST) &&
           tdm_allowance_take(&limits->all, now, TDM_REJECTS_A_SECOND);
}

bool tdm_rejects_answer(struct tdm_rejects *rejects, struct tdm_step *step,
                        const struct tdm_buffer *buffer, bool keep_flow)
{
    const struct tdm_packet *packet = &buffer->packet;
    if ((packet->flags & TDM_P_BAD_SUM) || (buffer->track.flags & TDM_T_STRAY) ||
        !has_sender(packet))
        return false;
    uint8_t frame[TDM_REJECT_MAX];
    uint32_t len = tdm_reject_build(packet, TDM_REJECT_SENDER, frame);
    if (!len)
        return false;
    if (rejects->flow_count == TDM_REJECTS_UNDER_WAY || !within_limits(step, packet)) {
        rejects->limited++;
        return false;
    }
    if (packet->proto == IPPROTO_UDP)
        say_port_unreachable(frame, len);
    if (!tdm_step_answer_sender(step, buffer, frame, len))
        return false;
    rejects->sent++;
    if (keep_flow)
        rejects->flows[rejects->flow_count++] = buffer->track.flow;
    return true;
}
