#include "tandem/tcp_state.h"

#include "tandem/bytes.h"

enum {
    BOTH_ENDS = 3,
    CLOSE_SLACK = 1 << 16, /* how far a FIN or reset may be from the expected sequence number */
    JUMP_MAX = 1 << 26,    /* how far data may move that number at once */
};

static bool within(uint32_t a, uint32_t b, uint32_t slack)
{
    return a - b + slack <= 2 * slack;
}

enum tdm_flow_state tdm_tcp_state_update(struct tdm_flow *flow, const struct tdm_packet *segment,
                                         unsigned sender)
{
    struct tdm_flow_tcp *tcp = &flow->tcp;
    const uint8_t *header = segment->data + segment->l4;
    uint8_t flags = tdm_packet_tcp_flags(segment);
    uint8_t bit = (uint8_t)(1u << sender);
    uint32_t seq = tdm_get32(header + 4);
    uint32_t next = seq + segment->end - segment->payload + !!(flags & (TDM_TCP_SYN | TDM_TCP_FIN));

    /* Until the handshake is over, a new SYN may bring a new sequence number. */
    bool fresh = !(flow->heard & bit) || ((flags & TDM_TCP_SYN) && flow->state == TDM_FLOW_OPENING);
    bool expected = fresh || within(seq, tcp->next_seq[sender], CLOSE_SLACK);
    if (fresh || (!(flags & TDM_TCP_RST) && next - tcp->next_seq[sender] < JUMP_MAX))
        tcp->next_seq[sender] = next;

    uint32_t ack = tdm_get32(header + 8);
    if (flags & TDM_TCP_ACK) {
        bool known = flow->state != TDM_FLOW_OPENING;
        if (!known || ack - tcp->acknowledged[!sender] < JUMP_MAX)
            tcp->acknowledged[!sender] = ack;
    }

    if (expected) {
        if (flags & TDM_TCP_RST)
            tcp->reset |= bit;
        else if (segment->end > segment->payload)
            tcp->reset &= (uint8_t)~bit; /* an end that still sends data did not reset */
        if (flags & TDM_TCP_FIN)
            tcp->fin |= bit;
    }

    if (tcp->reset || tcp->fin == BOTH_ENDS)
        return TDM_FLOW_CLOSED;
    if (flow->state == TDM_FLOW_ESTABLISHED)
        return TDM_FLOW_ESTABLISHED;
    /* Only an end that has really heard its peer can acknowledge the peer's sequence number, so
     * a flood from forged addresses never gets past "opening". */
    bool acknowledges = (flags & (TDM_TCP_SYN | TDM_TCP_ACK)) == TDM_TCP_ACK &&
                        (flow->heard & ~bit) && within(ack, tcp->next_seq[!sender], CLOSE_SLACK);
    return acknowledges ? TDM_FLOW_ESTABLISHED : TDM_FLOW_OPENING;
}
