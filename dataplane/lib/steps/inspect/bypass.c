#include "steps/inspect/bypass.h"

#include "packet/hello.h"

/* For end 0, and shifted by one for end 1. */
enum { SPOKE = 1, GREETED = 4, BOTH_GREETED = GREETED | GREETED << 1 };
_Static_assert(TDM_BYPASS_ENCRYPTED == (SPOKE | SPOKE << 1 | BOTH_GREETED), "both ends greeted");

bool tdm_bypass_is_due(const struct tdm_bypass *policy, const struct tdm_buffer *buffer,
                       uint16_t *hellos)
{
    const struct tdm_flow *flow = buffer->track.flow.flow;
    unsigned sender = buffer->track.sender;
    if (buffer->packet.end > buffer->packet.payload && !(*hellos & SPOKE << sender)) {
        bool greets = tdm_packet_is_hello(&buffer->packet, sender == flow->initiator);
        *hellos |= (uint16_t)((SPOKE | (greets ? GREETED : 0)) << sender);
    }
    /* One end alone must not be able to buy its way past the engine. On a local flow, one VM can
     * speak for both, and then go on by the uplink. */
    if (flow->heard != 3 || flow->local)
        return false;
    bool encrypted = (*hellos & BOTH_GREETED) == BOTH_GREETED;
    return (policy->any_kb && buffer->track.kb >= policy->any_kb) ||
           (policy->encrypted_kb && encrypted && buffer->track.kb >= policy->encrypted_kb);
}
