#include "chain/reset.h"

#include "chain/capturing.h"

static struct rte_mbuf *mbuf_of(const struct tdm_chain *chain, const uint8_t *frame, uint32_t len)
{
    struct rte_mbuf *mbuf = len ? rte_pktmbuf_alloc(chain->host.pool) : NULL;
    if (mbuf)
        memcpy(rte_pktmbuf_append(mbuf, (uint16_t)len), frame, len);
    return mbuf;
}

struct rte_mbuf *tdm_reset_create(const struct tdm_chain *chain, const struct tdm_buffer *buffer,
                                  enum tdm_reject_target target)
{
    uint8_t frame[TDM_REJECT_MAX];
    return mbuf_of(chain, frame, tdm_reject_build(&buffer->packet, target, frame));
}

bool tdm_step_answer_sender(struct tdm_step *step, const struct tdm_buffer *buffer,
                            const uint8_t *frame, uint32_t len)
{
    struct rte_mbuf *mbuf = mbuf_of(step->chain, frame, len);
    if (!mbuf)
        return false;
    struct tdm_buffer *answer = tdm_buffer_start(mbuf, buffer->side, buffer->time_ns, buffer->tag);
    answer->flags = TDM_B_MADE;
    answer->slot = (uint8_t)step->slot;
    answer->local = buffer->local;
    answer->track.flow = buffer->track.flow;
    answer->track.sender = !buffer->track.sender;
    answer->track.flags = tdm_packet_is_icmp_error(&answer->packet) ? TDM_T_RELATED : 0;
    step->chain->packets_made++;
    tdm_chain_turn_round(step->chain, answer);
    if (step->chain->capturing)
        tdm_capturing_add_made(step->chain->capturing, answer, buffer);
    return true;
}

void tdm_step_reset_sender(struct tdm_step *step, const struct tdm_buffer *buffer)
{
    if (!tdm_packet_is_tcp(&buffer->packet) || (buffer->packet.flags & TDM_P_BAD_SUM))
        return;
    uint8_t frame[TDM_REJECT_MAX];
    uint32_t len = tdm_reject_build(&buffer->packet, TDM_REJECT_SENDER, frame);
    tdm_step_answer_sender(step, buffer, frame, len);
}
