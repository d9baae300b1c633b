/* The life of an offloaded flow: its routes, its counts, and what brings it back. */
#include "chain/offload_table.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "chain/capturing.h"
#include "chain/neighbours.h"
#include "chain/trace.h"
#include "match/blocklist.h"

enum { ENTRIES_A_TURN = 128, BOTH_ENDS = 3 };

/* If more flows than this must stop together, it is quicker to take all back. */
enum { STOPPED_SINGLY_MAX = 128 };

#define REVIEW_NS (100 * TDM_MILLISECOND)
#define REPEAT_NS (250 * TDM_MILLISECOND)
#define IDLE_NS (5 * TDM_SECOND)

/* Until its `match` has been asked, a step may see any flow. */
static bool may_see(const struct tdm_step *step, const struct tdm_flow *flow)
{
    uint8_t bit = (uint8_t)(1u << step->slot);
    return (!step->marks || (flow->marks & step->marks)) &&
           (!step->match || !(flow->decided & bit) || (flow->chosen & bit));
}

static bool are_steps_done(const struct tdm_chain *chain, struct tdm_flow *flow)
{
    for (unsigned i = 0; i < chain->step_count; i++) {
        struct tdm_step *step = chain->steps[i];
        if (may_see(step, flow) && !(step->kind->done_with && step->kind->done_with(step, flow)))
            return false;
    }
    return true;
}

bool tdm_offload_is_allowed(const struct tdm_chain *chain, struct tdm_flow *flow)
{
    return (flow->state == TDM_FLOW_ESTABLISHED || flow->state == TDM_FLOW_ANSWERED) &&
           !flow->local && !chain->sweep.running && are_steps_done(chain, flow) &&
           (!chain->capturing || tdm_capturing_done_with(chain->capturing, flow));
}

/* The lowest that no shard uses, or -1. */
static int take_number(struct tdm_offload *offload)
{
    for (unsigned word = 0; word < flows_max(offload) / NUMBERS_A_WORD; word++) {
        _Atomic uint64_t *taken = &offload->common->taken[word];
        for (uint64_t bits = *taken; ~bits;) {
            unsigned bit = (unsigned)__builtin_ctzll(~bits);
            if (atomic_compare_exchange_weak(taken, &bits, bits | UINT64_C(1) << bit))
                return (int)(word * NUMBERS_A_WORD + bit);
        }
    }
    return -1;
}

struct entry *tdm_offload_add_entry(struct tdm_offload *offload, struct tdm_flow *flow)
{
    int index = take_number(offload);
    if (index < 0)
        return NULL;
    offload->used++;
    offload->reach = RTE_MAX(offload->reach, (unsigned)index + 1);
    offload->entries[index] = (struct entry){.flow = {flow, flow->id},
                                             .used = true,
                                             .recalls = offload->chain->recalls,
                                             .active_ns = offload->now_ns};
    flow->offload = (uint16_t)(index + 1);
    return &offload->entries[index];
}

static void free_if_ended(struct tdm_offload *offload, struct entry *entry)
{
    if (!entry->used || entry->routes[TDM_INSIDE].state || entry->routes[TDM_OUTSIDE].state)
        return;
    struct tdm_flow *flow = tdm_flow_deref(entry->flow);
    if (flow)
        flow->offload = 0;
    entry->used = false;
    offload->used--;
    size_t index = (size_t)(entry - offload->entries);
    offload->common->taken[index / NUMBERS_A_WORD] &= ~(UINT64_C(1) << index % NUMBERS_A_WORD);
}

static void send_order(struct tdm_offload *offload, struct route *route)
{
    route->order.action = route->state == ROUTE_ENDING ? TDM_ORDER_REMOVE : TDM_ORDER_ADD;
    route->ordered_ns = offload->now_ns;
    tdm_offload_send_order(offload, &route->order);
}

void tdm_offload_start_route(struct tdm_offload *offload, struct entry *entry, enum tdm_side side)
{
    struct route *route = &entry->routes[side];
    struct tdm_order *order = &route->order;
    if (order->arriving.ttl == order->leaving.ttl)
        order->arriving.ttl = order->leaving.ttl = 0;
    if (memcmp(order->arriving.macs[0], order->leaving.macs[0], TDM_MAC_LEN) != 0)
        route->neighbour = tdm_neighbours_in_use(offload->chain, !side, order->leaving.macs[0]);
    order->route = (uint16_t)(2 * (entry - offload->entries) + side);
    order->serial = ++offload->last_serial;
    route->state = ROUTE_ORDERED;
    send_order(offload, route);
    if (order->arriving.proto == IPPROTO_TCP)
        entry->flow.flow->tcp.unsure = BOTH_ENDS;
}

static void set_state(struct tdm_offload *offload, struct route *route, enum route_state state)
{
    const struct tdm_route_headers *leaving = &route->order.leaving;
    unsigned bucket = bucket_of(tdm_get16(leaving->ports[0]), tdm_get16(leaving->ports[1]));
    int change = (state == ROUTE_ENDING) - (route->state == ROUTE_ENDING);
    offload->ending += (unsigned)change;
    offload->ending_by_ports[bucket] += (uint16_t)change;
    route->state = (uint8_t)state;
}

static bool has_run(const struct entry *entry)
{
    return entry->routes[TDM_INSIDE].running_ns || entry->routes[TDM_OUTSIDE].running_ns;
}

void tdm_offload_take_back(struct tdm_offload *offload, struct entry *entry, enum haste haste)
{
    offload->taken_back += !entry->recalled && has_run(entry);
    entry->recalled = true;
    for (struct route *route = entry->routes; route < entry->routes + 2; route++) {
        bool hurries = haste == AT_ONCE && route->state == ROUTE_ENDING && !route->order.urgent;
        if (route->state == ROUTE_ORDERED || route->state == ROUTE_RUNNING || hurries) {
            route->order.urgent = haste == AT_ONCE;
            set_state(offload, route, ROUTE_ENDING);
            send_order(offload, route);
        }
    }
    free_if_ended(offload, entry);
}

void tdm_offload_flow_ended(struct tdm_offload *offload, struct tdm_flow *flow)
{
    tdm_offload_take_back(offload, entry_of(offload, flow), AT_ONCE);
}

void tdm_offload_forget_all(struct tdm_offload *offload)
{
    for (struct entry *entry = offload->entries; entry < offload->entries + offload->reach;
         entry++) {
        if (!entry->used)
            continue;
        set_state(offload, &entry->routes[TDM_INSIDE], ROUTE_UNUSED);
        set_state(offload, &entry->routes[TDM_OUTSIDE], ROUTE_UNUSED);
        tdm_offload_take_back(offload, entry, SOON);
    }
}

/* As if the packets had crossed the chain. */
static void count(struct tdm_chain *chain, struct tdm_flow *flow, enum tdm_side side,
                  enum tdm_path path, struct tdm_traffic traffic)
{
    chain->packets_in[side] += traffic.packets;
    chain->packets_out += traffic.packets;
    chain->bytes_in += traffic.bytes;
    chain->paths[path].packets += traffic.packets;
    chain->paths[path].bytes += traffic.bytes;
    if (!flow)
        return;
    flow->packets += traffic.packets;
    flow->bytes += traffic.bytes;
    tdm_flow_table_touch(chain->tracker.flows, flow, flow->state, chain->tracker.now);
    for (unsigned i = 0; i < chain->step_count; i++) {
        struct tdm_step *step = chain->steps[i];
        if (step->kind->count_offloaded && may_see(step, flow))
            step->kind->count_offloaded(step, flow, side, traffic);
    }
}

void tdm_offload_take_tally(struct tdm_offload *offload, const struct tdm_tally *tally)
{
    struct entry *entry = &offload->entries[tally->route / 2];
    enum tdm_side side = tally->route % 2;
    struct route *route = &entry->routes[side];
    if (route->state == ROUTE_UNUSED || route->order.serial != tally->serial)
        return;
    struct tdm_flow *flow = tdm_flow_deref(entry->flow);
    if (tally->traffic.packets > route->counted.packets) {
        struct tdm_traffic more = {tally->traffic.packets - route->counted.packets,
                                   tally->traffic.bytes - route->counted.bytes};
        count(offload->chain, flow, side, tally->path, more);
        route->counted = tally->traffic;
        entry->active_ns = offload->now_ns;
    }
    if (tally->state != TDM_TALLY_RUNNING) {
        if (tally->state == TDM_TALLY_REFUSED && flow && !flow->found_no_room) {
            flow->found_no_room = true;
            offload->refused++;
        }
        set_state(offload, route, ROUTE_UNUSED);
        tdm_offload_take_back(offload, entry, SOON);
    } else if (route->state == ROUTE_ORDERED) {
        offload->started += !has_run(entry);
        route->state = ROUTE_RUNNING;
        route->path = tally->path;
        route->running_ns = offload->now_ns;
    }
}

static bool is_blocked(const struct tdm_chain *chain, const struct tdm_route_headers *headers)
{
    return chain->blocklist && (tdm_blocklist_holds(chain->blocklist, headers->family,
                                                    headers->addresses[0], chain->tracker.now) ||
                                tdm_blocklist_holds(chain->blocklist, headers->family,
                                                    headers->addresses[1], chain->tracker.now));
}

static bool is_outdated(struct tdm_chain *chain, const struct route *route)
{
    const struct tdm_order *order = &route->order;
    return route->state != ROUTE_UNUSED &&
           (is_blocked(chain, &order->arriving) || is_blocked(chain, &order->leaving) ||
            (route->neighbour &&
             !tdm_neighbours_keep(chain, route->neighbour, order->leaving.macs[0])));
}

static bool must_stop(struct tdm_chain *chain, const struct entry *entry)
{
    struct tdm_flow *flow = tdm_flow_deref(entry->flow);
    return !flow || entry->recalls != chain->recalls || !are_steps_done(chain, flow) ||
           is_outdated(chain, &entry->routes[TDM_INSIDE]) ||
           is_outdated(chain, &entry->routes[TDM_OUTSIDE]) ||
           (chain->trace &&
            tdm_trace_wants(chain, flow, tdm_offload_path_of(chain->offload, flow)));
}

static void review_entry(struct tdm_offload *offload, struct entry *entry)
{
    struct tdm_chain *chain = offload->chain;
    if (must_stop(chain, entry)) {
        bool singly = !entry->recalled && entry->recalls == chain->recalls;
        if (singly && ++offload->review.stopped == STOPPED_SINGLY_MAX / chain->shard_count)
            tdm_chain_recall_flows(chain);
        tdm_offload_take_back(offload, entry, AT_ONCE);
    } else if (offload->now_ns - entry->active_ns >= IDLE_NS) {
        tdm_offload_take_back(offload, entry, SOON);
    }
    for (struct route *route = entry->routes; route < entry->routes + 2; route++) {
        bool unanswered = route->state == ROUTE_ORDERED || route->state == ROUTE_ENDING;
        if (unanswered && offload->now_ns - route->ordered_ns >= REPEAT_NS)
            send_order(offload, route);
    }
}

void tdm_offload_review_soon(struct tdm_offload *offload)
{
    offload->review.wanted = true;
}

static void note_blocks(struct tdm_offload *offload)
{
    uint32_t blocks = tdm_blocklist_additions(offload->chain->blocklist);
    offload->review.wanted |= blocks != offload->review.blocks;
    offload->review.blocks = blocks;
}

bool tdm_offload_review(struct tdm_offload *offload)
{
    if (offload->chain->blocklist)
        note_blocks(offload);
    if (offload->review.recalls != offload->chain->recalls) {
        offload->review.recalls = offload->chain->recalls;
        offload->review.wanted = true;
        struct tdm_order all = {.action = TDM_ORDER_REMOVE_ALL, .urgent = true};
        if (offload->used) /* the quick way; each route's own order follows */
            tdm_offload_send_order(offload, &all);
    }
    if (!offload->review.running) {
        if (!offload->used || (!offload->review.wanted && offload->now_ns < offload->review.due_ns))
            return false;
        offload->review.wanted = false;
        offload->review.due_ns = offload->now_ns + REVIEW_NS;
        offload->review.next = offload->review.stopped = 0;
    }
    for (unsigned seen = 0; seen < ENTRIES_A_TURN && offload->review.next < offload->reach;
         seen++) {
        struct entry *entry = &offload->entries[offload->review.next++];
        if (entry->used)
            review_entry(offload, entry);
    }
    offload->review.running = offload->review.next < offload->reach;
    return offload->review.running || offload->review.wanted;
}

enum tdm_path tdm_offload_path_of(const struct tdm_offload *offload, const struct tdm_flow *flow)
{
    for (unsigned side = 0; flow->offload && side < 2; side++) {
        const struct route *route = &offload->entries[flow->offload - 1].routes[side];
        if (route->state == ROUTE_RUNNING)
            return route->path;
    }
    return TDM_PATH_FRONT;
}
