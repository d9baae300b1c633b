/* One port for both sides, so that a capture keeps its order. A chain header gives each frame its
 * side, time and number, and every number is answered: with the frame, or with "settled".
 *
 * One thread takes the turns of all shards, and one shard's requests leave before the next gets a
 * frame. So each worker sees the capture's order, however many shards there are. */
#include "edges.h"

#include "base/clock.h"
#include "parts.h"

/* A click step may send any number of frames for one, so the feeder's window does not bound what
 * is on its way back. The feeder echoes a heartbeat once it has read all that came before. */
enum { HEARTBEAT_EVERY = TDM_RING_SIZE / 4, UNREAD_MAX = 3 * HEARTBEAT_EVERY };

/* Frames leave room in the outbox to settle a whole window. */
enum { CROWDED = TDM_OUTBOX_SIZE / 8, FRAMES_MAX = TDM_OUTBOX_SIZE - TDM_RING_SIZE / 2 };

/* Holds the feeder's window. */
enum { BACKLOG_MAX = TDM_RING_SIZE / 2 };

static struct {
    struct tdm_buffer *buffers[BACKLOG_MAX];
    uint32_t head, tail;
    uint8_t last_side, last_shard;
} backlog;

static struct tdm_outbox outbox;
static uint32_t asked, echoed; /* positions in the outbox */
static struct rte_mempool *pool;
static bool ending;

static struct tdm_header answer(uint8_t kind, uint32_t number)
{
    return (struct tdm_header){
        .path = TDM_PATH_REPLAY, .index = TDM_INDEX_ANSWER, .kind = kind, .seq = number};
}

static bool post(struct rte_mbuf *mbuf)
{
    if (!tdm_outbox_push(&outbox, mbuf))
        return false;
    if (outbox.tail - asked >= HEARTBEAT_EVERY) {
        struct tdm_header header = answer(TDM_KIND_HEARTBEAT, outbox.tail);
        struct rte_mbuf *heartbeat = tdm_message_create(pool, &header, NULL, 0);
        if (heartbeat && tdm_outbox_push(&outbox, heartbeat))
            asked = header.seq;
        else
            rte_pktmbuf_free(heartbeat);
    }
    return true;
}

static bool backpressure(__rte_unused void *context)
{
    return tdm_outbox_count(&outbox) > CROWDED;
}

static bool forward(__rte_unused void *context, struct tdm_buffer *buffer)
{
    if (tdm_outbox_count(&outbox) >= FRAMES_MAX)
        return false;
    bool in_turn = !(buffer->flags & (TDM_B_MADE | TDM_B_LATE));
    struct tdm_header header = answer(in_turn ? TDM_KIND_FRAME : TDM_KIND_EXTRA, buffer->tag);
    header.time_ns = buffer->time_ns;
    struct rte_mbuf *mbuf = tdm_buffer_mbuf(buffer);
    tdm_header_write((uint8_t *)rte_pktmbuf_prepend(mbuf, TDM_HEADER_LEN), &header);
    return post(mbuf);
}

/* The feeder's window keeps the pool and the outbox from running out. Were one to, the feeder
 * would report the packet that it never got back. */
static void tell(uint8_t kind, uint32_t number)
{
    struct tdm_header header = answer(kind, number);
    struct rte_mbuf *mbuf = tdm_message_create(pool, &header, NULL, 0);
    if (mbuf && !post(mbuf))
        rte_pktmbuf_free(mbuf);
}

static void settled(__rte_unused void *context, uint32_t tag)
{
    tell(TDM_KIND_SETTLED, tag);
}

static bool start(struct tdm_front *front, const json_t *config, struct tdm_chain_host *host,
                  struct tdm_error *error)
{
    uint16_t queues[TDM_SHARDS_MAX];
    const json_t *ports = json_object_get(config, "ports");
    pool = host->pool;
    host->lossless = true;
    host->forward = forward;
    host->settled = settled;
    host->backpressure = backpressure;
    if (!tdm_front_open_port(front, json_string_value(json_object_get(ports, "replay")), pool,
                             queues, error))
        return false;
    outbox.port = queues[0];
    return true;
}

/* Reads the port even while the chain takes nothing, or an echo could wait behind a frame. */
static unsigned read_port(void)
{
    struct rte_mbuf *mbufs[TDM_BURST];
    uint32_t room = RTE_MIN(BACKLOG_MAX - (backlog.tail - backlog.head), (uint32_t)TDM_BURST);
    uint16_t received = tdm_port_receive(outbox.port, mbufs, (uint16_t)room);
    for (unsigned i = 0; i < received; i++) {
        struct tdm_header header;
        bool valid = tdm_message_read(mbufs[i], &header);
        if (valid && header.kind == TDM_KIND_FRAME) {
            rte_pktmbuf_adj(mbufs[i], TDM_HEADER_LEN);
            backlog.buffers[backlog.tail++ % BACKLOG_MAX] =
                tdm_buffer_start(mbufs[i], tdm_header_side(&header), header.time_ns, header.seq);
            continue;
        }
        ending |= valid && header.kind == TDM_KIND_END;
        if (valid && header.kind == TDM_KIND_HEARTBEAT)
            echoed = header.seq;
        rte_pktmbuf_free(mbufs[i]);
    }
    return received;
}

static bool any_shard(const struct tdm_front *front, bool (*is)(const struct tdm_chain *chain))
{
    bool found = false;
    for (unsigned i = 0; i < front->shard_count && !found; i++)
        found = is(front->shards[i].chain);
    return found;
}

static unsigned shard_for(const struct tdm_front *front, const struct tdm_buffer *buffer)
{
    return tdm_shard_assign(front->chain, &buffer->packet, buffer->side);
}

/* Has the shard that got the last frames send its requests, and the others take what it has told
 * them. False until all are answered: the switch may put another shard's requests ahead of them,
 * and a rule's threshold would then fall on another flow. */
static bool catch_up(const struct tdm_front *front, uint64_t now_ns)
{
    struct tdm_chain *last = front->shards[backlog.last_shard].chain;
    tdm_chain_poll(last, now_ns);
    for (unsigned i = 0; i < front->shard_count; i++) {
        if (tdm_shard_has_mail(front->shards[i].chain))
            tdm_chain_poll(front->shards[i].chain, now_ns);
    }
    return !(last->awaited & TDM_AWAITS_VERDICT) && !tdm_chain_lagging(last);
}

/* Gives one shard up to `limit` frames from one side and one second, and returns their number. A
 * frame must not overtake one from the other side that a step has put off. */
static unsigned input_run(const struct tdm_front *front, unsigned limit, uint64_t now_ns)
{
    if (backlog.head == backlog.tail)
        return 0;
    const struct tdm_buffer *first = backlog.buffers[backlog.head % BACKLOG_MAX];
    if (first->side != backlog.last_side && any_shard(front, tdm_chain_lagging))
        return 0;
    uint64_t second = first->time_ns / TDM_SECOND;
    for (unsigned i = 0; i < front->shard_count; i++)
        tdm_chain_advance(front->shards[i].chain, (uint32_t)second, first->time_ns);
    if (shard_for(front, first) != backlog.last_shard && !catch_up(front, now_ns))
        return 0;
    backlog.last_side = first->side;
    backlog.last_shard = (uint8_t)shard_for(front, first);

    struct tdm_buffer *buffers[TDM_BURST];
    unsigned count = 0;
    for (; count < limit && backlog.head != backlog.tail; backlog.head++) {
        struct tdm_buffer *buffer = backlog.buffers[backlog.head % BACKLOG_MAX];
        if (buffer->side != first->side || buffer->time_ns / TDM_SECOND != second ||
            shard_for(front, buffer) != backlog.last_shard)
            break;
        buffers[count++] = buffer;
    }
    tdm_chain_input(front->shards[backlog.last_shard].chain, buffers, count);
    return count;
}

static unsigned receive(struct tdm_front_shard *first, uint64_t now_ns)
{
    const struct tdm_front *front = first->front;
    if (ending) {
        for (unsigned i = 0; i < front->shard_count; i++)
            tdm_chain_finish(front->shards[i].chain);
        ending = any_shard(front, tdm_chain_busy);
        if (!ending)
            tell(TDM_KIND_END, 0);
    }
    unsigned received = read_port();
    unsigned total = 0;
    for (unsigned run = !any_shard(front, tdm_chain_congested); run && total < TDM_BURST;
         total += run)
        run = input_run(front, TDM_BURST - total, now_ns);
    return RTE_MAX(received, total);
}

static bool flush(__rte_unused struct tdm_front_shard *shard)
{
    uint32_t tail = outbox.tail;
    outbox.tail = echoed + RTE_MIN(tail - echoed, (uint32_t)UNREAD_MAX);
    tdm_outbox_flush(&outbox);
    outbox.tail = tail;
    return !tdm_outbox_count(&outbox);
}

const struct tdm_edges tdm_edges_replay = {start, receive, flush};
