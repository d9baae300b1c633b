/* Takes in a peer's batch. Its items may be late, and may cross this host's own, so what they say
 * of one connection is only ever added to what is known: marks, a block, how far it has come. Only
 * a later connection on the same ports takes its place. */
#include "chain/copying_state.h"

#include "base/clock.h"
#include "chain/offload.h"
#include "chain/recovery.h"
#include "chain/shard.h"
#include "chain/sweep.h"

/* One peer's part of a batch. */
struct giving {
    struct tdm_copying *copying;
    struct tdm_record_source source;
    uint32_t sender;
};

enum age { EARLIER, SAME, LATER };

static enum age age_of(const struct tdm_copied_flow *copied, const struct tdm_flow *flow,
                       const struct carriage *carriage)
{
    const struct tdm_record_head *head = &copied->record.head;
    if (copied->opened == carriage->opened || head->handshake == TDM_HANDSHAKE_UNSEEN)
        return SAME;
    if (flow->tcp.handshake == TDM_HANDSHAKE_UNSEEN && !flow->tcp.blocked)
        return flow->state == TDM_FLOW_CLOSED && head->state != TDM_FLOW_CLOSED ? LATER : SAME;
    if ((copied->guessed || carriage->guessed) && head->syn_seq == flow->tcp.syn_seq)
        return SAME;
    if (copied->opened > carriage->opened)
        return copied->guessed ? SAME : LATER;
    return carriage->guessed ? SAME : EARLIER;
}

static void tell_steps(struct tdm_chain *chain, struct tdm_flow *flow,
                       enum tdm_saved_verdict verdict)
{
    for (unsigned i = 0; i < chain->step_count; i++) {
        const struct tdm_saving *saving = tdm_saving_of(chain->steps[i]);
        if (saving->follow)
            saving->follow(chain->steps[i], flow, verdict);
    }
}

static void add_copy(const struct giving *giving, const struct tdm_copied_flow *copied)
{
    struct tdm_copying *copying = giving->copying;
    struct tdm_chain *chain = copying->chain;
    const struct tdm_record_head *head = &copied->record.head;
    uint32_t idle = head->idle;
    if (head->verdict == TDM_SAVED_UNACCEPTED || idle > tdm_flow_state_timeout(head->state))
        return;
    if (!tdm_flow_table_make_room_for_copy(table_of(copying), head->alias ? 2 : 1,
                                           chain->tracker.now)) {
        copying->counted.no_room++;
        return;
    }
    struct tdm_flow *flow =
        tdm_record_copy(&giving->source, &copied->record, chain->tracker.now - idle);
    if (!flow) {
        copying->counted.unusable++;
        return;
    }
    if (copied->carried) /* its carrier decides when it has been idle for too long */
        tdm_flow_table_touch(table_of(copying), flow, flow->state, chain->tracker.now);
    flow->edition = chain->sweep.edition;
    *tdm_copying_carriage(copying, flow) =
        (struct carriage){.known = true,
                          .opened = copied->opened,
                          .guessed = copied->guessed,
                          .carrier = copied->carried ? giving->sender : 0,
                          .away = BOTH_ENDS};
    tell_steps(chain, flow, head->verdict);
    tdm_recovery_note_flow(chain, flow);
}

/* The SYN has crossed the peer, and its answer may come here. */
static void take_syn(struct tdm_flow *flow, const struct tdm_record_head *head)
{
    flow->tcp.syn_seq = head->syn_seq;
    flow->tcp.opener = head->opener;
    flow->tcp.handshake = head->handshake;
}

static enum tdm_flow_state merge_connection(struct tdm_flow *flow, const struct carriage *carriage,
                                            const struct tdm_copied_flow *copied)
{
    const struct tdm_record_head *head = &copied->record.head;
    struct tdm_flow_tcp *tcp = &flow->tcp;
    bool same_syn = tcp->syn_seq == head->syn_seq;
    if (same_syn ? head->handshake > tcp->handshake
                 : tcp->handshake == TDM_HANDSHAKE_UNSEEN ||
                       (copied->carried && head->handshake == TDM_HANDSHAKE_ASKED))
        take_syn(flow, head);
    for (unsigned end = 0; end < 2; end++) {
        if ((copied->carried & ~carriage->here) >> end & 1)
            tcp->next_seq[end] = head->next_seq[end];
    }
    tcp->fin |= head->fin;
    tcp->reset = (tcp->reset & ~copied->carried) | (head->reset & copied->carried);
    if (tcp->blocked)
        tcp->fin = tcp->reset = 0;
    if (tcp->reset || tcp->fin == BOTH_ENDS)
        return TDM_FLOW_CLOSED;
    return flow->state == TDM_FLOW_ESTABLISHED || head->state == TDM_FLOW_ESTABLISHED
               ? TDM_FLOW_ESTABLISHED
               : TDM_FLOW_OPENING;
}

static void merge(const struct giving *giving, struct tdm_flow *flow, struct carriage *carriage,
                  const struct tdm_copied_flow *copied)
{
    struct tdm_copying *copying = giving->copying;
    struct tdm_chain *chain = copying->chain;
    const struct tdm_record_head *head = &copied->record.head;
    bool is_tcp = copied->record.key.proto == IPPROTO_TCP;
    bool knows_opening = flow->tcp.handshake != TDM_HANDSHAKE_UNSEEN;
    if (head->handshake != TDM_HANDSHAKE_UNSEEN && !copied->guessed) {
        carriage->opened = copied->opened;
        carriage->guessed = false;
    }
    /* This host has had to guess which end is the client. */
    if (!knows_opening && head->handshake != TDM_HANDSHAKE_UNSEEN) {
        flow->initiator = head->initiator;
        flow->initiator_side = head->initiator_side;
        carriage->pick_up.due = true;
    }
    if (copied->carried)
        carriage->carrier = giving->sender;
    tdm_moves_cede(copying, flow, copied->carried);
    flow->heard |= head->heard;
    uint16_t marks = flow->marks;
    flow->marks |= tdm_record_marks(&giving->source, head->marks);
    if (head->verdict == TDM_SAVED_BLOCKED)
        tell_steps(chain, flow, head->verdict);
    enum tdm_flow_state state = flow->heard == BOTH_ENDS ? TDM_FLOW_ANSWERED : flow->state;
    if (is_tcp)
        state = merge_connection(flow, carriage, copied);
    tell_steps(chain, flow, head->verdict);
    /* Two hosts that share a flow must not keep it alive by telling each other of it. */
    if (state != flow->state || (flow->copy && copied->carried))
        tdm_flow_table_touch(table_of(copying), flow, state, chain->tracker.now);
    if (flow->marks != marks)
        tdm_recovery_note_flow(chain, flow);
    if (flow->offload)
        tdm_offload_review_soon(chain->offload);
}

/* Whether what the peer has is to take the place of all that this host knows. */
static bool supersedes(const struct tdm_copied_flow *copied, enum age age,
                       const struct tdm_copied_flow *own)
{
    const struct tdm_record_head *head = &copied->record.head, *own_head = &own->record.head;
    bool blocked = own_head->verdict == TDM_SAVED_BLOCKED;
    /* Anyone can forge a SYN, so only its answer ends a connection. */
    if (age == LATER)
        return head->handshake != TDM_HANDSHAKE_ASKED ||
               (!blocked && own_head->state != TDM_FLOW_ESTABLISHED);
    if (blocked || !copied->carried)
        return false;
    if (head->verdict == TDM_SAVED_UNACCEPTED)
        return !own->carried && copied->opened == own->opened;
    /* The steps then hear of its bindings and its back end afresh. */
    return head->translation_count && (!own->carried || !own_head->translation_count);
}

/* The flow that has the item's key as its first, or NULL. */
static struct tdm_flow *find(struct tdm_copying *copying, const struct tdm_flow_key *key)
{
    struct tdm_flow_table *table = table_of(copying);
    struct tdm_flow *flow =
        tdm_flow_table_check(table, tdm_flow_table_find(table, key), copying->chain->tracker.now);
    if (flow && copying->chain->sweep.running)
        tdm_sweep_flow(copying->chain, flow);
    return flow && memcmp(tdm_flow_table_key(table, flow), key, sizeof *key) == 0 ? flow : NULL;
}

/* In the state in which its carrier has it, which tells a nat step whether to keep the binding. */
static void end_as(struct tdm_copying *copying, struct tdm_flow *flow,
                   const struct tdm_copied_flow *copied)
{
    struct tdm_flow_table *table = table_of(copying);
    uint32_t now = copying->chain->tracker.now;
    tdm_flow_table_touch(table, flow, copied->record.head.state, now);
    tdm_flow_table_remove(table, flow);
}

/* A translation's keys may have been those of a copy whose end has not been heard of. */
static void clear_way(struct tdm_copying *copying, const struct tdm_flow_key *key)
{
    struct tdm_flow *flow = tdm_flow_table_find(table_of(copying), key);
    if (flow && !tdm_copying_carriage(copying, flow)->here && !flow->tcp.blocked)
        tdm_flow_table_remove(table_of(copying), flow);
}

static void give_flow(const struct giving *giving, const struct tdm_copied_flow *copied)
{
    struct tdm_copying *copying = giving->copying;
    struct tdm_flow *flow = find(copying, &copied->record.key);
    tdm_copying_see_stamp(copying, copied->opened);
    if (flow) {
        struct carriage *carriage = tdm_copying_carriage(copying, flow);
        struct tdm_copied_flow own;
        tdm_copying_describe(copying, flow, &own);
        enum age age = age_of(copied, flow, carriage);
        if (age == EARLIER)
            return;
        if (!supersedes(copied, age, &own)) {
            if (age == SAME)
                merge(giving, flow, carriage, copied);
            else
                take_syn(flow, &copied->record.head);
            return;
        }
        end_as(copying, flow, copied);
    }
    if (copied->carried)
        clear_way(copying, &copied->record.key);
    if (copied->carried && copied->record.head.alias)
        clear_way(copying, &copied->record.alias);
    add_copy(giving, copied);
}

static void give_end(const struct giving *giving, const struct tdm_copied_flow *copied)
{
    struct tdm_copying *copying = giving->copying;
    struct tdm_flow *flow = find(copying, &copied->record.key);
    if (!flow)
        return;
    const struct carriage *carriage = tdm_copying_carriage(copying, flow);
    if (carriage->here) { /* the other peers may have ended their copies */
        copying->giving = false;
        tdm_copying_note_flow(copying, flow);
        copying->giving = true;
        return;
    }
    struct tdm_copied_flow own;
    tdm_copying_describe(copying, flow, &own);
    bool would_lift = own.record.head.verdict == TDM_SAVED_BLOCKED &&
                      copied->record.head.verdict != TDM_SAVED_BLOCKED;
    if (!would_lift && age_of(copied, flow, carriage) != EARLIER &&
        (!carriage->carrier || carriage->carrier == giving->sender))
        end_as(copying, flow, copied);
}

static void give_binding(struct tdm_chain *chain, struct tdm_saved_binding binding)
{
    binding.until += (uint32_t)(chain->time_ns / TDM_SECOND);
    tdm_record_restore_binding(chain, &binding);
}

static void give_preface(struct giving *giving, const struct tdm_copy_preface *preface)
{
    struct tdm_record_preface names = {0};
    memcpy(names.mark_names, preface->mark_names, sizeof names.mark_names);
    giving->source = tdm_record_source(giving->copying->chain, &names);
    giving->sender = preface->sender;
}

/* False if the item is another shard's to count. */
static bool give_item(const struct giving *giving, const struct tdm_copy_item *item,
                      unsigned flows_shard)
{
    struct tdm_chain *chain = giving->copying->chain;
    unsigned shard = chain->shard_index;
    switch (item->kind) {
    case TDM_COPY_FLOW:
    case TDM_COPY_FLOW_END:
        if (flows_shard != shard)
            return false;
        (item->kind == TDM_COPY_FLOW ? give_flow : give_end)(giving, &item->flow);
        return true;
    case TDM_COPY_BINDING:
        if (tdm_record_binding_shard(chain, &item->binding) != shard)
            return false;
        give_binding(chain, item->binding);
        return true;
    case TDM_COPY_BLOCK:
        if (shard == 0)
            tdm_copying_give_block(giving->copying, &item->block);
        return shard == 0;
    case TDM_COPY_NEIGHBOUR:
        tdm_neighbours_adopt(chain, &item->neighbour);
        return shard == 0;
    default:
        return false;
    }
}

void tdm_copying_assign(const struct tdm_chain *chain, const uint8_t *batch, size_t len,
                        uint8_t *shards)
{
    struct tdm_copy_item item;
    for (size_t at = 0, used; (used = tdm_copy_item_read(&item, batch + at, len - at));
         at += used) {
        bool is_flow = item.kind == TDM_COPY_FLOW || item.kind == TDM_COPY_FLOW_END;
        shards[at] = is_flow ? (uint8_t)tdm_record_shard(chain, &item.flow.record) : 0;
    }
}

bool tdm_copying_give(struct tdm_copying *copying, const uint8_t *batch, size_t len,
                      const uint8_t *shards)
{
    struct giving giving = {.copying = copying};
    copying->giving = copying->waiting.stirred = true;
    struct tdm_copy_item item;
    size_t at = 0;
    for (size_t used; (used = tdm_copy_item_read(&item, batch + at, len - at)); at += used) {
        if (item.kind == TDM_COPY_PREFACE)
            give_preface(&giving, &item.preface);
        else if (giving.sender)
            copying->counted.received += give_item(&giving, &item, shards[at]);
        else
            break;
    }
    copying->giving = false;
    return at == len;
}
