#include "chain/local.h"

enum { SOURCE_MAC = 6, GROUP_BIT = 1 };

static bool is_flagged(const struct tdm_buffer *buffer)
{
    const struct tdm_packet *packet = &buffer->packet;
    return buffer->side == TDM_INSIDE && packet->len >= TDM_FRAME_MIN &&
           (packet->data[SOURCE_MAC] & GROUP_BIT);
}

unsigned tdm_local_sort(struct tdm_chain *chain, struct tdm_buffer **buffers, unsigned count)
{
    bool local = is_flagged(buffers[0]);
    enum tdm_side side = buffers[0]->side;
    unsigned run = 0;
    for (; run < count && is_flagged(buffers[run]) == local; run++) {
        struct tdm_buffer *buffer = buffers[run];
        bool answers = local && tdm_tracker_is_local_answer(&chain->tracker, &buffer->packet);
        enum tdm_side own = answers ? TDM_OUTSIDE : buffer->side;
        if (run && own != side)
            break;
        side = own;
        if (!local)
            continue;
        buffer->packet.data[SOURCE_MAC] &= (uint8_t)~GROUP_BIT;
        buffer->local = true;
        buffer->side = (uint8_t)side;
        if (buffer->packet.flags & TDM_P_HEAD) /* its tails are known only once it is tracked */
            return run + 1;
    }
    return run;
}

bool tdm_local_keep_inside(const struct tdm_chain *chain, struct tdm_buffer *buffer)
{
    buffer->local |= chain->shares_uplink && buffer->side == TDM_INSIDE;
    return buffer->local;
}
