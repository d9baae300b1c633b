#include "chain/gate.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "chain/shard.h"
#include "chain/trace.h"
#include "flow/tcp_state.h"
#include "packet/link_protocol.h"

#define REVIEW_NS (5 * TDM_MILLISECOND)

/* In seconds. */
enum {
    SHARD_PATIENCE = 2,
    LINGER = 5,      /* for which the neighbours may still send to a member that they have used */
    FIRST_WORD = 2,  /* within which neighbours that watch the link are heard */
    BFD_MEMORY = 10, /* a little over the longest time that each takes to miss a neighbour */
    LACP_MEMORY = 95,
};

enum { ANNOUNCEMENTS = 3, RIVAL_SIGNS = 2, LACP_FRAME_MAX = 160 };

enum role { OFF, SPREAD, ACTIVE, STANDBY, ROLES };
static const char *const role_names[ROLES] = {NULL, "spread", "active", "standby"};

enum hold { NO_HOLD, STARTING, COPYING, LINK_DOWN, DRAINING, REMOVED, REPLACED, HOLDS };
static const char *const hold_names[HOLDS] = {NULL,       "starting", "copying", "link_down",
                                              "draining", "removed",  "replaced"};

struct orders {
    uint8_t role, hold;
    bool last_resort : 1, isolated : 1, others_watched : 1;
    uint32_t lease_until; /* or 0 */
};

/* One for all shards. Each time is the second at which something ceases to hold. */
struct common {
    _Atomic struct orders orders;
    atomic_uint inspects_until[TDM_SHARDS_MAX];
    atomic_uint watched_until[2], used_until[2]; /* by the neighbour on each side */
    atomic_uint lingers_until, unheard_until;
    atomic_uint rival_signs; /* since it has been isolated */
};

/* The last frame of LACP that this shard has dropped from one side. */
struct withheld {
    uint32_t until, len;
    uint8_t frame[LACP_FRAME_MAX];
};

struct tdm_gate {
    struct tdm_chain *chain;
    struct common *common;
    uint64_t review_ns;
    unsigned announcements, announced_at;
    struct withheld withheld[2];
};

static bool holds(const struct tdm_gate *gate, const atomic_uint *until)
{
    return gate->chain->tracker.now < atomic_load_explicit(until, memory_order_relaxed);
}

static void set(atomic_uint *until, unsigned second)
{
    if (atomic_load_explicit(until, memory_order_relaxed) != second)
        atomic_store_explicit(until, second, memory_order_relaxed);
}

static void keep(const struct tdm_gate *gate, atomic_uint *until, unsigned seconds)
{
    set(until, gate->chain->tracker.now + seconds);
}

static struct orders orders_of(const struct tdm_gate *gate)
{
    struct orders orders = gate->common->orders;
    if (orders.lease_until && gate->chain->tracker.now >= orders.lease_until)
        return (struct orders){.role = STANDBY, .hold = STARTING};
    if (orders.isolated && gate->common->rival_signs >= RIVAL_SIGNS)
        return (struct orders){.role = STANDBY, .hold = REPLACED};
    return orders;
}

/* A shard that hangs counts as one that cannot. */
static bool all_inspect(const struct tdm_gate *gate)
{
    for (unsigned shard = 0; shard < gate->chain->shard_count; shard++) {
        if (!holds(gate, &gate->common->inspects_until[shard]))
            return false;
    }
    return true;
}

/* NULL while the gate is open. */
static const char *why_shut(const struct tdm_gate *gate, struct orders orders)
{
    if (orders.hold)
        return hold_names[orders.hold];
    if (!orders.last_resort && !all_inspect(gate))
        return "cannot_inspect";
    return orders.role == STANDBY ? "standby" : NULL;
}

static void withhold(struct tdm_gate *gate, const struct tdm_buffer *buffer)
{
    struct withheld *withheld = &gate->withheld[buffer->side];
    if (buffer->packet.len > sizeof withheld->frame)
        return;
    withheld->until = gate->chain->tracker.now + LACP_MEMORY;
    withheld->len = buffer->packet.len;
    memcpy(withheld->frame, buffer->packet.data, withheld->len);
}

/* A switch that has lost its partner speaks only every 30 s, but answers at once. */
static void send_withheld(struct tdm_gate *gate)
{
    for (enum tdm_side side = TDM_INSIDE; side <= TDM_OUTSIDE; side++) {
        struct withheld *withheld = &gate->withheld[side];
        if (gate->chain->tracker.now < withheld->until)
            tdm_chain_emit(gate->chain, withheld->frame, withheld->len, !side, NULL);
        withheld->until = 0;
    }
}

static void review(struct tdm_gate *gate)
{
    struct tdm_chain *chain = gate->chain;
    struct common *common = gate->common;
    struct orders orders = orders_of(gate);
    chain->gated = orders.role != OFF;
    bool silent = orders.role == STANDBY && !holds(gate, &common->lingers_until);
    if (silent && !chain->silent)
        tdm_chain_recall_flows(chain);
    chain->silent = silent;
    if (!chain->gated)
        return;
    bool inspects = true;
    for (unsigned i = 0; i < chain->step_count; i++) {
        const struct tdm_step *step = chain->steps[i];
        inspects &= !step->kind->is_blind || !step->kind->is_blind(step);
    }
    set(&common->inspects_until[chain->shard_index],
        inspects ? chain->tracker.now + SHARD_PATIENCE : 0);
    if (why_shut(gate, orders)) {
        keep(gate, &common->unheard_until, FIRST_WORD);
        set(&common->used_until[TDM_INSIDE], 0);
        set(&common->used_until[TDM_OUTSIDE], 0);
    } else {
        send_withheld(gate);
    }
}

/* So that the switches learn which of their ports now leads to the steps' addresses. */
static void announce(struct tdm_gate *gate)
{
    struct tdm_chain *chain = gate->chain;
    struct orders orders = orders_of(gate);
    if (orders.role != ACTIVE)
        gate->announcements = 0;
    if (orders.role != ACTIVE || gate->announcements == ANNOUNCEMENTS ||
        (gate->announcements && gate->announced_at == chain->tracker.now))
        return;
    gate->announcements++;
    gate->announced_at = chain->tracker.now;
    for (unsigned i = 0; i < chain->step_count; i++) {
        if (chain->steps[i]->kind->announce)
            chain->steps[i]->kind->announce(chain->steps[i]);
    }
}

void tdm_gate_poll(struct tdm_gate *gate, uint64_t now_ns)
{
    if (now_ns < gate->review_ns)
        return;
    gate->review_ns = now_ns + REVIEW_NS;
    review(gate);
    if (gate->chain->shard_index == 0)
        announce(gate);
}

/* True if the frame of LACP or BFD is to cross. */
static bool hear(struct tdm_gate *gate, const struct tdm_buffer *buffer, unsigned memory)
{
    struct common *common = gate->common;
    keep(gate, &common->watched_until[buffer->side], memory);
    if (why_shut(gate, orders_of(gate)))
        return false;
    keep(gate, &common->lingers_until, LINGER);
    if (tdm_link_protocol_says_up(&buffer->packet))
        keep(gate, &common->used_until[buffer->side], memory);
    return true;
}

/* With TDM_DROP_NONE, the frame goes round the steps. */
static void take(struct tdm_chain *chain, struct tdm_buffer *buffer, enum tdm_drop reason)
{
    buffer->uncounted = buffer->packet.len;
    chain->bytes_in += buffer->packet.len;
    if (unlikely(chain->trace))
        tdm_trace_arrived(chain, &buffer, 1);
    if (reason == TDM_DROP_NONE)
        tdm_chain_leave(chain, &buffer, 1);
    else
        tdm_chain_drop_outside_steps(chain, buffer, reason);
}

void tdm_gate_note_rival(struct tdm_gate *gate)
{
    if (orders_of(gate).isolated)
        gate->common->rival_signs++;
}

/* Whether it acknowledges data that has not crossed here. The outside could forge that. */
static bool acknowledges_unseen(struct tdm_chain *chain, const struct tdm_buffer *buffer)
{
    const struct tdm_packet *packet = &buffer->packet;
    if (buffer->side != TDM_INSIDE || !tdm_tcp_acknowledges(packet))
        return false;
    struct tdm_track track = tdm_tracker_peek(&chain->tracker, packet);
    const struct tdm_flow *flow = tdm_flow_deref(track.flow);
    return flow && flow->state == TDM_FLOW_ESTABLISHED && !flow->tcp.unsure && !flow->copy &&
           tdm_tcp_is_after(tdm_tcp_ack(packet), flow->tcp.next_seq[!track.sender]);
}

unsigned tdm_gate_filter(struct tdm_gate *gate, struct tdm_buffer **buffers, unsigned count)
{
    struct tdm_chain *chain = gate->chain;
    bool isolated = orders_of(gate).isolated;
    unsigned kept = 0;
    for (unsigned i = 0; i < count; i++) {
        struct tdm_buffer *buffer = buffers[i];
        enum tdm_link_protocol protocol = tdm_link_protocol_of(&buffer->packet);
        if (protocol == TDM_LINK_LACP || protocol == TDM_LINK_BFD) {
            bool crosses = hear(gate, buffer, protocol == TDM_LINK_BFD ? BFD_MEMORY : LACP_MEMORY);
            if (!crosses && protocol == TDM_LINK_LACP)
                withhold(gate, buffer);
            take(chain, buffer, crosses ? TDM_DROP_NONE : TDM_DROP_OUT_OF_PATH);
        } else if (protocol == TDM_LINK_LLDP) {
            take(chain, buffer, TDM_DROP_NONE);
        } else if (protocol == TDM_LINK_BFD_ECHO && why_shut(gate, orders_of(gate))) {
            take(chain, buffer, TDM_DROP_OUT_OF_PATH);
        } else if (chain->silent) {
            take(chain, buffer, TDM_DROP_STANDBY);
        } else {
            if (unlikely(isolated) && acknowledges_unseen(chain, buffer))
                tdm_gate_note_rival(gate);
            buffers[kept++] = buffer;
        }
    }
    return kept;
}

/* 0 for a name that is not there, or for none. */
static uint8_t number_of(const char *name, const char *const *names, uint8_t count)
{
    for (uint8_t number = 1; name && number < count; number++) {
        if (strcmp(names[number], name) == 0)
            return number;
    }
    return 0;
}

static void take_orders(struct tdm_gate *gate, const json_t *orders)
{
    uint32_t lease = (uint32_t)json_integer_value(json_object_get(orders, "lease_seconds"));
    bool isolated = json_is_true(json_object_get(orders, "isolated"));
    if (!isolated)
        gate->common->rival_signs = 0;
    gate->common->orders = (struct orders){
        .role = number_of(json_string_value(json_object_get(orders, "role")), role_names, ROLES),
        .hold = number_of(json_string_value(json_object_get(orders, "hold")), hold_names, HOLDS),
        .last_resort = json_is_true(json_object_get(orders, "last_resort")),
        .isolated = isolated,
        .others_watched = json_is_true(json_object_get(orders, "others_watched")),
        .lease_until = lease ? gate->chain->tracker.now + lease : 0,
    };
    review(gate);
}

json_t *tdm_gate_answer(struct tdm_chain *chain, const json_t *request)
{
    if (json_object_get(request, "orders"))
        take_orders(chain->gate, json_object_get(request, "orders"));
    return json_pack("{so?}", "path", tdm_gate_report(chain->gate));
}

json_t *tdm_gate_report(const struct tdm_gate *gate)
{
    const struct common *common = gate->common;
    struct orders orders = orders_of(gate);
    if (orders.role == OFF)
        return NULL;
    bool watched = true, used = true;
    for (unsigned side = TDM_INSIDE; side <= TDM_OUTSIDE; side++) {
        watched &= holds(gate, &common->watched_until[side]);
        used &= holds(gate, &common->used_until[side]);
    }
    const char *reason = why_shut(gate, orders);
    if (!reason && (watched || orders.others_watched ? !used : holds(gate, &common->unheard_until)))
        reason = "negotiating";
    return json_pack("{ss ss? ss sb sb}", "state", reason ? "out" : "in", "reason", reason, "role",
                     role_names[orders.role], "inspects", all_inspect(gate), "watched", watched);
}

struct tdm_gate *tdm_gate_create(struct tdm_chain *chain, const json_t *config)
{
    static const char key;
    struct common *common = tdm_shards_shared(chain, &key, sizeof *common, NULL);
    struct tdm_gate *gate = common ? calloc(1, sizeof *gate) : NULL;
    if (gate) {
        *gate = (struct tdm_gate){.chain = chain, .common = common};
        take_orders(gate, json_object_get(config, "gate"));
    }
    return gate;
}
