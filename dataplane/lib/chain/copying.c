/* Notes what the peers are to be told, and writes it into batches. */
#include "chain/copying_state.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/control.h"
#include "chain/shard.h"

enum { PEERS_SECONDS = 4 };

/* A copy times out like any flow, so its carrier tells of it again well before that. */
enum { REFRESH_SECONDS = 5, REFRESH_FLOWS = 4096, REFRESHES_IN_TIMEOUT = 3 };
#define REFRESH_PAUSE_NS (10 * TDM_MILLISECOND)

/* A page is written between two bursts, so its search is bounded too. */
enum { PAGE_SEARCH_MAX = 1 << 14 };

/* No peer's clock may take this one's stamps further ahead. */
#define SKEW_MAX_NS (TDM_SECOND * 24 * 3600)

bool tdm_copying_start(struct tdm_chain *chain, uint32_t sender)
{
    if (chain->copying)
        return true;
    struct tdm_copying *copying = calloc(1, sizeof *copying);
    if (!copying)
        return false;
    copying->chain = chain;
    copying->sender = sender;
    copying->first_flow = tdm_flow_table_next_id(chain->tracker.flows);
    copying->waiting.round = 1;
    copying->requests.waiter = -1;
    copying->carriages =
        calloc(tdm_flow_table_stats(chain->tracker.flows)->capacity, sizeof *copying->carriages);
    copying->block_orders = tdm_block_orders_create();
    if (copying->carriages && copying->block_orders)
        chain->copying = copying;
    else
        tdm_copying_destroy(copying);
    return chain->copying != NULL;
}

void tdm_copying_destroy(struct tdm_copying *copying)
{
    if (!copying)
        return;
    for (unsigned i = 0; i < copying->waiting.count; i++)
        rte_pktmbuf_free(tdm_buffer_mbuf(copying->waiting.buffers[i]));
    if (copying->requests.waiter >= 0)
        close(copying->requests.waiter);
    free(copying->block_orders);
    free(copying->carriages);
    free(copying);
}

void tdm_copying_count_peers(struct tdm_copying *copying, unsigned peers)
{
    copying->peers_until = peers ? copying->chain->tracker.now + PEERS_SECONDS : 0;
}

uint64_t tdm_copying_new_stamp(struct tdm_copying *copying)
{
    return copying->stamp = RTE_MAX(copying->stamp + 1, copying->chain->time_ns);
}

void tdm_copying_see_stamp(struct tdm_copying *copying, uint64_t stamp)
{
    if (stamp > copying->stamp && stamp < copying->chain->time_ns + SKEW_MAX_NS)
        copying->stamp = stamp;
}

static struct carriage *carriage_at(const struct tdm_copying *copying, const struct tdm_flow *flow)
{
    return &copying->carriages[tdm_flow_table_index(table_of(copying), flow)];
}

struct carriage *tdm_copying_carriage(struct tdm_copying *copying, const struct tdm_flow *flow)
{
    struct carriage *carriage = carriage_at(copying, flow);
    if (likely(carriage->known))
        return carriage;
    const struct tdm_chain *chain = copying->chain;
    bool earlier = tdm_flow_is_before(flow, copying->first_flow);
    /* One that was saved, and has had no packet since, may have moved in the meantime. */
    bool restored = earlier && !flow->packets;
    *carriage = (struct carriage){
        .known = true,
        .guessed = earlier,
        .opened = earlier ? chain->time_ns - (chain->tracker.now - flow->last_seen) * TDM_SECOND
                          : tdm_copying_new_stamp(copying),
        .here = restored ? 0 : flow->heard,
        .away = restored ? BOTH_ENDS : 0};
    return carriage;
}

static bool is_muted(const struct tdm_copying *copying)
{
    return copying->giving || copying->ending_copy;
}

static uint32_t changed_count(const struct tdm_copying *copying)
{
    return copying->changed_tail - copying->changed_head;
}

/* Whether a flood of flows that get no answer must leave the rest of a queue to the others. */
static bool gives_way(const struct tdm_flow *flow, size_t used, size_t room)
{
    return used >= room / 2 && !flow->tcp.blocked &&
           (flow->state == TDM_FLOW_OPENING || flow->state == TDM_FLOW_UNANSWERED);
}

void tdm_copying_note_flow(struct tdm_copying *copying, struct tdm_flow *flow)
{
    if (is_muted(copying))
        return;
    struct carriage *carriage = tdm_copying_carriage(copying, flow);
    if (carriage->changed || gives_way(flow, changed_count(copying), CHANGED_MAX))
        return;
    if (changed_count(copying) == CHANGED_MAX) {
        copying->counted.overflows++;
        return;
    }
    carriage->changed = true;
    copying->changed[copying->changed_tail++ % CHANGED_MAX] =
        tdm_flow_table_index(table_of(copying), flow);
}

void tdm_copying_note(struct tdm_copying *copying, const struct tdm_copy_item *item)
{
    if (is_muted(copying))
        return;
    if (copying->noted_len + TDM_COPY_ITEM_MAX > NOTED_BYTES)
        copying->counted.overflows++;
    else
        copying->noted_len += tdm_copy_item_write(item, copying->noted + copying->noted_len);
}

static struct tdm_saved_binding from_now(const struct tdm_copying *copying,
                                         struct tdm_saved_binding binding)
{
    uint32_t left = binding.until - (uint32_t)(copying->chain->time_ns / TDM_SECOND);
    binding.until = RTE_MIN(left, (uint32_t)TDM_BINDING_SECONDS_MAX);
    return binding;
}

void tdm_copying_note_binding(struct tdm_copying *copying, const struct tdm_saved_binding *binding)
{
    tdm_copying_note(copying, &(struct tdm_copy_item){.kind = TDM_COPY_BINDING,
                                                      .binding = from_now(copying, *binding)});
}

void tdm_copying_note_neighbour(struct tdm_copying *copying,
                                const struct tdm_known_neighbour *neighbour)
{
    tdm_copying_note(copying,
                     &(struct tdm_copy_item){.kind = TDM_COPY_NEIGHBOUR, .neighbour = *neighbour});
}

/* Never 0. */
static uint16_t summary_of(const struct tdm_flow *flow, const struct carriage *carriage)
{
    return (uint16_t)(1 | flow->state << 1 | flow->tcp.handshake << 4 | flow->tcp.fin << 6 |
                      flow->tcp.reset << 8 | carriage->here << 10);
}

void tdm_copying_leaving(struct tdm_copying *copying, struct tdm_buffer *const *buffers,
                         unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        const struct tdm_buffer *buffer = buffers[i];
        struct tdm_flow *flow = tdm_buffer_flow(buffer);
        if (!flow || flow->copy || (buffer->flags & TDM_B_MADE))
            continue;
        struct carriage *carriage = tdm_copying_carriage(copying, flow);
        if (buffer->track.flags & TDM_T_REOPENS) {
            carriage->opened = tdm_copying_new_stamp(copying);
            carriage->guessed = false;
            carriage->pick_up = (struct pick_up){0};
        }
        if (buffer->track.flags & (TDM_T_NEW_SYN | TDM_T_OPENS)) {
            tdm_awaiting_note_scale(&carriage->windows, buffer);
            carriage->told = 0;
        }
        if (carriage->told != summary_of(flow, carriage)) {
            carriage->told = summary_of(flow, carriage);
            tdm_copying_note_flow(copying, flow);
        }
    }
}

void tdm_copying_describe(struct tdm_copying *copying, struct tdm_flow *flow,
                          struct tdm_copied_flow *copied)
{
    const struct tdm_chain *chain = copying->chain;
    const struct carriage *carriage = tdm_copying_carriage(copying, flow);
    tdm_record_describe(&copied->record, copying->chain, flow);
    for (unsigned i = 0; copied->record.key.proto != IPPROTO_TCP && i < chain->step_count; i++) {
        const struct tdm_saving *saving = tdm_saving_of(chain->steps[i]);
        if (saving->blocks_datagrams && saving->blocks_datagrams(chain->steps[i], flow))
            copied->record.head.verdict = TDM_SAVED_BLOCKED;
    }
    copied->opened = carriage->opened;
    copied->guessed = carriage->guessed;
    copied->carried = carriage->here;
}

void tdm_copying_flow_ending(struct tdm_copying *copying, struct tdm_flow *flow)
{
    const struct carriage *carriage = carriage_at(copying, flow);
    copying->ending_copy = flow->copy;
    if (!carriage->told_at || !carriage->here || gives_way(flow, copying->noted_len, NOTED_BYTES))
        return;
    struct tdm_copy_item item = {.kind = TDM_COPY_FLOW_END};
    tdm_copying_describe(copying, flow, &item.flow);
    tdm_copying_note(copying, &item);
}

void tdm_copying_flow_ended(struct tdm_copying *copying, struct tdm_flow *flow)
{
    copying->ending_copy = false;
    *carriage_at(copying, flow) = (struct carriage){0};
}

static void refresh_some(struct tdm_copying *copying)
{
    struct tdm_flow_table *table = table_of(copying);
    uint32_t now = copying->chain->tracker.now, reach = tdm_flow_table_stats(table)->reach;
    if (copying->refresh.next >= reach && now - copying->refresh.began_at >= REFRESH_SECONDS) {
        copying->refresh.began_at = now;
        copying->refresh.next = 0;
    }
    uint32_t end = RTE_MIN(reach, copying->refresh.next + REFRESH_FLOWS);
    while (copying->refresh.next < end && changed_count(copying) < CHANGED_MAX / 4) {
        const struct carriage *carriage = &copying->carriages[copying->refresh.next];
        struct tdm_flow *flow = carriage->here && carriage->told_at
                                    ? tdm_flow_table_at(table, copying->refresh.next)
                                    : NULL;
        if (flow && flow->state != TDM_FLOW_CLOSED &&
            now - carriage->told_at >= tdm_flow_state_timeout(flow->state) / REFRESHES_IN_TIMEOUT)
            tdm_copying_note_flow(copying, flow);
        copying->refresh.next++;
    }
}

void tdm_copying_poll(struct tdm_copying *copying, uint64_t now_ns)
{
    copying->now_ns = now_ns;
    if (copying->waiting.count)
        tdm_awaiting_poll(copying);
    if (now_ns >= copying->refresh.due_ns) {
        copying->refresh.due_ns = now_ns + REFRESH_PAUSE_NS;
        refresh_some(copying);
    }
    if (!copying->requests.announced && tdm_copying_has_news(copying))
        tdm_copy_requests_announce(copying);
}

struct batch {
    uint8_t *bytes;
    size_t len, room, preface_len;
};

static struct batch begin_batch(const struct tdm_copying *copying, uint8_t *bytes, size_t room)
{
    struct tdm_copy_item item = {.kind = TDM_COPY_PREFACE, .preface.sender = copying->sender};
    for (unsigned i = 0; i < TDM_MARKS_MAX; i++)
        memcpy(item.preface.mark_names[i], copying->chain->mark_names[i], TDM_MARK_NAME_MAX);
    size_t len = tdm_copy_item_write(&item, bytes);
    return (struct batch){bytes, len, room, len};
}

static bool has_room(const struct batch *batch)
{
    return batch->len + TDM_COPY_ITEM_MAX <= batch->room;
}

static size_t end_batch(const struct batch *batch)
{
    return batch->len > batch->preface_len ? batch->len : 0;
}

static void put(struct tdm_copying *copying, struct batch *batch, const struct tdm_copy_item *item)
{
    batch->len += tdm_copy_item_write(item, batch->bytes + batch->len);
    copying->counted.sent++;
}

/* That a flow is not accepted is news only to those who have been told otherwise. */
static void put_flow(struct tdm_copying *copying, struct batch *batch, struct tdm_flow *flow,
                     bool to_all)
{
    struct carriage *carriage = tdm_copying_carriage(copying, flow);
    struct tdm_copy_item item = {.kind = TDM_COPY_FLOW};
    tdm_copying_describe(copying, flow, &item.flow);
    if (item.flow.record.head.verdict == TDM_SAVED_UNACCEPTED && !carriage->told_at &&
        !carriage->carrier)
        return;
    put(copying, batch, &item);
    if (to_all || !carriage->told_at)
        carriage->told_at = RTE_MAX(copying->chain->tracker.now, 1u);
}

/* These go first, since a flow's end is older than a new flow on the same ports. */
static void put_noted(struct tdm_copying *copying, struct batch *batch)
{
    size_t taken = 0, room = RTE_MIN(copying->noted_len, batch->room - batch->len);
    for (size_t len; (len = tdm_copy_item_fits(copying->noted + taken, room - taken)); taken += len)
        copying->counted.sent++;
    memcpy(batch->bytes + batch->len, copying->noted, taken);
    batch->len += taken;
    copying->noted_len -= taken;
    memmove(copying->noted, copying->noted + taken, copying->noted_len);
}

size_t tdm_copying_take(struct tdm_copying *copying, uint8_t *bytes, size_t room)
{
    struct batch batch = begin_batch(copying, bytes, room);
    put_noted(copying, &batch);
    while (changed_count(copying) && has_room(&batch)) {
        uint32_t index = copying->changed[copying->changed_head++ % CHANGED_MAX];
        if (copying->carriages[index].changed) /* or it has ended since */
            put_flow(copying, &batch, tdm_flow_table_at(table_of(copying), index), true);
        copying->carriages[index].changed = false;
    }
    return end_batch(&batch);
}

bool tdm_copying_has_news(const struct tdm_copying *copying)
{
    return changed_count(copying) || copying->noted_len;
}

/* The high half of a full copy's cursor. Each step's bindings are a part. */
enum { PART_BLOCKS, PART_NEIGHBOURS, PART_FLOWS, PART_BINDINGS };

/* Looks at what comes next in one part of a full copy. False at that part's end. */
static bool put_next(struct tdm_copying *copying, struct batch *batch, unsigned part, uint32_t *at)
{
    struct tdm_chain *chain = copying->chain;
    if (part == PART_FLOWS) {
        if (*at >= tdm_flow_table_stats(table_of(copying))->reach)
            return false;
        struct tdm_flow *flow = tdm_flow_table_at(table_of(copying), (*at)++);
        if (flow)
            put_flow(copying, batch, flow, false);
        return true;
    }
    struct tdm_copy_item item;
    bool found;
    if (part == PART_BLOCKS) {
        item.kind = TDM_COPY_BLOCK;
        found = chain->shard_index == 0 && tdm_copying_next_block(copying, at, &item.block);
    } else if (part == PART_NEIGHBOURS) {
        item.kind = TDM_COPY_NEIGHBOUR;
        found = tdm_neighbours_next(chain, at, &item.neighbour);
    } else {
        const struct tdm_step *step = chain->steps[part - PART_BINDINGS];
        const struct tdm_saving *saving = tdm_saving_of(step);
        item.kind = TDM_COPY_BINDING;
        found = saving->next_binding && saving->next_binding(step, at, &item.binding);
        if (found)
            item.binding = from_now(copying, item.binding);
    }
    if (found)
        put(copying, batch, &item);
    return found;
}

size_t tdm_copying_take_all(struct tdm_copying *copying, uint64_t *cursor, uint8_t *bytes,
                            size_t room)
{
    struct batch batch = begin_batch(copying, bytes, room);
    uint64_t part = *cursor >> 32, parts = PART_BINDINGS + copying->chain->step_count;
    uint32_t at = (uint32_t)*cursor;
    for (unsigned seen = 0; part < parts && seen < PAGE_SEARCH_MAX && has_room(&batch); seen++) {
        if (!put_next(copying, &batch, (unsigned)part, &at)) {
            part++;
            at = 0;
        }
    }
    *cursor = part < parts ? part << 32 | at : TDM_COPYING_END;
    return end_batch(&batch);
}

json_t *tdm_copying_report(const struct tdm_copying *copying)
{
    const struct tdm_flow_table_stats *stats = tdm_flow_table_stats(table_of(copying));
    json_t *out = json_object();
    tdm_json_set_count(out, "held", stats->copies);
    tdm_json_set_count(out, "picked_up", copying->counted.picked_up);
    tdm_json_set_count(out, "no_room", copying->counted.no_room + stats->copies_evicted);
    tdm_json_set_count(out, "unusable", copying->counted.unusable);
    tdm_json_set_count(out, "overflows", copying->counted.overflows);
    tdm_json_set_count(out, "sent", copying->counted.sent);
    tdm_json_set_count(out, "received", copying->counted.received);
    tdm_json_set_count(out, "waited", copying->counted.waited);
    tdm_json_set_count(out, "waited_in_vain", copying->counted.waited_in_vain);
    return out;
}
