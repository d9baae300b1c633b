#include "chain/local.h"

enum { DESTINATION_MAC = 0, SOURCE_MAC = 6, GROUP_BIT = 1 };

static bool is_flagged(const struct tdm_packet *packet, enum tdm_side side)
{
    return side == TDM_INSIDE && packet->len >= TDM_FRAME_MIN &&
           (packet->data[SOURCE_MAC] & GROUP_BIT);
}

bool tdm_local_is_certain(const struct tdm_chain *chain, const struct tdm_packet *packet,
                          enum tdm_side side)
{
    return chain->shares_uplink && is_flagged(packet, side) &&
           !(packet->data[DESTINATION_MAC] & GROUP_BIT);
}

unsigned tdm_local_sort(struct tdm_chain *chain, struct tdm_buffer **buffers, unsigned count)
{
    for (unsigned run = 0; run < count; run++) {
        struct tdm_buffer *buffer = buffers[run];
        struct tdm_packet *packet = &buffer->packet;
        bool flagged = is_flagged(packet, buffer->side);
        bool local = flagged && (!(packet->data[DESTINATION_MAC] & GROUP_BIT) ||
                                 tdm_tracker_has_local_flow(&chain->tracker, packet));
        bool answers = local && tdm_tracker_is_local_answer(&chain->tracker, packet);
        uint8_t side = answers ? TDM_OUTSIDE : buffer->side;
        if (run && (local != buffers[0]->local || side != buffers[0]->side))
            return run;
        if (!flagged)
            continue;
        packet->data[DESTINATION_MAC] &= (uint8_t)~GROUP_BIT;
        packet->data[SOURCE_MAC] &= (uint8_t)~GROUP_BIT;
        buffer->local = local;
        buffer->side = side;
        if (packet->flags & TDM_P_HEAD) /* its tails are known only once it is tracked */
            return run + 1;
    }
    return count;
}

bool tdm_local_keep_inside(const struct tdm_chain *chain, struct tdm_buffer *buffer)
{
    buffer->local |= chain->shares_uplink && buffer->side == TDM_INSIDE;
    return buffer->local;
}
