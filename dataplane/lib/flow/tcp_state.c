#include "flow/tcp_state.h"

#include "base/bytes.h"

enum {
    BOTH_ENDS = 3,
    CLOSE_SLACK = 1 << 16, /* how far a FIN or reset may be from the expected sequence number */
    JUMP_MAX = 1 << 26,    /* how far data may move that number at once */
};

static bool within(uint32_t a, uint32_t b, uint32_t slack)
{
    return a - b + slack <= 2 * slack;
}

static uint8_t take_syn(struct tdm_flow *flow, uint32_t seq, unsigned sender)
{
    struct tdm_flow_tcp *tcp = &flow->tcp;
    bool same =
        tcp->handshake != TDM_HANDSHAKE_UNSEEN && tcp->opener == sender && tcp->syn_seq == seq;
    /* A late copy must not restart a live connection. A blocked one has nothing to lose. */
    if (same && !(tcp->blocked && tcp->handshake == TDM_HANDSHAKE_DONE))
        return 0;
    tcp->syn_seq = seq;
    tcp->opener = sender & 1;
    tcp->handshake = TDM_HANDSHAKE_ASKED;
    return TDM_T_NEW_SYN;
}

/* Takes a segment's word for how far a connection has come while it went past the front end. */
static void catch_up(struct tdm_flow *flow, const uint8_t *header, unsigned sender)
{
    struct tdm_flow_tcp *tcp = &flow->tcp;
    tcp->next_seq[sender] = tcp->acknowledged[sender] = tdm_get32(header + 4);
    if (header[13] & TDM_TCP_RST)
        return;
    tcp->reset &= (uint8_t) ~(1u << sender);
    if ((header[13] & TDM_TCP_ACK) && (tcp->unsure >> !sender & 1))
        tcp->next_seq[!sender] = tcp->acknowledged[!sender] = tdm_get32(header + 8);
    if (!flow->offload)
        tcp->unsure &= (uint8_t) ~(1u << sender);
}

uint8_t tdm_tcp_handshake_update(struct tdm_flow *flow, const struct tdm_packet *segment,
                                 unsigned sender)
{
    struct tdm_flow_tcp *tcp = &flow->tcp;
    const uint8_t *header = segment->data + segment->l4;
    uint8_t flags = tdm_packet_tcp_flags(segment) & (TDM_TCP_SYN | TDM_TCP_ACK | TDM_TCP_RST);
    if (flags == TDM_TCP_SYN)
        return take_syn(flow, tdm_get32(header + 4), sender);
    if (tcp->handshake == TDM_HANDSHAKE_ANSWERED && flow->state != TDM_FLOW_OPENING)
        tcp->handshake = TDM_HANDSHAKE_DONE;
    /* With Fast Open, it acknowledges the SYN's data too. */
    if (flags != (TDM_TCP_SYN | TDM_TCP_ACK) || sender == tcp->opener ||
        tdm_get32(header + 8) - tcp->syn_seq - 1 > TDM_FRAME_MAX)
        return 0;
    if (tcp->handshake != TDM_HANDSHAKE_ASKED)
        return tcp->handshake == TDM_HANDSHAKE_ANSWERED ? TDM_T_OPENS : 0;
    tcp->handshake = TDM_HANDSHAKE_ANSWERED;
    return TDM_T_OPENS | (flow->state == TDM_FLOW_OPENING ? 0 : TDM_T_REOPENS);
}

enum tdm_flow_state tdm_tcp_state_update(struct tdm_flow *flow, const struct tdm_packet *segment,
                                         unsigned sender, uint8_t handshake)
{
    struct tdm_flow_tcp *tcp = &flow->tcp;
    const uint8_t *header = segment->data + segment->l4;
    uint8_t flags = tdm_packet_tcp_flags(segment);
    uint8_t bit = (uint8_t)(1u << sender);
    uint32_t seq = tdm_get32(header + 4);
    uint32_t next = seq + segment->end - segment->payload + !!(flags & (TDM_TCP_SYN | TDM_TCP_FIN));

    uint32_t ack = tdm_get32(header + 8);
    if (handshake & TDM_T_OPENS) {
        tcp->next_seq[sender] = next;
        tcp->acknowledged[sender] = seq + 1;
        tcp->next_seq[!sender] = tcp->acknowledged[!sender] = ack;
        tcp->fin = tcp->reset = tcp->unsure = 0;
        return TDM_FLOW_OPENING;
    }
    if ((flags & TDM_TCP_SYN) && flow->state != TDM_FLOW_OPENING && (flow->heard & bit))
        return flow->state;
    if (tcp->unsure & bit)
        catch_up(flow, header, sender);

    /* Until the handshake is over, a new SYN may bring a new sequence number. */
    bool fresh = !(flow->heard & bit) || ((flags & TDM_TCP_SYN) && flow->state == TDM_FLOW_OPENING);
    bool expected = fresh || within(seq, tcp->next_seq[sender], CLOSE_SLACK);
    if (fresh || (!(flags & TDM_TCP_RST) && next - tcp->next_seq[sender] < JUMP_MAX))
        tcp->next_seq[sender] = next;

    if (flags & TDM_TCP_ACK) {
        bool known = flow->state != TDM_FLOW_OPENING && !fresh;
        if (!known || ack - tcp->acknowledged[!sender] < JUMP_MAX)
            tcp->acknowledged[!sender] = ack;
    }

    if (expected && !tcp->blocked) {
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
