/* The click step: passes packets to the user's own elements, and accounts for what comes back. */
#include "steps/click/click.h"
#include "base/clock.h"
#include "base/control.h"
#include "packet/checksum.h"

TDM_REGISTER_DROP(drop_click, "click")
TDM_REGISTER_DROP(drop_click_full, "click_full")
TDM_REGISTER_DROP(drop_click_ended, "click_ended")

enum { HANDLES_MAX = 2048, HANDLES_MANY = HANDLES_MAX / 4, RETURNED_MAX = 4096 };

/* A replay waits this many polls for the elements' own tasks to pass a packet on. */
enum { QUIET_POLLS = 16 };

/* In a replay, each packet that enters lets the elements make some, so that a source of packets
 * cannot keep the capture out for ever. */
enum { MADE_FOR_EACH = 256, CREDIT_MAX = 256 * MADE_FOR_EACH };

/* Elements that have given nothing back for so long are taken to be keeping the rest for good. */
#define STALL_NS TDM_SECOND

struct tdm_click_handle {
    struct click *click;
    struct tdm_buffer *buffer;     /* which the elements hold; NULL if the handle is free */
    struct tdm_click_handle *next; /* among the free, or the released */
    uint64_t cookie;               /* its index, plus HANDLES_MAX for each use */
    bool deferred;
    bool outstanding; /* the packet has neither come back nor been dropped */
    /* For packets that are made from this one, so these outlast it. */
    uint32_t tag;
    uint64_t time_ns;
};

struct click {
    struct tdm_step step;
    struct tdm_click_handle handles[HANDLES_MAX];
    struct tdm_click_handle *free, *released, *newest;
    unsigned outstanding;

    /* Packets go on only from poll_returned(), because one that the elements have turned round
     * would otherwise enter the step that is still sending it. */
    struct tdm_buffer *returned[RETURNED_MAX];
    uint32_t head, tail;
    uint32_t due; /* how many of them reach to the last that had entered, and was not made */

    unsigned fresh;       /* outstanding, and not deferred */
    unsigned quiet_polls; /* since one of those last entered or was accounted for */
    uint64_t now_ns;
    uint64_t progress_ns; /* when a deferred packet was last accounted for, or few were out */
    unsigned credit;
    bool closed; /* before a replay's first packet, or after the last: nothing can leave */

    uint64_t entered, passed, dropped, made, retracked;
};

static bool init(struct tdm_step *step, __rte_unused const json_t *config, struct tdm_error *error)
{
    struct click *click = (struct click *)step;
    if (!step->chain->host.route)
        return tdm_fail(error, "step %u (click) needs a front end that runs Click elements",
                        step->index + 1);
    for (unsigned i = 0; i < HANDLES_MAX; i++) {
        click->handles[i] =
            (struct tdm_click_handle){.click = click, .next = click->free, .cookie = i};
        click->free = &click->handles[i];
    }
    click->newest = click->free;
    click->closed = step->chain->host.lossless;
    return true;
}

static void cleanup(struct tdm_step *step)
{
    struct click *click = (struct click *)step;
    for (unsigned i = 0; i < HANDLES_MAX; i++) {
        if (click->handles[i].buffer)
            rte_pktmbuf_free(tdm_buffer_mbuf(click->handles[i].buffer));
    }
    while (click->head != click->tail)
        rte_pktmbuf_free(tdm_buffer_mbuf(click->returned[click->head++ % RETURNED_MAX]));
}

static bool is_progressing(const struct click *click)
{
    return click->now_ns - click->progress_ns < STALL_NS;
}

static unsigned process(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count)
{
    struct click *click = (struct click *)step;
    unsigned held = 0;
    for (; held < count && click->free; held++) {
        struct tdm_buffer *buffer = buffers[held];
        struct tdm_click_handle *handle = click->newest = click->free;
        click->free = handle->next;
        handle->buffer = buffer;
        handle->cookie += HANDLES_MAX;
        handle->outstanding = true;
        handle->deferred = false;
        handle->tag = buffer->tag;
        handle->time_ns = buffer->time_ns;
        buffer->kept_since = (uint32_t)(handle - click->handles);
        buffer->generation = tdm_packet_tcp_flags(&buffer->packet);
    }
    for (unsigned i = held; i < count; i++)
        tdm_chain_drop(step->chain, buffers[i], drop_click_full);
    if (click->outstanding <= HANDLES_MANY)
        click->progress_ns = click->now_ns;
    click->outstanding += held;
    click->fresh += held;
    if (held)
        click->quiet_polls = 0;
    click->entered += held;
    click->credit = RTE_MIN(click->credit + held * MADE_FOR_EACH, (unsigned)CREDIT_MAX);
    click->closed = false;
    return held;
}

struct tdm_click_handle *tdm_click_handle_of(struct tdm_step *step, const struct tdm_buffer *buffer)
{
    return &((struct click *)step)->handles[buffer->kept_since];
}

uint64_t tdm_click_cookie(const struct tdm_click_handle *handle)
{
    return handle->cookie;
}

void tdm_click_release(struct tdm_click_handle *handle)
{
    handle->next = handle->click->released;
    handle->click->released = handle;
}

static void account_for(struct tdm_click_handle *handle)
{
    struct click *click = handle->click;
    handle->outstanding = false;
    click->outstanding--;
    if (handle->deferred || !click->step.chain->host.settled)
        click->progress_ns = click->now_ns;
    if (!handle->deferred) {
        click->fresh--;
        click->quiet_polls = 0;
    }
}

static void free_handle(struct tdm_click_handle *handle)
{
    handle->buffer = NULL;
    handle->next = handle->click->free;
    handle->click->free = handle;
}

/* Drops the packet, and keeps its buffer until that is released. */
static void drop_held(struct tdm_click_handle *handle, enum tdm_drop reason)
{
    account_for(handle);
    rte_mbuf_refcnt_update(tdm_buffer_mbuf(handle->buffer), 1);
    tdm_chain_drop(handle->click->step.chain, handle->buffer, reason);
}

/* TDM_DROP_NONE if a frame of this length can go on. */
static enum tdm_drop drop_reason(const struct click *click, uint32_t len)
{
    if (len < TDM_FRAME_MIN || len > TDM_FRAME_MAX)
        return len < TDM_FRAME_MIN ? TDM_DROP_TOO_SHORT : TDM_DROP_TOO_LONG;
    if (click->closed)
        return drop_click_ended;
    return click->tail - click->head == RETURNED_MAX ? drop_click_full : TDM_DROP_NONE;
}

/* The frame goes where the mbuf's began, which leaves room for the chain header. */
static void queue(struct click *click, struct rte_mbuf *mbuf, enum tdm_side side,
                  const uint8_t *frame, uint32_t len)
{
    uint8_t *data = rte_pktmbuf_mtod(mbuf, uint8_t *);
    if (data != frame)
        memmove(data, frame, len);
    mbuf->pkt_len = mbuf->data_len = (uint16_t)len;
    struct tdm_buffer *buffer = tdm_buffer_of(mbuf);
    if (buffer->side != side) {
        buffer->side = (uint8_t)side;
        buffer->track = (struct tdm_track){0};
        if (buffer->flags & TDM_B_MADE)
            buffer->flags = TDM_B_LATE; /* no longer the engine's own packet, so steps judge it */
    }
    buffer->slot = (uint8_t)click->step.slot;
    click->returned[click->tail++ % RETURNED_MAX] = buffer;
}

/* `cause` gives the packet its place and time in a replay. */
static void take_made(struct click *click, enum tdm_side side, const uint8_t *frame, uint32_t len,
                      const struct tdm_click_handle *cause)
{
    struct tdm_chain *chain = click->step.chain;
    click->made++;
    chain->packets_made++;
    enum tdm_drop reason = drop_reason(click, len);
    bool allowed = reason == TDM_DROP_NONE && (click->credit || !chain->host.lossless);
    struct rte_mbuf *mbuf = allowed ? rte_pktmbuf_alloc(chain->host.pool) : NULL;
    if (!mbuf) {
        tdm_chain_drop_unbuffered(chain, &click->step, frame, len,
                                  reason == TDM_DROP_NONE ? drop_click_full : reason);
        return;
    }
    click->credit -= click->credit > 0;
    *tdm_buffer_of(mbuf) =
        (struct tdm_buffer){.time_ns = chain->host.lossless ? cause->time_ns : chain->time_ns,
                            .tag = cause->tag,
                            .side = (uint8_t)side,
                            .flags = TDM_B_LATE};
    queue(click, mbuf, side, frame, len);
}

bool tdm_click_reinject(struct tdm_step *step, enum tdm_side side, const uint8_t *frame,
                        uint32_t len, uint64_t cookie, struct tdm_click_handle *holder)
{
    struct click *click = (struct click *)step;
    struct tdm_click_handle *handle = holder ? holder : &click->handles[cookie % HANDLES_MAX];
    bool known = holder ? holder->click == click : cookie && handle->cookie == cookie;
    if (!known || !handle->outstanding) {
        take_made(click, side, frame, len, known ? handle : click->newest);
        return false;
    }

    enum tdm_drop reason = drop_reason(click, len);
    struct rte_mbuf *mbuf = NULL;
    if (reason == TDM_DROP_NONE)
        mbuf = holder ? tdm_buffer_mbuf(handle->buffer) : rte_pktmbuf_alloc(step->chain->host.pool);
    if (!mbuf) {
        drop_held(handle, reason == TDM_DROP_NONE ? drop_click_full : reason);
        return false;
    }
    account_for(handle);
    if (holder)
        free_handle(handle);
    else
        *tdm_buffer_of(mbuf) = *handle->buffer;
    click->passed++;
    queue(click, mbuf, side, frame, len);
    click->due = click->tail - click->head;
    return holder != NULL;
}

/* Whether the flow table would learn nothing from the packet that it did not when that was
 * `before`. Showing it a packet twice does harm: a second SYN would replace a flow that has closed
 * meanwhile. */
static bool tracked_already(const struct tdm_tracker *tracker, const struct tdm_buffer *buffer,
                            const struct tdm_packet *before)
{
    const struct tdm_packet *packet = &buffer->packet;
    const struct tdm_flow *flow = tdm_buffer_flow(buffer);
    if (!flow || packet->flags != before->flags || (packet->flags & TDM_P_TAIL) ||
        (buffer->track.flags & TDM_T_RELATED) || packet->fragment_id != before->fragment_id ||
        packet->fragment_offset != before->fragment_offset ||
        tdm_packet_tcp_flags(packet) != buffer->generation)
        return false;
    struct tdm_flow_key key;
    return tdm_flow_key_make(&key, packet) == buffer->track.sender &&
           memcmp(&key, tdm_flow_table_key(tracker->flows, flow), sizeof key) == 0;
}

/* Replaces all that is known of a packet with what its frame says now. */
static void examine(struct click *click, struct tdm_buffer *buffer)
{
    struct tdm_tracker *tracker = &click->step.chain->tracker;
    struct rte_mbuf *mbuf = tdm_buffer_mbuf(buffer);
    struct tdm_packet before = buffer->packet;
    tdm_packet_parse(&buffer->packet, rte_pktmbuf_mtod(mbuf, uint8_t *), mbuf->data_len);
    if (buffer->flags & TDM_B_MADE)
        return;
    tdm_checksum_verify(&buffer->packet);
    if (tracked_already(tracker, buffer, &before))
        return;

    struct tdm_track earlier = buffer->track;
    tdm_chain_retrack(click->step.chain, buffer);
    struct tdm_flow *flow = tdm_buffer_flow(buffer);
    if (flow && flow == tdm_flow_deref(earlier.flow)) {
        flow->packets--;
        flow->bytes -= before.len;
        buffer->track.idle = earlier.idle;
        buffer->track.flags |= earlier.flags & TDM_T_NEW;
    } else {
        click->retracked += flow && earlier.flow.flow;
    }
}

static void collect_released(struct click *click)
{
    while (click->released) {
        struct tdm_click_handle *handle = click->released;
        click->released = handle->next;
        if (handle->outstanding) {
            click->dropped++;
            drop_held(handle, drop_click);
        }
        rte_pktmbuf_free(tdm_buffer_mbuf(handle->buffer));
        free_handle(handle);
    }
}

/* Lets a replay go on without the packets that the elements are keeping, which may be waiting for
 * later ones. While many are kept and some still come back, it waits instead. */
static void defer_kept(struct click *click)
{
    if (!click->fresh || (click->outstanding > HANDLES_MANY && is_progressing(click)) ||
        click->quiet_polls++ < QUIET_POLLS)
        return;
    for (struct tdm_click_handle *handle = click->handles; handle < click->handles + HANDLES_MAX;
         handle++) {
        if (handle->outstanding) {
            handle->deferred = true;
            tdm_chain_defer(click->step.chain, handle->buffer);
        }
    }
    click->fresh = 0;
}

static bool must_hold_back(const struct tdm_chain *chain)
{
    return chain->host.backpressure &&
           (chain->host.backpressure(chain->host.context) || tdm_chain_congested(chain));
}

static bool poll_returned(struct tdm_step *step, uint64_t now_ns)
{
    struct click *click = (struct click *)step;
    click->now_ns = now_ns;
    bool worked = false;
    for (; click->head != click->tail && !must_hold_back(step->chain); worked = true) {
        struct tdm_buffer *buffer = click->returned[click->head++ % RETURNED_MAX];
        click->due -= click->due > 0;
        examine(click, buffer);
        tdm_chain_resume(step->chain, buffer);
    }
    collect_released(click);
    if (step->chain->host.settled)
        defer_kept(click);
    return worked;
}

static void finish(struct tdm_step *step)
{
    struct click *click = (struct click *)step;
    collect_released(click);
    if (click->outstanding && !is_progressing(click)) {
        for (unsigned i = 0; i < HANDLES_MAX; i++) {
            if (click->handles[i].outstanding)
                drop_held(&click->handles[i], drop_click_ended);
        }
    }
    click->closed = !click->outstanding;
}

static bool lagging(const struct tdm_step *step)
{
    const struct click *click = (const struct click *)step;
    return click->fresh || click->due;
}

static enum tdm_step_load load(const struct tdm_step *step)
{
    const struct click *click = (const struct click *)step;
    return click->outstanding || click->head != click->tail ? TDM_STEP_BUSY : TDM_STEP_EMPTY;
}

static void report(const struct tdm_step *step, json_t *out)
{
    const struct click *click = (const struct click *)step;
    tdm_json_set_count(out, "entered", click->entered);
    tdm_json_set_count(out, "passed", click->passed);
    tdm_json_set_count(out, "dropped", click->dropped);
    tdm_json_set_count(out, "made", click->made);
    tdm_json_set_count(out, "held", click->outstanding);
    tdm_json_set_count(out, "retracked", click->retracked);
}

static const struct tdm_step_kind click_kind = {
    .name = "click",
    .size = sizeof(struct click),
    .mbufs = HANDLES_MAX + RETURNED_MAX,
    .needs_routing = true,
    .init = init,
    .cleanup = cleanup,
    .process = process,
    .poll = poll_returned,
    .load = load,
    .report = report,
    .finish = finish,
    .lagging = lagging,
};
TDM_REGISTER_STEP(click_kind)
