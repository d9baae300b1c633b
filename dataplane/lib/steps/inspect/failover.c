/* Which worker has a flow, and how a connection goes on when an engine has missed a part of it:
 * through a restart, a move to another worker, an edit, or a time of failing open. */
#include "base/bytes.h"
#include "chain/reset.h"
#include "packet/checksum.h"
#include "steps/inspect/inspect.h"

/* Lamping and Veach's jump hash: a new worker takes its share from each, and nothing else moves. */
static unsigned spread(uint64_t hash, unsigned workers)
{
    uint64_t worker = 0;
    for (uint64_t next = 0; next < workers; next = ((worker + 1) << 31) / ((hash >> 33) + 1)) {
        worker = next;
        hash = hash * UINT64_C(2862933555777941757) + 1;
    }
    return (unsigned)worker;
}

static unsigned spread_over(uint64_t hash, uint64_t workers)
{
    for (unsigned skip = spread(~hash, (unsigned)__builtin_popcountll(workers)); skip; skip--)
        workers &= workers - 1;
    return (unsigned)__builtin_ctzll(workers);
}

unsigned tdm_inspect_choose(struct inspect *inspect, const struct tdm_buffer *buffer,
                            struct flow_state *state)
{
    struct tdm_flow_table *table = inspect->step.chain->tracker.flows;
    if (state && !is_announced(state) && !is_accepted(state) && !has_block(state) &&
        tdm_inspect_recover(inspect, buffer, state))
        return state->worker;
    unsigned worker = 0;
    if (inspect->worker_count > 1) {
        uint64_t hash = state && inspect->by_flow
                            ? tdm_flow_key_hash(tdm_flow_table_key(table, buffer->track.flow.flow))
                            : tdm_tracker_pair_hash(&buffer->packet);
        worker = spread(hash, inspect->worker_count);
        if (!inspect->channels[worker]->up && inspect->healthy)
            worker = spread_over(hash, inspect->healthy);
    }
    if (state) {
        inspect->counted.flows_moved += is_announced(state);
        state->worker = worker & (WORKERS_MAX - 1);
        state->request = REQUEST_NONE;
        state->checkpointed = false;
        state->epoch = 0;
    }
    return worker;
}

void tdm_inspect_check_health(struct inspect *inspect, uint64_t now_ns)
{
    /* When the switch stalls, all fall silent at once, and none is healthy to take over. */
    inspect->healthy = 0;
    for (unsigned i = 0; i < inspect->worker_count; i++) {
        const struct tdm_channel *channel = inspect->channels[i];
        if (channel->up && now_ns - channel->heard_ns < inspect->failover_ns / 2)
            inspect->healthy |= UINT64_C(1) << i;
    }
    for (unsigned i = 0; i < inspect->worker_count && !inspect->step.chain->host.lossless; i++) {
        bool hurry =
            (inspect->healthy & ~(UINT64_C(1) << i)) || (inspect->in_path && inspect->fail_open);
        inspect->channels[i]->timeout_ns =
            hurry ? inspect->failover_ns : RTE_MAX(inspect->timeout_ns, inspect->failover_ns);
    }
}

static bool may_resume(const struct inspect *inspect, const struct tdm_flow *flow,
                       const struct flow_state *state)
{
    /* It is by our own choice that an engine has missed a part of a flow that it let go. */
    return (inspect->resumes || state->was_let_go) && !has_block(state) &&
           (is_accepted(state) ||
            (tdm_flow_is_before(flow, inspect->first_flow) && flow->heard == 3));
}

static bool only_closes(const struct tdm_packet *packet)
{
    return (tdm_packet_tcp_flags(packet) & (TDM_TCP_FIN | TDM_TCP_RST)) && !has_payload(packet);
}

/* Sends the engine alone an empty segment from the client, at the first bytes that are not yet
 * acknowledged. Left to itself it would take any sender for the client, and would not reassemble
 * what is sent again from before the first segment that it sees. */
static bool prime(const struct inspect *inspect, struct tdm_channel *channel,
                  const struct tdm_buffer *buffer, unsigned client)
{
    const struct tdm_flow *flow = buffer->track.flow.flow;
    bool back = buffer->track.sender != client;
    uint32_t first[2] = {flow->tcp.acknowledged[0], flow->tcp.acknowledged[1]};
    uint32_t seq = tdm_get32(buffer->packet.data + buffer->packet.l4 + 4);
    /* A copy's bytes may have been acknowledged while it waited. */
    bool overtaken = (buffer->flags & TDM_B_COPY) && (buffer->flags & TDM_B_RETRIED) &&
                     (int32_t)(seq - first[buffer->track.sender]) < 0;
    if (flow->heard != 3 || overtaken)
        first[buffer->track.sender] = seq;
    if (buffer->flags & TDM_B_AFRESH) { /* what has gone by another host will not come here */
        first[buffer->track.sender] = seq;
        first[!buffer->track.sender] = flow->tcp.next_seq[!buffer->track.sender];
    }
    if ((tdm_packet_tcp_flags(&buffer->packet) & (TDM_TCP_SYN | TDM_TCP_ACK)) != TDM_TCP_ACK)
        return false;
    struct rte_mbuf *mbuf =
        tdm_reset_create(channel->chain, buffer, back ? TDM_REJECT_SENDER : TDM_REJECT_RECEIVER);
    if (!mbuf)
        return false;
    struct tdm_buffer *primer =
        tdm_buffer_start(mbuf, buffer->side ^ back, buffer->time_ns, buffer->tag);
    primer->flags = TDM_B_COPY | TDM_B_LATE;
    uint8_t *tcp = primer->packet.data + primer->packet.l4;
    tdm_put32(tcp + 4, first[client]);
    tdm_put32(tcp + 8, first[!client]);
    tcp[13] = TDM_TCP_ACK;
    tdm_put16(tcp + 14, UINT16_MAX);
    tdm_checksum_fix(&primer->packet);
    struct tdm_header header = {.time_ns = buffer->time_ns,
                                .flow_id = inspect->metadata ? flow->id : 0,
                                .flags = TDM_H_AFRESH | TDM_H_RESUMED |
                                         (primer->side == TDM_OUTSIDE ? TDM_H_OUTSIDE : 0)};
    return tdm_channel_submit(channel, primer, &header);
}

uint16_t tdm_inspect_resync(struct inspect *inspect, struct tdm_channel *channel,
                            const struct tdm_buffer *buffer, struct flow_state *state)
{
    if (!tdm_packet_is_tcp(&buffer->packet) || (buffer->track.flags & TDM_T_STRAY)) {
        /* A connection waits for one of its own segments, and not for an error or a tail. */
        if (buffer->packet.proto == IPPROTO_UDP)
            keep_epoch(state, channel);
        return 0;
    }
    keep_epoch(state, channel);
    if (buffer->track.flags & TDM_T_OPENS) /* an engine picks that up by itself */
        return 0;
    if (tdm_flow_is_opener(&buffer->packet)) {
        if (buffer->track.flow.flow->state == TDM_FLOW_ESTABLISHED)
            state->epoch = 0; /* it may be forged, and then the old connection goes on */
        return 0;
    }
    if (!may_resume(inspect, buffer->track.flow.flow, state))
        return 0;
    state->generation++;
    state->resumed = true;
    if (state->acceptance == ACCEPTANCE_RECOVERED)
        state->acceptance = ACCEPTANCE_CONFIRMED;
    if (only_closes(&buffer->packet) && buffer->track.flow.flow->heard != 3) {
        state->epoch = 0; /* its answer will show how far the sender's bytes have arrived */
        return TDM_H_AFRESH;
    }
    inspect->counted.flows_inherited++;
    return prime(inspect, channel, buffer, buffer->track.flow.flow->initiator ^ state->reversed)
               ? 0
               : TDM_H_AFRESH;
}

bool tdm_inspect_lost_track(const struct inspect *inspect, const struct tdm_buffer *buffer,
                            struct flow_state *state)
{
    if (!tdm_packet_is_tcp(&buffer->packet) || (buffer->track.flags & TDM_T_STRAY) ||
        !may_resume(inspect, buffer->track.flow.flow, state))
        return false;
    if (buffer->generation == state->generation) /* or else a later segment has seen to it */
        state->epoch = 0;
    return true;
}

bool tdm_inspect_tolerates_invalid(const struct tdm_buffer *buffer, struct flow_state *state)
{
    if (state->acceptance == ACCEPTANCE_RECOVERED) /* what the engine knows is out of date */
        state->epoch = 0;
    return state->resumed && only_closes(&buffer->packet); /* none is picked up at its end */
}
