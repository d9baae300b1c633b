#include "chain/waiting.h"

#include "chain/shard_state.h"

/* True if the packet goes on. */
static bool conclude(struct tdm_chain *chain, struct tdm_buffer *buffer, unsigned outcome)
{
    if (outcome < TDM_DROP_NONE)
        tdm_chain_drop(chain, buffer, outcome);
    return outcome == TDM_GO;
}

bool tdm_waiting_settle(struct tdm_waiting *waiting, struct tdm_step *step, tdm_judge_fn *judge,
                        struct tdm_buffer *buffer, unsigned outcome)
{
    if (outcome != TDM_KEEP)
        return conclude(step->chain, buffer, outcome);
    if (waiting->count == TDM_WAITING_MAX || step->chain->real) /* a rehearsal cannot wait */
        return conclude(step->chain, buffer, judge(step, buffer, true));
    buffer->kept_since = step->chain->tracker.now;
    waiting->buffers[waiting->count++] = buffer;
    waiting->heads_seen = 0; /* its head may have gone by since it was steered */
    tdm_chain_defer(step->chain, buffer);
    return false;
}

unsigned tdm_waiting_process(struct tdm_waiting *waiting, struct tdm_step *step,
                             tdm_judge_fn *judge, struct tdm_buffer **buffers, unsigned count)
{
    unsigned passed = 0;
    for (unsigned i = 0; i < count; i++) {
        struct tdm_buffer *buffer = buffers[i];
        waiting->retry_due |= !!(buffer->packet.flags & TDM_P_HEAD);
        unsigned outcome = judge(step, buffer, false);
        if (outcome == TDM_GO || tdm_waiting_settle(waiting, step, judge, buffer, outcome))
            buffers[passed++] = buffer;
    }
    return passed;
}

static void take_tail(struct tdm_step *twin, struct tdm_buffer *buffer, uintptr_t offset)
{
    struct tdm_waiting *waiting = (struct tdm_waiting *)((char *)twin + offset);
    if (waiting->count < TDM_WAITING_MAX) {
        buffer->kept_since = RTE_MIN(buffer->kept_since, twin->chain->tracker.now);
        waiting->buffers[waiting->count++] = buffer;
        waiting->retry_due = true;
    } else if (buffer->flags & TDM_B_COPY) {
        rte_pktmbuf_free(tdm_buffer_mbuf(buffer));
    } else {
        tdm_shard_enter_step(twin, buffer, 0);
    }
}

static void follow_heads(struct tdm_waiting *waiting, struct tdm_step *step)
{
    struct tdm_chain *chain = step->chain;
    const struct tdm_datagram_owners *owners = chain->shards->datagrams;
    uint32_t version = tdm_datagram_owners_version(owners);
    if (version == waiting->heads_seen)
        return;
    waiting->heads_seen = version;
    uintptr_t offset = (uintptr_t)((char *)waiting - (char *)step);
    unsigned kept = 0;
    for (unsigned i = 0; i < waiting->count; i++) {
        struct tdm_buffer *buffer = waiting->buffers[i];
        unsigned owner = buffer->track.flags & TDM_T_ORPHAN
                             ? tdm_datagram_owners_find(owners, &buffer->packet, chain->tracker.now)
                             : TDM_NO_SHARD;
        if (owner == TDM_NO_SHARD || owner == chain->shard_index ||
            !tdm_shard_try_hand_over(step, buffer, owner, take_tail, offset))
            waiting->buffers[kept++] = buffer;
    }
    waiting->count = kept;
}

void tdm_waiting_retry(struct tdm_waiting *waiting, struct tdm_step *step, tdm_judge_fn *judge,
                       bool last_chance)
{
    uint32_t now = step->chain->tracker.now;
    if (waiting->count && step->chain->shard_count > 1)
        follow_heads(waiting, step);
    if (!waiting->count || !(last_chance || waiting->retry_due || waiting->tried_at != now ||
                             waiting->arp_heard != step->chain->arp_heard))
        return;
    waiting->arp_heard = step->chain->arp_heard;
    waiting->retry_due = false;
    waiting->tried_at = now;
    unsigned kept = 0;
    for (unsigned i = 0; i < waiting->count; i++) {
        struct tdm_buffer *buffer = waiting->buffers[i];
        unsigned outcome =
            judge(step, buffer, last_chance || now - buffer->kept_since > TDM_WAITING_SECONDS);
        if (outcome == TDM_KEEP)
            waiting->buffers[kept++] = buffer;
        else if (conclude(step->chain, buffer, outcome))
            tdm_chain_resume(step->chain, buffer);
    }
    waiting->count = kept;
}

void tdm_waiting_cleanup(struct tdm_waiting *waiting)
{
    while (waiting->count)
        rte_pktmbuf_free(tdm_buffer_mbuf(waiting->buffers[--waiting->count]));
}

bool tdm_waiting_is_orphan(struct tdm_chain *chain, struct tdm_buffer *buffer)
{
    if (buffer->track.flags & TDM_T_ORPHAN)
        tdm_chain_retrack(chain, buffer);
    return buffer->track.flags & TDM_T_ORPHAN;
}
