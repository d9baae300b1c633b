/* The inspect step's packet path: hands packets to IDS workers, but for those of the flows that
 * they have bypassed or blocked. */
#include "base/bytes.h"
#include "chain/checksums.h"
#include "chain/trace.h"
#include "link/port.h"
#include "steps/inspect/inspect.h"

/* A flow stays with the worker that it has been announced to, until that is gone, or is down while
 * another is healthy. */
static struct tdm_channel *channel_for(struct inspect *inspect, const struct tdm_buffer *buffer,
                                       struct flow_state *state)
{
    bool placed = state && is_announced(state) && state->worker < inspect->worker_count &&
                  (inspect->channels[state->worker]->up || !inspect->healthy);
    return inspect->channels[placed ? state->worker : tdm_inspect_choose(inspect, buffer, state)];
}

void tdm_inspect_pass_uninspected(struct inspect *inspect, struct flow_state *state)
{
    inspect->counted.uninspected++;
    if (state) {
        accept_unjudged(state);
        state->epoch = 0;
    }
}

static uint16_t describe_connection(const struct tdm_buffer *buffer, const struct flow_state *state)
{
    uint16_t flags = buffer->track.flow.flow->state == TDM_FLOW_CLOSED ? TDM_H_CLOSED : 0;
    if (buffer->track.flags & TDM_T_OPENS)
        flags |= TDM_H_OPENS;
    if ((buffer->track.flags & TDM_T_REOPENS) &&
        !is_reopening(state)) /* or its SYN has seen to that */
        flags |= TDM_H_AFRESH | TDM_H_RESUMED;
    if (is_reopening(state) && tdm_flow_is_opener(&buffer->packet))
        flags |= TDM_H_AFRESH;
    return flags;
}

static struct tdm_header describe(const struct inspect *inspect, const struct tdm_buffer *buffer,
                                  const struct flow_state *state)
{
    struct tdm_header header = {.time_ns = buffer->time_ns,
                                .flags = buffer->side == TDM_OUTSIDE ? TDM_H_OUTSIDE : 0};
    if (inspect->reactions.count | buffer->traced)
        header.flags |= TDM_H_WANT_MATCHES;
    if (state)
        header.flags |= describe_connection(buffer, state) |
                        (may_let_go(inspect, buffer) ? TDM_H_MAY_LET_GO : 0);
    if (!inspect->metadata)
        return header;
    const struct tdm_packet *packet = &buffer->packet;
    if (state) {
        header.flow_id = buffer->track.flow.id;
        header.mark = buffer->track.flow.flow->marks;
        header.flags |= is_announced(state) ? 0 : TDM_H_FIRST;
    }
    if (packet->flags & TDM_P_TRANSPORT) {
        header.l3 = packet->l3;
        header.l4 = packet->l4;
        header.payload = packet->payload;
    }
    header.flags |= (packet->flags & TDM_P_PLAIN ? TDM_H_PLAIN : 0) |
                    (packet->flags & TDM_P_L3_SUM_OK ? TDM_H_L3_SUM_OK : 0) |
                    (packet->flags & TDM_P_L4_SUM_OK ? TDM_H_L4_SUM_OK : 0);
    return header;
}

bool tdm_inspect_submit(struct inspect *inspect, struct tdm_channel *channel,
                        struct tdm_buffer *buffer, struct flow_state *state)
{
    struct tdm_header header = describe(inspect, buffer, state);
    if (!inspect->metadata && state && channel->takes_logged_ids) {
        header.flags |= TDM_H_LOGGED_ID;
        header.logged_id = buffer->track.flow.id;
    }
    if (state && state->epoch != channel->epoch) {
        if (!tdm_channel_has_room(channel, 3)) /* with flow ends */
            return false;
        header.flags |= tdm_inspect_resync(inspect, channel, buffer, state);
    }
    header.flags |= state && state->resumed ? TDM_H_RESUMED : 0;
    bool last = tdm_bypass_is_set(&inspect->policy) && state && state->action == TDM_PASS &&
                is_flow_cacheable(buffer) &&
                tdm_bypass_is_due(&inspect->policy, buffer, &state->hellos);
    header.flags |= last ? TDM_H_LAST : 0;
    if (!tdm_channel_submit(channel, buffer, &header))
        return false;
    if (last) {
        state->action = GIVEN_UP;
        accept_unjudged(state);
        inspect->counted.flows_given_up++;
    }
    if (state) {
        buffer->generation = state->generation;
        state->last_seq = (uint16_t)header.seq;
        if (state->block == BLOCK_LIFTED)
            state->block = BLOCK_NONE;
        channel->flows += !is_announced(state);
        state->request = REQUEST_PENDING;
    }
    return true;
}

/* Takes an ids step's copy, or NULL if none could be made. True if a worker will see it. */
static bool submit_copy(struct inspect *inspect, struct tdm_buffer *copy)
{
    if (copy) {
        struct flow_state *state = state_of(inspect, copy);
        struct tdm_channel *channel = channel_for(inspect, copy, state);
        if (channel->up && tdm_inspect_submit(inspect, channel, copy, state))
            return true;
        rte_pktmbuf_free(tdm_buffer_mbuf(copy));
    }
    inspect->counted.uninspected++;
    return false;
}

/* What the cache says to do with this packet. TDM_PASS means: ask the worker. */
static unsigned cached_action(struct inspect *inspect, const struct tdm_buffer *buffer,
                              struct flow_state *state)
{
    if (!state)
        return TDM_PASS;
    if (state->action == LET_GO)
        return is_flow_cacheable(buffer) && tdm_inspect_stays_let_go(inspect, buffer, state)
                   ? TDM_BYPASS
                   : TDM_PASS;
    /* After a SYN or a long silence, the engine may see a new flow and must judge it afresh. */
    bool syn = tdm_packet_tcp_flags(&buffer->packet) & TDM_TCP_SYN;
    if (state->action == GIVEN_UP) {
        if (buffer->packet.flags & TDM_P_HEAD)
            state->epoch = 0; /* the engine has forgotten the flow, and must pick it up */
        return is_flow_cacheable(buffer) && !syn ? GIVEN_UP : TDM_PASS;
    }
    if (syn || (state->action != TDM_PASS && buffer->track.idle > state->hold)) {
        state->action = TDM_PASS;
        state->hellos = 0;
        state->generation++;
    }
    return is_flow_cacheable(buffer) ? state->action : TDM_PASS;
}

/* The same for a blocked connection. One that was cut gets its resets as the verdicts come. */
static unsigned cached_action_if_blocked(const struct tdm_buffer *buffer,
                                         const struct flow_state *state, bool reopens)
{
    bool asks = reopens || !is_flow_cacheable(buffer) || tdm_inspect_cause_resets(state->cause);
    return asks ? TDM_PASS : TDM_BLOCK;
}

/* Keeps a bypassed packet behind its flow's last inspected one. */
static void follow(struct inspect *inspect, struct tdm_buffer *leader, struct tdm_buffer *buffer)
{
    if (inspect->followers >= inspect->step.chain->queue_limit) {
        tdm_chain_drop(inspect->step.chain, buffer, TDM_DROP_IDS_OVERLOAD);
        return;
    }
    inspect->followers++;
    inspect->counted.bypassed++;
    (leader->last_follower ? leader->last_follower : leader)->next_follower = buffer;
    leader->last_follower = buffer;
}

/* For a packet that its worker is to see. False if that is down, or has no room. A rehearsal must
 * leave the channel alone, which is the real one. */
static __rte_always_inline bool show(struct inspect *inspect, struct tdm_channel *channel,
                                     struct tdm_buffer *buffer, struct flow_state *state,
                                     bool tracing)
{
    struct tdm_chain *chain = inspect->step.chain;
    bool shown;
    if (tracing && chain->real)
        shown = channel->up && tdm_channel_has_room(channel, 1);
    else if (inspect->in_path)
        shown = channel->up && tdm_inspect_submit(inspect, channel, buffer, state);
    else
        shown =
            submit_copy(inspect, channel->up ? tdm_buffer_copy(buffer, chain->host.pool) : NULL);
    if (tracing && shown)
        tdm_inspect_note_shown(inspect, channel, buffer);
    else if (tracing)
        tdm_inspect_note(inspect, channel, buffer, channel->up ? "overloaded" : "down");
    return shown;
}

/* True if the packet goes on at once. Without `tracing`, a constant, it has no code for traces. */
static __rte_always_inline bool handle(struct inspect *inspect, struct tdm_buffer *buffer,
                                       bool tracing)
{
    if (buffer->flags & TDM_B_MADE)
        return true;
    struct tdm_chain *chain = inspect->step.chain;
    struct flow_state *state = state_of(inspect, buffer);
    struct tdm_channel *channel = channel_for(inspect, buffer, state);
    /* An engine that has let a flow go expects to miss parts of it. */
    if (unlikely(buffer->flags & TDM_B_AFRESH) && state && state->action != LET_GO)
        state->epoch = 0;
    if (state && (has_block(state) || (buffer->track.flags & (TDM_T_NEW_SYN | TDM_T_OPENS))))
        tdm_inspect_follow_ports(inspect, buffer, state);
    bool blocked = state && has_block(state) && is_blocked_connection(inspect, buffer);
    bool reopens = blocked && tdm_inspect_reopens(buffer, state);
    if (reopens && !tdm_flow_is_opener(&buffer->packet)) {
        if (tracing)
            tdm_inspect_note(inspect, channel, buffer, "clears_ports");
        inspect->counted.bypassed++;
        return true;
    }
    unsigned cached = blocked ? cached_action_if_blocked(buffer, state, reopens)
                              : cached_action(inspect, buffer, state);

    if (cached == GIVEN_UP) {
        inspect->counted.given_up++;
        inspect->counted.given_up_bytes += buffer->packet.len;
    }
    if (cached == TDM_BYPASS || cached == GIVEN_UP) {
        if (tracing)
            tdm_inspect_note_bypass(inspect, buffer, state);
        if (tracing && chain->real)
            return true;
        buffer->generation = state->generation;
        uint32_t seq = channel->head + (uint16_t)(state->last_seq - channel->head);
        struct tdm_buffer *leader = inspect->in_path && state->request == REQUEST_PENDING
                                        ? tdm_channel_buffer(channel, seq)
                                        : NULL;
        if (leader)
            follow(inspect, leader, buffer);
        else
            inspect->counted.bypassed++;
        return !leader;
    }
    tdm_checksums_require(chain, buffer);
    if (!inspect->in_path) {
        if (channel->up)
            tdm_chain_count_path(chain, buffer, TDM_PATH_ENGINE);
        show(inspect, channel, buffer, state, tracing);
        return true;
    }

    if (tracing && cached == TDM_BLOCK)
        tdm_inspect_note(inspect, channel, buffer, "blocked");
    bool shown = cached != TDM_BLOCK || (inspect->whole_flows && !(tracing && chain->real));
    if (shown && show(inspect, channel, buffer, state, tracing)) {
        tdm_chain_count_path(chain, buffer, TDM_PATH_ENGINE);
        return false;
    }

    enum tdm_drop reason = channel->up ? TDM_DROP_IDS_OVERLOAD : TDM_DROP_IDS_DOWN;
    bool open = channel->up ? inspect->overload_open : inspect->fail_open;
    if (cached == TDM_BLOCK || (open && state && has_block(state) && !reopens)) {
        reason = TDM_DROP_FLOW_BLOCKED;
    } else if (open && (buffer->packet.flags & TDM_P_BAD_SUM)) {
        reason = TDM_DROP_BAD_CHECKSUM;
    } else if (open) {
        tdm_inspect_pass_uninspected(inspect, state);
        return true;
    }
    tdm_inspect_drop(inspect, buffer, reason);
    return false;
}

static bool handle_slowly(struct inspect *inspect, struct tdm_buffer *buffer)
{
    return handle(inspect, buffer, true);
}

/* For a fragment that came before its head. If that never comes, any worker will do. */
static unsigned judge_orphan(struct tdm_step *step, struct tdm_buffer *buffer, bool last_chance)
{
    struct inspect *inspect = (struct inspect *)step;
    bool copy = buffer->flags & TDM_B_COPY;
    if (tdm_waiting_is_orphan(step->chain, buffer) && !last_chance)
        return TDM_KEEP;
    if (copy)
        submit_copy(inspect, buffer);
    return !copy && handle_slowly(inspect, buffer) ? TDM_GO : TDM_TAKEN;
}

/* True if the packet goes on at once. */
static bool handle_fragment(struct inspect *inspect, struct tdm_buffer *buffer)
{
    struct tdm_step *step = &inspect->step;
    inspect->waiting.retry_due |= !!(buffer->packet.flags & TDM_P_HEAD);
    if (!tdm_waiting_is_orphan(step->chain, buffer))
        return handle_slowly(inspect, buffer);
    if (inspect->in_path)
        return tdm_waiting_settle(&inspect->waiting, step, judge_orphan, buffer, TDM_KEEP);
    struct tdm_buffer *copy = tdm_buffer_copy(buffer, step->chain->host.pool);
    if (copy)
        tdm_waiting_settle(&inspect->waiting, step, judge_orphan, copy, TDM_KEEP);
    inspect->counted.uninspected += !copy;
    return true;
}

static __rte_always_inline unsigned
handle_burst(struct inspect *inspect, struct tdm_buffer **buffers, unsigned count, bool tracing)
{
    uint16_t needs_head =
        inspect->by_flow && inspect->worker_count > 1 ? TDM_P_HEAD | TDM_P_TAIL : 0;
    unsigned passed = 0;
    for (unsigned i = 0; i < count; i++) {
        struct tdm_buffer *buffer = buffers[i];
        if (buffer->packet.flags & needs_head ? handle_fragment(inspect, buffer)
                                              : handle(inspect, buffer, tracing))
            buffers[passed++] = buffer;
    }
    return passed;
}

unsigned tdm_inspect_process(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count)
{
    struct inspect *inspect = (struct inspect *)step;
    return unlikely(step->chain->trace) ? handle_burst(inspect, buffers, count, true)
                                        : handle_burst(inspect, buffers, count, false);
}

static void replace(struct tdm_buffer *buffer, const uint8_t *frame, uint32_t len)
{
    /* The request's header is still in front of the frame. */
    struct rte_mbuf *mbuf = tdm_buffer_mbuf(buffer);
    uint16_t bad_sum = buffer->packet.flags & TDM_P_BAD_SUM;
    mbuf->pkt_len = mbuf->data_len = (uint16_t)(TDM_HEADER_LEN + len);
    memcpy(buffer->packet.data, frame, len);
    tdm_packet_parse(&buffer->packet, buffer->packet.data, len);
    buffer->packet.flags |= bad_sum;
    buffer->replaced = true;
}

bool tdm_inspect_receive(struct tdm_step *step, const struct tdm_header *header,
                         struct rte_mbuf *mbuf)
{
    struct inspect *inspect = (struct inspect *)step;
    if ((header->path & 0xff) >= inspect->worker_count)
        return false;
    struct tdm_channel *channel = inspect->channels[header->path & 0xff];
    if (!tdm_channel_hear(channel, header))
        return false;
    if (header->kind == TDM_KIND_VERDICTS) {
        tdm_inspect_note_rules(inspect, header->path & 0xff, header->mark);
        unsigned count = tdm_message_body_len(mbuf) / TDM_VERDICT_LEN;
        if (unlikely(step->chain->trace))
            tdm_inspect_note_verdicts(inspect, channel, header->seq, tdm_message_body(mbuf), count);
        tdm_channel_take_verdicts(channel, header->seq, tdm_message_body(mbuf), count);
        rte_pktmbuf_free(mbuf);
        return true;
    }

    struct tdm_buffer *buffer = tdm_channel_buffer(channel, header->seq);
    if (buffer && !(buffer->flags & TDM_B_MESSAGE) && header->kind == TDM_KIND_MATCHES) {
        buffer->rule = header->mark;
        for (uint32_t at = 0; at < tdm_message_body_len(mbuf); at += TDM_MATCH_LEN) {
            uint32_t sid = tdm_get32(tdm_message_body(mbuf) + at);
            tdm_trace_note(step, buffer, "{s[I]}", "sids", (json_int_t)sid);
            tdm_reactions_apply(&inspect->reactions, step->chain, buffer, sid);
        }
        rte_pktmbuf_free(mbuf);
        return true;
    }
    /* An ids step's worker can put nothing on the wire. */
    if (!buffer || (buffer->flags & (TDM_B_MESSAGE | TDM_B_COPY)))
        return false;
    if (header->kind == TDM_KIND_REPLACEMENT) {
        replace(buffer, tdm_message_body(mbuf), tdm_message_body_len(mbuf));
        rte_pktmbuf_free(mbuf);
        return true;
    }
    if (header->kind != TDM_KIND_EXTRA)
        return false;
    rte_pktmbuf_adj(mbuf, TDM_HEADER_LEN);
    tdm_chain_inject(step, mbuf, tdm_header_side(header), buffer);
    return true;
}

void tdm_inspect_flow_ended(struct tdm_step *step, struct tdm_flow *flow,
                            const struct tdm_flow_key *key)
{
    struct inspect *inspect = (struct inspect *)step;
    struct flow_state *state = tdm_step_state(step, flow);
    if (state->checkpointed)
        tdm_inspect_checkpoint(inspect, flow, state, true);
    if (inspect->metadata && is_announced(state) && state->worker < inspect->worker_count)
        tdm_channel_end_flow(inspect->channels[state->worker],
                             &(struct tdm_flow_end){flow->id, *key});
}

static bool poll_rings(struct inspect *inspect, struct tdm_channel *channel)
{
    struct rte_mbuf *mbufs[TDM_BURST];
    uint16_t count = tdm_ring_link_receive(channel->rings, mbufs, TDM_BURST);
    for (unsigned i = 0; i < count; i++) {
        struct tdm_header header;
        if (!tdm_message_read(mbufs[i], &header) || header.path != channel->path ||
            !tdm_inspect_receive(&inspect->step, &header, mbufs[i])) {
            inspect->step.chain->bad_messages++;
            rte_pktmbuf_free(mbufs[i]);
        }
    }
    return count > 0;
}

bool tdm_inspect_poll(struct tdm_step *step, uint64_t now_ns)
{
    struct inspect *inspect = (struct inspect *)step;
    bool answered = false;
    tdm_waiting_retry(&inspect->waiting, step, judge_orphan, false);
    for (unsigned i = 0; i < inspect->worker_count; i++) {
        if (inspect->channels[i]->rings)
            answered |= poll_rings(inspect, inspect->channels[i]);
        tdm_channel_poll(inspect->channels[i], now_ns);
    }
    tdm_inspect_check_health(inspect, now_ns);
    return answered;
}

void tdm_inspect_finish(struct tdm_step *step)
{
    tdm_waiting_retry(&((struct inspect *)step)->waiting, step, judge_orphan, true);
}
