/* TCP connections that the inspect step has blocked or cut, and new ones on the same ports.
 *
 * The step holds such a block itself, so the engine is free to forget the old connection and judge
 * a new SYN. The block is lifted only by that SYN's answer: see flow/tcp_state.h. */
#include "chain/copying.h"
#include "chain/reset.h"
#include "steps/inspect/inspect.h"

static uint8_t bit_of(const struct inspect *inspect)
{
    return (uint8_t)(1u << inspect->step.slot);
}

void tdm_inspect_block(struct inspect *inspect, const struct tdm_buffer *buffer,
                       struct flow_state *state, enum tdm_cause cause)
{
    struct tdm_flow *flow = buffer->track.flow.flow;
    bool first = !has_block(state);
    set_block(state);
    state->resumed = false;
    if (first && inspect->step.chain->copying)
        tdm_copying_note_flow(inspect->step.chain->copying, flow);
    if (!tdm_packet_is_tcp(&buffer->packet))
        return;
    flow->tcp.blocked |= bit_of(inspect);
    if (tdm_flow_is_opener(&buffer->packet) && buffer->generation == state->generation)
        state->block = BLOCK_ACTIVE; /* the new one is blocked too */
    if (!first)
        return;
    inspect->counted.flows_blocked++;
    state->action = TDM_BLOCK;
    state->cause = cause & 15;
    state->block = BLOCK_ACTIVE;
    if (is_accepted(state)) /* or a flood could push others out */
        tdm_inspect_checkpoint(inspect, flow, state, false);
}

static void start_afresh(struct inspect *inspect, struct tdm_flow *flow, struct flow_state *state)
{
    state->block = is_reopening(state) ? BLOCK_LIFTED : BLOCK_NONE;
    state->acceptance = ACCEPTANCE_NONE;
    state->resumed = false;
    if (state->checkpointed)
        tdm_inspect_checkpoint(inspect, flow, state, true);
    state->checkpointed = false;
    state->reversed = flow->tcp.opener != flow->initiator;
    state->action = TDM_PASS;
    state->cause = TDM_CAUSE_OTHER;
    state->hellos = 0;
    state->generation++;
    flow->tcp.blocked &= (uint8_t)~bit_of(inspect);
}

void tdm_inspect_follow_ports(struct inspect *inspect, const struct tdm_buffer *buffer,
                              struct flow_state *state)
{
    struct tdm_flow *flow = buffer->track.flow.flow;
    if (has_block(state) && tdm_packet_is_tcp(&buffer->packet)) /* also a recovered one */
        flow->tcp.blocked |= bit_of(inspect);
    if (has_block(state) && (buffer->track.flags & TDM_T_NEW_SYN)) {
        state->block = BLOCK_REOPENING;
        state->generation++;
    }
    if (has_block(state) ? is_reopening(state) && (buffer->track.flags & TDM_T_OPENS)
                         : buffer->track.flags & TDM_T_REOPENS)
        start_afresh(inspect, flow, state);
}

bool tdm_inspect_reopens(const struct tdm_buffer *buffer, const struct flow_state *state)
{
    const struct tdm_packet *packet = &buffer->packet;
    if (!is_reopening(state) || !tdm_packet_is_tcp(packet) || (buffer->track.flags & TDM_T_STRAY))
        return false;
    bool from_opener = buffer->track.sender == buffer->track.flow.flow->tcp.opener;
    if (tdm_flow_is_opener(packet))
        return from_opener;
    /* RFC 5961: a host that still has the old connection answers the SYN with an ACK. The opener
     * resets that, and its next SYN succeeds. */
    uint8_t flags = tdm_packet_tcp_flags(packet);
    return is_flow_cacheable(buffer) && !has_payload(packet) &&
           ((flags & TDM_TCP_RST) || (!from_opener && flags == TDM_TCP_ACK));
}

bool tdm_inspect_cause_resets(enum tdm_cause cause)
{
    return cause != TDM_CAUSE_OTHER && cause != TDM_CAUSE_RULE && cause != TDM_CAUSE_RATE_FILTER &&
           cause != TDM_CAUSE_FLOW_BLOCKED;
}

void tdm_inspect_reset(struct inspect *inspect, const struct tdm_buffer *buffer,
                       struct flow_state *state, enum tdm_cause cause)
{
    /* A handshake is sent again by itself, and may well succeed then. */
    uint8_t flags =
        tdm_packet_tcp_flags(&buffer->packet) & (TDM_TCP_SYN | TDM_TCP_ACK | TDM_TCP_RST);
    if (flags != TDM_TCP_ACK || !is_flow_cacheable(buffer))
        return;
    /* Or a scan with stray segments would get answers from behind a firewall. */
    if (!is_accepted(state) && tdm_chain_denies_beyond(&inspect->step, buffer))
        return;
    struct rte_mbuf *mbuf = tdm_reset_create(inspect->step.chain, buffer, TDM_REJECT_SENDER);
    if (mbuf)
        tdm_chain_inject(&inspect->step, mbuf, !buffer->side, buffer);
    if (tdm_inspect_cause_resets(state->cause))
        return;
    /* The receiver may only be waiting, and would never draw a reset of its own. */
    state->cause = cause & 15;
    inspect->counted.flows_reset++;
    if ((mbuf = tdm_reset_create(inspect->step.chain, buffer, TDM_REJECT_RECEIVER)))
        tdm_chain_substitute(&inspect->step, mbuf, buffer);
}
