/* One port for both sides, so that a capture keeps its order. A chain header gives each frame its
 * side, time and number, and every number is answered: with the frame, or with "settled". */
#include "edges.h"

#include <rte_ethdev.h>

#include "base/clock.h"
#include "link/port.h"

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
    uint8_t last_side;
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

static bool start(const json_t *config, struct tdm_chain_host *host, struct tdm_sleeper *sleeper,
                  struct tdm_error *error)
{
    const json_t *ports = json_object_get(config, "ports");
    pool = host->pool;
    host->lossless = true;
    host->forward = forward;
    host->settled = settled;
    host->backpressure = backpressure;
    if (!tdm_port_start(json_string_value(json_object_get(ports, "replay")), pool, &outbox.port,
                        error))
        return false;
    tdm_sleeper_watch(sleeper, outbox.port);
    return true;
}

/* Reads the port even while the chain takes nothing, or an echo could wait behind a frame. */
static unsigned read_port(void)
{
    struct rte_mbuf *mbufs[TDM_BURST];
    uint32_t room = RTE_MIN(BACKLOG_MAX - (backlog.tail - backlog.head), (uint32_t)TDM_BURST);
    uint16_t received = rte_eth_rx_burst(outbox.port, 0, mbufs, (uint16_t)room);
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

/* Gives the chain up to `limit` frames from one side and one second, and returns their number. A
 * frame must not overtake one from the other side that a step has put off. */
static unsigned input_run(struct tdm_chain *chain, unsigned limit)
{
    if (backlog.head == backlog.tail)
        return 0;
    const struct tdm_buffer *first = backlog.buffers[backlog.head % BACKLOG_MAX];
    if (first->side != backlog.last_side && tdm_chain_lagging(chain))
        return 0;
    backlog.last_side = first->side;
    uint64_t second = first->time_ns / TDM_SECOND;
    tdm_chain_advance(chain, (uint32_t)second, first->time_ns);

    struct tdm_buffer *buffers[TDM_BURST];
    unsigned count = 0;
    for (; count < limit && backlog.head != backlog.tail; backlog.head++) {
        struct tdm_buffer *buffer = backlog.buffers[backlog.head % BACKLOG_MAX];
        if (buffer->side != first->side || buffer->time_ns / TDM_SECOND != second)
            break;
        buffers[count++] = buffer;
    }
    tdm_chain_input(chain, buffers, count);
    return count;
}

static unsigned receive(struct tdm_chain *chain, __rte_unused uint64_t now_ns)
{
    if (ending) {
        tdm_chain_finish(chain);
        ending = tdm_chain_busy(chain);
        if (!ending)
            tell(TDM_KIND_END, 0);
    }
    unsigned received = read_port();
    unsigned total = 0;
    for (unsigned run = !tdm_chain_congested(chain); run && total < TDM_BURST; total += run)
        run = input_run(chain, TDM_BURST - total);
    return RTE_MAX(received, total);
}

static bool flush(void)
{
    uint32_t tail = outbox.tail;
    outbox.tail = echoed + RTE_MIN(tail - echoed, (uint32_t)UNREAD_MAX);
    tdm_outbox_flush(&outbox);
    outbox.tail = tail;
    return !tdm_outbox_count(&outbox);
}

const struct tdm_edges tdm_edges_replay = {start, receive, flush};
