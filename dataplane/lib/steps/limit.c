/* The limit step: holds each direction to a rate. Packets over it wait their turn in a short queue,
 * which TCP takes far better than the drops of a policer. */
#include <math.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/control.h"
#include "chain/trace.h"

TDM_REGISTER_DROP(drop_rate_limit, "rate_limit")

/* A flow has room for two times of 32 bits, so they count in ticks, and wrap every 275 s. */
enum { TICK_SHIFT = 6, STALE_SECONDS = 60, RATE_MIN = 8000 };

struct queued {
    uint64_t due, number;
    struct tdm_buffer *buffer;
};

struct queue {
    struct queued heap[TDM_QUEUE_MAX];
    unsigned count;
    uint64_t numbered;
};

/* For each side, the tick from which the next packet may leave. 0 if none has yet. */
struct schedule {
    uint32_t next[2];
};

/* The schedule of the whole step, which is also for packets without a flow. All shards share it. */
struct common {
    _Atomic uint32_t next[2];
    _Atomic uint64_t last_used;
};

/* What a packet is given. */
struct turn {
    uint64_t now;
    int64_t wait;
    uint32_t next; /* for the schedule, or 0 if the packet is to be dropped */
    bool queues;
};

struct limit {
    struct tdm_step step;
    double ticks_per_byte;
    uint32_t burst, max_wait, horizon; /* ticks */
    bool shared;
    uint64_t now;
    struct queue queue;
    uint64_t passed, delayed, dropped;
};

static bool earlier(const struct queued *a, const struct queued *b)
{
    return a->due != b->due ? a->due < b->due : a->number < b->number;
}

static void push(struct queue *queue, struct tdm_buffer *buffer, uint64_t due)
{
    struct queued entry = {due, queue->numbered++, buffer};
    unsigned at = queue->count++;
    for (; at && earlier(&entry, &queue->heap[(at - 1) / 2]); at = (at - 1) / 2)
        queue->heap[at] = queue->heap[(at - 1) / 2];
    queue->heap[at] = entry;
}

static struct tdm_buffer *pop(struct queue *queue)
{
    struct tdm_buffer *first = queue->heap[0].buffer;
    struct queued last = queue->heap[--queue->count];
    unsigned at = 0;
    for (unsigned child = 1; child < queue->count; at = child, child = 2 * at + 1) {
        child += child + 1 < queue->count && earlier(&queue->heap[child + 1], &queue->heap[child]);
        if (!earlier(&queue->heap[child], &last))
            break;
        queue->heap[at] = queue->heap[child];
    }
    queue->heap[at] = last;
    return first;
}

static struct turn find_turn(const struct limit *limit, const struct tdm_buffer *buffer,
                             uint32_t next, uint64_t now)
{
    const struct tdm_chain *chain = limit->step.chain;
    struct turn turn = {.now = now, .wait = (int32_t)(next - (uint32_t)now)};
    if (!next || turn.wait < -(int64_t)limit->burst || turn.wait > limit->horizon)
        turn.wait = -(int64_t)limit->burst;
    /* By another shard's clock, packets may be due that are still in this one's queue. */
    turn.queues =
        !chain->host.lossless && (turn.wait > 0 || (now > limit->now && limit->queue.count));
    if (turn.wait > limit->max_wait || (turn.queues && limit->queue.count >= chain->queue_limit))
        return turn;
    uint32_t after = (uint32_t)now + (uint32_t)turn.wait +
                     (uint32_t)llround(buffer->packet.len * limit->ticks_per_byte);
    turn.next = after ? after : 1;
    return turn;
}

static struct turn take_flows_turn(struct limit *limit, const struct tdm_buffer *buffer,
                                   struct schedule *schedule, uint64_t now)
{
    if (buffer->track.idle > STALE_SECONDS)
        *schedule = (struct schedule){0};
    struct turn turn = find_turn(limit, buffer, schedule->next[buffer->side], now);
    if (turn.next)
        schedule->next[buffer->side] = turn.next;
    return turn;
}

static void clear(struct common *common)
{
    common->next[TDM_INSIDE] = common->next[TDM_OUTSIDE] = 0;
}

static void note_use(struct common *common, uint64_t now)
{
    uint64_t last = common->last_used;
    if (now > last + (STALE_SECONDS * TDM_SECOND >> TICK_SHIFT))
        clear(common);
    while (now > last && !atomic_compare_exchange_weak(&common->last_used, &last, now))
        continue;
}

/* A shard that has just woken has an old clock. So all go by the latest that any has shown. */
static struct turn take_common_turn(struct limit *limit, const struct tdm_buffer *buffer,
                                    uint64_t now)
{
    const struct tdm_chain *chain = limit->step.chain;
    struct common *common = limit->step.shared, rehearsed;
    if (chain->real) {
        rehearsed = (struct common){{common->next[0], common->next[1]}, common->last_used};
        common = &rehearsed;
    }
    note_use(common, now);
    uint32_t next = common->next[buffer->side];
    struct turn turn;
    do {
        turn = find_turn(limit, buffer, next, chain->host.lossless ? now : common->last_used);
    } while (turn.next &&
             !atomic_compare_exchange_weak(&common->next[buffer->side], &next, turn.next));
    return turn;
}

/* True if the packet goes on at once. A replay drops the same packets, but delays none. */
static bool handle(struct limit *limit, struct tdm_buffer *buffer)
{
    struct tdm_chain *chain = limit->step.chain;
    if ((buffer->flags & TDM_B_MADE) || buffer->packet.ether_type == TDM_ETHER_ARP)
        return true;
    uint64_t now = chain->host.lossless ? buffer->time_ns >> TICK_SHIFT : limit->now;
    struct tdm_flow *flow = limit->shared ? NULL : tdm_buffer_flow(buffer);
    struct turn turn = flow
                           ? take_flows_turn(limit, buffer, tdm_step_state(&limit->step, flow), now)
                           : take_common_turn(limit, buffer, now);
    if (!turn.next) {
        limit->dropped++;
        tdm_chain_drop(chain, buffer, drop_rate_limit);
        return false;
    }
    limit->passed++;
    limit->delayed += turn.wait > 0;
    if (!turn.queues)
        return true;
    uint64_t wait = (uint64_t)RTE_MAX(turn.wait, 0);
    if (wait)
        tdm_trace_note(&limit->step, buffer, "{sI}", "delay_us",
                       (json_int_t)(wait << TICK_SHIFT) / 1000);
    push(&limit->queue, buffer, turn.now + wait);
    return false;
}

static unsigned process(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count)
{
    unsigned passed = 0;
    for (unsigned i = 0; i < count; i++) {
        if (handle((struct limit *)step, buffers[i]))
            buffers[passed++] = buffers[i];
    }
    return passed;
}

static void send_until(struct limit *limit, uint64_t tick)
{
    while (limit->queue.count && limit->queue.heap[0].due <= tick)
        tdm_chain_resume(limit->step.chain, pop(&limit->queue));
}

/* The step's clock moves only here, so a packet never overtakes one of its flow that is due. */
static bool poll_queue(struct tdm_step *step, uint64_t now_ns)
{
    struct limit *limit = (struct limit *)step;
    limit->now = now_ns >> TICK_SHIFT;
    unsigned before = limit->queue.count;
    send_until(limit, limit->now);
    return limit->queue.count != before;
}

static void finish(struct tdm_step *step)
{
    send_until((struct limit *)step, UINT64_MAX);
}

static enum tdm_step_load load(const struct tdm_step *step)
{
    return ((const struct limit *)step)->queue.count ? TDM_STEP_BUSY : TDM_STEP_EMPTY;
}

static void report(const struct tdm_step *step, json_t *out)
{
    const struct limit *limit = (const struct limit *)step;
    tdm_json_set_count(out, "passed", limit->passed);
    tdm_json_set_count(out, "delayed", limit->delayed);
    tdm_json_set_count(out, "dropped", limit->dropped);
    tdm_json_set_count(out, "queued", limit->queue.count);
}

static bool init(struct tdm_step *step, const json_t *config, struct tdm_error *error)
{
    struct limit *limit = (struct limit *)step;
    json_int_t rate;
    int burst_ms, queue_ms, shared;
    if (json_unpack((json_t *)config, "{sI si si sb}", "bits_per_second", &rate, "burst_ms",
                    &burst_ms, "queue_ms", &queue_ms, "shared", &shared) != 0 ||
        rate < RATE_MIN || (unsigned)burst_ms > 10000 || (unsigned)queue_ms > 10000)
        return tdm_step_invalid(step, error);
    limit->ticks_per_byte = 8e9 / (1 << TICK_SHIFT) / (double)rate;
    limit->burst = (uint32_t)((uint64_t)burst_ms * TDM_MILLISECOND >> TICK_SHIFT);
    limit->max_wait = (uint32_t)((uint64_t)queue_ms * TDM_MILLISECOND >> TICK_SHIFT);
    limit->horizon = limit->max_wait + (uint32_t)(TDM_FRAME_MAX * limit->ticks_per_byte) + 2;
    limit->shared = shared;
    limit->now = tdm_clock_ns(CLOCK_MONOTONIC) >> TICK_SHIFT;
    return true;
}

static void adopt(struct tdm_step *step)
{
    struct limit *limit = (struct limit *)step, *old = (struct limit *)step->previous;
    finish(step->previous);
    clear(step->shared);
    limit->now = old->now;
    limit->passed = old->passed;
    limit->delayed = old->delayed;
    limit->dropped = old->dropped;
}

static void cleanup(struct tdm_step *step)
{
    struct queue *queue = &((struct limit *)step)->queue;
    while (queue->count)
        rte_pktmbuf_free(tdm_buffer_mbuf(pop(queue)));
}

static const struct tdm_step_kind limit_kind = {
    .name = "limit",
    .size = sizeof(struct limit),
    .shared_size = sizeof(struct common),
    .mbufs = TDM_QUEUE_MAX,
    .init = init,
    .adopt = adopt,
    .cleanup = cleanup,
    .process = process,
    .rehearse = process,
    .poll = poll_queue,
    .load = load,
    .report = report,
    .finish = finish,
    .release = finish,
};
TDM_REGISTER_STEP(limit_kind)
