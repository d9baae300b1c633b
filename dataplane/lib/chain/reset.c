#include "chain/reset.h"

struct rte_mbuf *tdm_reset_create(const struct tdm_chain *chain, const struct tdm_buffer *buffer,
                                  enum tdm_reject_target target)
{
    uint8_t frame[TDM_REJECT_MAX];
    uint32_t len = tdm_reject_build(&buffer->packet, target, frame);
    struct rte_mbuf *mbuf = len ? rte_pktmbuf_alloc(chain->host.pool) : NULL;
    if (mbuf)
        memcpy(rte_pktmbuf_append(mbuf, (uint16_t)len), frame, len);
    return mbuf;
}

void tdm_step_reset_sender(struct tdm_step *step, const struct tdm_buffer *buffer)
{
    if (!tdm_packet_is_tcp(&buffer->packet) || (buffer->packet.flags & TDM_P_BAD_SUM))
        return;
    struct rte_mbuf *mbuf = tdm_reset_create(step->chain, buffer, TDM_REJECT_SENDER);
    if (!mbuf)
        return;
    struct tdm_buffer *reset = tdm_buffer_start(mbuf, buffer->side, buffer->time_ns, buffer->tag);
    reset->flags = TDM_B_MADE;
    reset->slot = (uint8_t)step->slot;
    reset->track.flow = buffer->track.flow;
    reset->track.sender = !buffer->track.sender;
    step->chain->packets_made++;
    tdm_chain_turn_round(step->chain, reset);
}
