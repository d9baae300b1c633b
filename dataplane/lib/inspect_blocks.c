/* TCP connections that the inspect step has blocked or cut, and new ones on the same ports.
 *
 * The step holds such a block itself, so the engine is free to forget the old connection and judge
 * a new SYN. The block is lifted only by that SYN's answer: see tandem/tcp_state.h. */
#include "inspect.h"
#include "tandem/reset.h"

static uint8_t bit_of(const struct inspect *inspect)
{
    return (uint8_t)(1u << inspect->step.slot);
}

void tdm_inspect_bar(struct inspect *inspect, const struct tdm_job *job, struct flow_state *state,
                     enum tdm_cause cause)
{
    struct tdm_flow *flow = job->track.flow.flow;
    bool first = !state->barred;
    state->barred = true;
    state->resumed = false;
    if (!tdm_packet_is_tcp(&job->packet))
        return;
    flow->tcp.blocked |= bit_of(inspect);
    if (state->reopening && tdm_flow_is_opener(&job->packet))
        state->reopening = job->generation != state->generation; /* the new one is blocked too */
    if (!first)
        return;
    inspect->counted.flows_blocked++;
    state->action = TDM_BLOCK;
    state->cause = cause & 15;
    state->reopening = false;
    if (state->accepted) /* or a flood could push others out */
        tdm_inspect_note(inspect, flow, state, false);
}

static void start_afresh(struct inspect *inspect, struct tdm_flow *flow, struct flow_state *state)
{
    state->barred = state->accepted = state->resumed = state->recalled = false;
    if (state->noted)
        tdm_inspect_note(inspect, flow, state, true);
    state->noted = false;
    state->reversed = flow->tcp.opener != flow->initiator;
    state->action = TDM_PASS;
    state->cause = TDM_CAUSE_OTHER;
    state->greetings = 0;
    state->generation++;
    flow->tcp.blocked &= (uint8_t)~bit_of(inspect);
}

void tdm_inspect_follow_ports(struct inspect *inspect, const struct tdm_job *job,
                              struct flow_state *state)
{
    struct tdm_flow *flow = job->track.flow.flow;
    if (state->barred && tdm_packet_is_tcp(&job->packet)) /* also one that the ledger recalls */
        flow->tcp.blocked |= bit_of(inspect);
    if (state->barred && (job->track.flags & TDM_T_NEW_SYN)) {
        state->reopening = true;
        state->generation++;
    }
    if (state->barred ? state->reopening && (job->track.flags & TDM_T_OPENS)
                      : job->track.flags & TDM_T_REOPENS)
        start_afresh(inspect, flow, state);
}

bool tdm_inspect_reopens(const struct tdm_job *job, const struct flow_state *state)
{
    const struct tdm_packet *packet = &job->packet;
    if (!state->reopening || !tdm_packet_is_tcp(packet) || (job->track.flags & TDM_T_STRAY))
        return false;
    bool from_opener = job->track.sender == job->track.flow.flow->tcp.opener;
    if (tdm_flow_is_opener(packet))
        return from_opener;
    /* RFC 5961: a host that still has the old connection answers the SYN with an ACK. The opener
     * resets that, and its next SYN succeeds. */
    uint8_t flags = tdm_packet_tcp_flags(packet);
    return speaks_for_flow(job) && !has_payload(packet) &&
           ((flags & TDM_TCP_RST) || (!from_opener && flags == TDM_TCP_ACK));
}

bool tdm_inspect_cuts(enum tdm_cause cause)
{
    return cause != TDM_CAUSE_OTHER && cause != TDM_CAUSE_RULE && cause != TDM_CAUSE_RATE_FILTER &&
           cause != TDM_CAUSE_FLOW_BLOCKED;
}

void tdm_inspect_reset(struct inspect *inspect, const struct tdm_job *job, struct flow_state *state,
                       enum tdm_cause cause)
{
    /* A handshake is sent again by itself, and may well succeed then. */
    uint8_t flags = tdm_packet_tcp_flags(&job->packet) & (TDM_TCP_SYN | TDM_TCP_ACK | TDM_TCP_RST);
    if (flags != TDM_TCP_ACK || !speaks_for_flow(job))
        return;
    /* Or a scan with stray segments would get answers from behind a firewall. */
    if (!state->accepted && tdm_chain_denies_beyond(&inspect->step, job))
        return;
    struct rte_mbuf *mbuf = tdm_reset_create(inspect->step.chain, job, TDM_REJECT_SENDER);
    if (mbuf)
        tdm_chain_inject(&inspect->step, mbuf, !job->side, job);
    if (tdm_inspect_cuts(state->cause))
        return;
    /* The receiver may only be waiting, and would never draw a reset of its own. */
    state->cause = cause & 15;
    inspect->counted.flows_reset++;
    if ((mbuf = tdm_reset_create(inspect->step.chain, job, TDM_REJECT_RECEIVER)))
        tdm_chain_substitute(&inspect->step, mbuf, job);
}
