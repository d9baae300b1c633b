#include "chain/step.h"

#include "chain/blocks.h"
#include "chain/capturing.h"
#include "chain/checksums.h"
#include "chain/copying.h"
#include "chain/event_log.h"
#include "chain/gate.h"
#include "chain/local.h"
#include "chain/offload.h"
#include "chain/recovery.h"
#include "chain/shard_state.h"
#include "chain/sweep.h"
#include "chain/trace.h"
#include "link/port.h"
#include "link/sleeper.h"
#include "match/acl.h"
#include "packet/checksum.h"

/* Ending flows shares the loop with packets, so each call does a bounded amount. */
enum { EXPIRY_BATCH = 256 };

void tdm_chain_defer(struct tdm_chain *chain, struct tdm_buffer *buffer)
{
    if (chain->host.settled && !(buffer->flags & (TDM_B_MADE | TDM_B_LATE)))
        chain->host.settled(chain->host.context, buffer->tag);
    buffer->flags |= TDM_B_LATE;
}

/* How many of the first packets come from the same side and stand at the same step. */
static unsigned leading_run(struct tdm_buffer *const *buffers, unsigned count)
{
    unsigned run = 1;
    while (run < count && buffers[run]->side == buffers[0]->side &&
           buffers[run]->slot == buffers[0]->slot)
        run++;
    return run;
}

/* Where a connection's opening was missed, either end may have opened it. */
bool tdm_chain_fits(const struct tdm_acl *match, const struct tdm_buffer *buffer,
                    const struct tdm_flow *flow)
{
    const struct tdm_packet *packet = &buffer->packet;
    bool answer = flow && buffer->track.sender != flow->initiator;
    bool unsure = tdm_packet_is_tcp(packet) && !(tdm_packet_tcp_flags(packet) & TDM_TCP_SYN);
    uint32_t rule = 0;
    if (!answer || unsure)
        tdm_acl_match(match, &packet, 1, buffer->side, &rule);
    return rule || ((answer || unsure) && tdm_acl_match_reversed(match, packet, buffer->side));
}

bool tdm_step_sees(const struct tdm_step *step, const struct tdm_buffer *buffer)
{
    struct tdm_flow *flow = tdm_buffer_flow(buffer);
    if (step->marks && !(flow && (flow->marks & step->marks)))
        return false;
    uint8_t bit = (uint8_t)(1u << step->slot);
    if (!step->match || (flow && (flow->decided & bit)))
        return !step->match || (flow->chosen & bit) ||
               ((buffer->track.flags & TDM_T_STRAY) && step->kind->guards);
    if (buffer->packet.flags & (TDM_P_TAIL | TDM_P_MALFORMED))
        return step->kind->guards;
    if (!(buffer->packet.flags & TDM_P_IP))
        return false;
    if (buffer->track.flags & (TDM_T_RELATED | TDM_T_STRAY))
        return tdm_chain_fits(step->match, buffer, NULL) || (flow && step->kind->guards);
    bool chosen = tdm_chain_fits(step->match, buffer, flow);
    if (flow) {
        flow->decided |= bit;
        flow->chosen = chosen ? flow->chosen | bit : flow->chosen & (uint8_t)~bit;
    }
    return chosen;
}

bool tdm_chain_denies_beyond(const struct tdm_step *step, const struct tdm_buffer *buffer)
{
    const struct tdm_chain *chain = step->chain;
    for (unsigned i = 0; i < chain->step_count; i++) {
        struct tdm_step *other = chain->steps[i];
        bool beyond = buffer->side == TDM_INSIDE ? i > step->index : i < step->index;
        if (beyond && other->kind->denies && tdm_step_sees(other, buffer) &&
            other->kind->denies(other, buffer))
            return true;
    }
    return false;
}

/* Shows the step the packets that it chooses, and keeps the order of all that go on. */
static unsigned process_chosen(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count)
{
    struct tdm_buffer *shown[TDM_BURST];
    bool seen[TDM_BURST];
    unsigned shown_count = 0, passed = 0;
    for (unsigned i = 0; i < count; i++) {
        seen[i] = tdm_step_sees(step, buffers[i]);
        if (seen[i])
            shown[shown_count++] = buffers[i];
    }
    if (unlikely(step->chain->trace))
        tdm_trace_sorted(step, buffers, seen, count);
    unsigned going = shown_count ? step->kind->process(step, shown, shown_count) : 0;
    for (unsigned i = 0, next = 0; i < count; i++) {
        bool goes = !seen[i] || (next < going && shown[next] == buffers[i]);
        next += seen[i] && goes;
        if (goes)
            buffers[passed++] = buffers[i];
    }
    return passed;
}

static unsigned cross(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count)
{
    uint8_t slot = (uint8_t)step->slot;
    if (unlikely(step->chain->sweep.running))
        tdm_sweep_packets(step->chain, buffers, count);
    if (unlikely(step->chain->trace))
        tdm_trace_reached(step, buffers, count);
    for (unsigned i = 0; i < count; i++) {
        buffers[i]->slot = slot;
        buffers[i]->rule = TDM_NO_RULE;
    }
    return step->selective ? process_chosen(step, buffers, count)
                           : step->kind->process(step, buffers, count);
}

unsigned tdm_chain_cross(struct tdm_chain *chain, unsigned slot, struct tdm_buffer **buffers,
                         unsigned count)
{
    return cross(chain->slots[slot], buffers, count);
}

void tdm_chain_leave(struct tdm_chain *chain, struct tdm_buffer **buffers, unsigned count)
{
    if (unlikely(chain->trace))
        tdm_trace_leaving(chain, buffers, count);
    if (chain->host.one_armed) {
        for (unsigned i = 0; i < count; i++)
            tdm_chain_drop_outside_steps(chain, buffers[i], TDM_DROP_CONSUMED);
        return;
    }
    if (chain->copying)
        tdm_copying_leaving(chain->copying, buffers, count);
    if (chain->offload)
        count = tdm_offload_leaving(chain->offload, buffers, count);
    for (unsigned i = 0; i < count; i++) {
        chain->checksums_skipped += !!(buffers[i]->packet.flags & TDM_P_SUM_PUT_OFF);
        if (buffers[i]->local) /* so that it leaves towards the inside */
            buffers[i]->side = TDM_OUTSIDE;
        tdm_chain_count_path(chain, buffers[i], TDM_PATH_FRONT);
        if (chain->host.forward(chain->host.context, buffers[i]))
            chain->packets_out++;
        else
            tdm_chain_drop_outside_steps(chain, buffers[i], TDM_DROP_OUTPUT_FULL);
    }
}

/* From the step that has `done` others before it, on these packets' way. */
static void run_steps(struct tdm_chain *chain, unsigned done, struct tdm_buffer **buffers,
                      unsigned count)
{
    bool outbound = buffers[0]->side == TDM_INSIDE;
    for (; done < chain->step_count && count; done++)
        count = cross(chain->steps[outbound ? done : chain->step_count - 1 - done], buffers, count);
    tdm_chain_leave(chain, buffers, count);
}

/* Why a packet that has just arrived goes no further, or TDM_DROP_NONE. With a reason, it has
 * set the packet's slot. */
static enum tdm_drop screen(struct tdm_chain *chain, struct tdm_buffer *buffer)
{
    if (chain->blocklist &&
        tdm_blocklist_stops(chain->blocklist, &buffer->packet, chain->tracker.now)) {
        buffer->slot = TDM_NO_SLOT;
        return TDM_DROP_ADDRESS_BLOCKED;
    }
    chain->arp_heard += buffer->packet.ether_type == TDM_ETHER_ARP;
    for (unsigned i = 0; i < chain->step_count; i++) {
        struct tdm_step *step = chain->steps[i];
        if (step->kind->claim && step->kind->claim(step, buffer)) {
            buffer->slot = (uint8_t)step->slot;
            return TDM_DROP_CONSUMED;
        }
    }
    return TDM_DROP_NONE;
}

static enum tdm_side side_for_tracking(const struct tdm_chain *chain,
                                       const struct tdm_buffer *buffer)
{
    if (buffer->local && buffer->side == TDM_OUTSIDE)
        return TDM_SIDE_LOCAL;
    return chain->host.one_armed ? TDM_SIDE_UNKNOWN : buffer->side;
}

void tdm_chain_retrack(struct tdm_chain *chain, struct tdm_buffer *buffer)
{
    uint64_t earlier = buffer->track.flow.id;
    tdm_tracker_track_one(&chain->tracker, &buffer->packet, &buffer->track,
                          side_for_tracking(chain, buffer));
    if (chain->capturing && buffer->track.flow.id != earlier)
        tdm_capturing_add(chain->capturing, &buffer, 1);
}

/* For a packet that is dropped before it has a flow. */
static void turn_away(struct tdm_chain *chain, struct tdm_buffer *buffer, enum tdm_drop reason)
{
    if (unlikely(chain->trace))
        tdm_trace_arrived(chain, &buffer, 1);
    tdm_chain_drop(chain, buffer, reason);
}

void tdm_chain_take_back_arrival(struct tdm_chain *chain, struct tdm_buffer *buffer)
{
    chain->packets_in[buffer->side]--;
    chain->bytes_in -= buffer->uncounted;
    chain->checksums_skipped -= !!(buffer->flags & TDM_B_SEALED);
    tdm_chain_defer(chain, buffer);
}

unsigned tdm_chain_admit(struct tdm_chain *chain, struct tdm_buffer **buffers, unsigned count)
{
    const struct tdm_packet *packets[TDM_BURST];
    struct tdm_track *tracks[TDM_BURST];
    bool screens = chain->screens || tdm_blocks_count(chain);
    unsigned kept = 0;
    chain->packets_in[buffers[0]->local ? TDM_INSIDE : buffers[0]->side] += count;
    if (unlikely(chain->gated))
        count = tdm_gate_filter(chain->gate, buffers, count);
    for (unsigned i = 0; i < count; i++) {
        struct tdm_buffer *buffer = buffers[i];
        uint32_t len = tdm_buffer_mbuf(buffer)->pkt_len;
        chain->bytes_in += len;
        buffer->uncounted = len;
        if (len < TDM_FRAME_MIN || len > TDM_FRAME_MAX) {
            chain->paths[TDM_PATH_FRONT].packets += len == 0;
            buffer->slot = TDM_NO_SLOT;
            turn_away(chain, buffer, len < TDM_FRAME_MIN ? TDM_DROP_TOO_SHORT : TDM_DROP_TOO_LONG);
            continue;
        }
        tdm_checksums_admit(chain, buffer);
        enum tdm_drop reason = screens ? screen(chain, buffer) : TDM_DROP_NONE;
        if (reason != TDM_DROP_NONE) {
            if (chain->capturing)
                tdm_capturing_add_untracked(chain->capturing, buffer);
            turn_away(chain, buffer, reason);
            continue;
        }
        packets[kept] = &buffer->packet;
        tracks[kept] = &buffer->track;
        buffers[kept++] = buffer;
    }
    if (kept && chain->copying)
        kept = tdm_copying_track(chain->copying, buffers, kept, side_for_tracking(chain, *buffers));
    else if (kept)
        tdm_tracker_track(&chain->tracker, packets, tracks, kept,
                          side_for_tracking(chain, *buffers));
    if (chain->capturing)
        tdm_capturing_add(chain->capturing, buffers, kept);
    if (unlikely(chain->trace))
        tdm_trace_arrived(chain, buffers, kept);
    if (chain->offload)
        tdm_offload_arrived(chain->offload, buffers, kept);
    return kept;
}

void tdm_chain_input(struct tdm_chain *chain, struct tdm_buffer **buffers, unsigned count)
{
    for (unsigned at = 0, run; at < count; at += run) {
        run = chain->shares_uplink ? tdm_local_sort(chain, buffers + at, count - at)
                                   : leading_run(buffers + at, count - at);
        if (chain->host.route) {
            chain->host.route(chain->host.route_context, TDM_ARRIVED, buffers + at, run);
            continue;
        }
        unsigned admitted = tdm_chain_admit(chain, buffers + at, run);
        if (admitted)
            run_steps(chain, 0, buffers + at, admitted);
    }
}

static void run_resumed(struct tdm_chain *chain)
{
    unsigned count = chain->resumed_count;
    for (unsigned at = 0, run; at < count; at += run) {
        struct tdm_buffer **buffers = chain->resumed + at;
        run = leading_run(buffers, count - at);
        unsigned index = chain->slots[buffers[0]->slot]->index;
        if (chain->host.route)
            chain->host.route(chain->host.route_context, buffers[0]->slot, buffers, run);
        else
            run_steps(chain, buffers[0]->side == TDM_INSIDE ? index + 1 : chain->step_count - index,
                      buffers, run);
    }
    chain->resumed_count = 0;
}

void tdm_chain_resume(struct tdm_chain *chain, struct tdm_buffer *buffer)
{
    chain->resumed[chain->resumed_count++] = buffer;
    if (chain->resumed_count == TDM_BURST)
        run_resumed(chain);
}

static struct tdm_buffer *make_buffer(struct tdm_step *step, struct rte_mbuf *frame,
                                      enum tdm_side side, const struct tdm_buffer *cause)
{
    struct tdm_buffer *buffer = tdm_buffer_start(frame, side, cause->time_ns, cause->tag);
    buffer->slot = (uint8_t)step->slot;
    buffer->flags = side == cause->side ? cause->flags & TDM_B_ADDRESSED : 0;
    buffer->local = cause->local;
    buffer->track.flow = cause->track.flow;
    buffer->track.sender = cause->track.sender ^ (side != cause->side);
    buffer->track.flags = tdm_packet_is_icmp_error(&buffer->packet) ? TDM_T_RELATED : 0;
    step->chain->packets_made++;
    if (step->chain->capturing)
        tdm_capturing_add_made(step->chain->capturing, buffer, cause);
    return buffer;
}

void tdm_chain_inject(struct tdm_step *step, struct rte_mbuf *frame, enum tdm_side side,
                      const struct tdm_buffer *cause)
{
    struct tdm_buffer *buffer = make_buffer(step, frame, side, cause);
    buffer->flags |= TDM_B_MADE;
    tdm_chain_resume(step->chain, buffer);
}

void tdm_chain_substitute(struct tdm_step *step, struct rte_mbuf *frame,
                          const struct tdm_buffer *cause)
{
    struct tdm_buffer *buffer = make_buffer(step, frame, cause->side, cause);
    buffer->flags |= TDM_B_LATE;
    tdm_checksum_verify(&buffer->packet);
    tdm_chain_resume(step->chain, buffer);
}

void tdm_chain_emit(struct tdm_chain *chain, const uint8_t *frame, uint32_t len, enum tdm_side to,
                    const struct tdm_buffer *cause)
{
    chain->packets_made++;
    if (chain->silent) {
        tdm_chain_drop_unbuffered(chain, NULL, frame, len, TDM_DROP_STANDBY);
        return;
    }
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(chain->host.pool);
    if (!mbuf) {
        tdm_chain_drop_unbuffered(chain, NULL, frame, len, TDM_DROP_OUTPUT_FULL);
        return;
    }
    memcpy(rte_pktmbuf_append(mbuf, (uint16_t)len), frame, len);
    struct tdm_buffer *buffer = tdm_buffer_start(mbuf, !to, cause ? cause->time_ns : chain->time_ns,
                                                 cause ? cause->tag : 0);
    buffer->flags = TDM_B_MADE;
    if (chain->capturing)
        tdm_capturing_add_made(chain->capturing, buffer, cause);
    tdm_chain_leave(chain, &buffer, 1);
}

void tdm_chain_turn_round(struct tdm_chain *chain, struct tdm_buffer *buffer)
{
    buffer->side = !buffer->side;
    buffer->sampled = false; /* no route leads back */
    if (!(buffer->flags & TDM_B_MADE))
        tdm_chain_retrack(chain, buffer);
    *(chain->turned ? &chain->last_turned->next_follower : &chain->turned) = buffer;
    chain->last_turned = buffer;
}

void tdm_chain_advance(struct tdm_chain *chain, uint32_t seconds, uint64_t time_ns)
{
    chain->time_ns = time_ns;
    if (seconds > chain->tracker.now) {
        chain->tracker.now = seconds;
        tdm_recovery_note_time(chain);
    }
    tdm_flow_table_expire(chain->tracker.flows, chain->tracker.now, EXPIRY_BATCH);
    tdm_blocks_sweep(chain);
}

static bool deliver(struct tdm_chain *chain, struct rte_mbuf *mbuf, uint64_t now_ns)
{
    struct tdm_header header;
    if (!tdm_message_read(mbuf, &header) || header.index != TDM_INDEX_ANSWER ||
        header.shard != chain->shard_index)
        return false;
    if (header.path == TDM_PATH_OFFLOADER)
        return chain->offload && tdm_offload_receive(chain->offload, &header, mbuf, now_ns);
    if (header.path == TDM_PATH_CAPTURE)
        return chain->capturing && tdm_capturing_receive(chain->capturing, &header, mbuf);
    uint32_t slot = (header.path >> 8) - 1;
    if (slot >= TDM_STEPS_MAX)
        return false;
    struct tdm_step *step = chain->leaving[slot] ? chain->leaving[slot] : chain->slots[slot];
    return step && step->kind->receive && step->kind->receive(step, &header, mbuf);
}

void tdm_chain_run_kept(struct tdm_chain *chain)
{
    while (chain->turned) {
        struct tdm_buffer *buffer = chain->turned;
        chain->turned = buffer->next_follower;
        buffer->next_follower = NULL;
        tdm_chain_resume(chain, buffer);
    }
    run_resumed(chain);
}

void tdm_chain_take_answer(struct tdm_chain *chain, struct rte_mbuf *mbuf, uint64_t now_ns)
{
    if (!deliver(chain, mbuf, now_ns)) {
        chain->bad_messages++;
        rte_pktmbuf_free(mbuf);
    }
    run_resumed(chain); /* or one step's packet could overtake those of the next */
}

static bool take_answers(struct tdm_chain *chain, uint64_t now_ns)
{
    struct rte_mbuf *mbufs[TDM_BURST];
    uint16_t count = tdm_port_receive(chain->host.worker_port, mbufs, TDM_BURST);
    for (unsigned i = 0; i < count; i++)
        tdm_chain_take_answer(chain, mbufs[i], now_ns);
    return count > 0;
}

bool tdm_chain_poll(struct tdm_chain *chain, uint64_t now_ns)
{
    bool is_alone = chain->shard_count == 1;
    chain->awaited = 0;
    bool answered = is_alone ? take_answers(chain, now_ns) : tdm_handoff_poll(chain, now_ns);
    if (chain->copying)
        tdm_copying_poll(chain->copying, now_ns);
    for (unsigned i = 0; i < chain->step_count; i++) {
        if (chain->steps[i]->kind->poll)
            answered |= chain->steps[i]->kind->poll(chain->steps[i], now_ns);
        run_resumed(chain);
    }
    if (chain->turned)
        tdm_chain_run_kept(chain);
    if (unlikely(chain->trace))
        tdm_trace_poll(chain, now_ns);
    tdm_gate_poll(chain->gate, now_ns);
    if (chain->leaving_count)
        tdm_chain_poll_leaving(chain, now_ns);
    if (chain->capturing)
        tdm_capturing_poll(chain->capturing, now_ns);
    if (chain->event_log)
        tdm_event_log_poll(chain->event_log, now_ns);
    if (chain->offload)
        answered |= tdm_offload_poll(chain->offload, now_ns);
    if (!is_alone)
        tdm_handoff_flush(chain);
    else if (unlikely(tdm_shard_state(chain)->unpublished)) /* it has posted to itself */
        answered |= tdm_shard_exchange(chain);
    return answered;
}

void tdm_chain_finish(struct tdm_chain *chain)
{
    if (chain->copying)
        tdm_copying_finish(chain->copying);
    if (chain->offload)
        tdm_offload_finish(chain->offload);
    if (chain->capturing)
        tdm_capturing_finish(chain->capturing);
    for (unsigned i = 0; i < chain->step_count; i++) {
        if (chain->steps[i]->kind->finish)
            chain->steps[i]->kind->finish(chain->steps[i]);
    }
    run_resumed(chain);
}

void tdm_chain_flush_log(struct tdm_chain *chain)
{
    tdm_event_log_flush(chain->event_log);
}

static enum tdm_step_load heaviest_load(const struct tdm_chain *chain)
{
    bool keeps = chain->turned || (chain->copying && tdm_copying_busy(chain->copying));
    enum tdm_step_load heaviest = keeps ? TDM_STEP_BUSY : TDM_STEP_EMPTY;
    for (unsigned i = 0; i < chain->step_count; i++) {
        if (chain->steps[i]->kind->load)
            heaviest = RTE_MAX(heaviest, chain->steps[i]->kind->load(chain->steps[i]));
    }
    return heaviest;
}

bool tdm_chain_congested(const struct tdm_chain *chain)
{
    return heaviest_load(chain) == TDM_STEP_CONGESTED;
}

bool tdm_chain_busy(const struct tdm_chain *chain)
{
    return heaviest_load(chain) != TDM_STEP_EMPTY || tdm_shard_has_mail(chain) ||
           (chain->capturing && tdm_capturing_busy(chain->capturing)) ||
           (chain->offload && tdm_offload_busy(chain->offload));
}

unsigned tdm_chain_awaited(const struct tdm_chain *chain)
{
    bool ticks = heaviest_load(chain) >= TDM_STEP_BUSY ||
                 (chain->offload && tdm_offload_busy(chain->offload));
    return chain->awaited | (ticks ? TDM_AWAITS_TIMER : 0) |
           (tdm_chain_lagging(chain) || tdm_shard_has_mail(chain) ? TDM_AWAITS_SILENT : 0);
}

bool tdm_chain_lagging(const struct tdm_chain *chain)
{
    for (unsigned i = 0; i < chain->step_count; i++) {
        if (chain->steps[i]->kind->lagging && chain->steps[i]->kind->lagging(chain->steps[i]))
            return true;
    }
    return chain->turned != NULL;
}
