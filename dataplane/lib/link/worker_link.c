#include "link/worker_link.h"

#include <rte_random.h>

/* The outbox and the pool have room for these, and for five answers to each request of a bundle. */
enum { WAITING_ANSWERS_MAX = 256 };

void tdm_worker_link_use_port(struct tdm_worker_link *link, uint16_t port, struct rte_mempool *pool)
{
    link->pool = pool;
    link->outbox.port = port;
    tdm_credit_init(&link->credit, rte_rand());
}

bool tdm_worker_link_use_rings(struct tdm_worker_link *link, uint32_t path, struct tdm_error *error)
{
    /* The front end has made the rings of all of its shards by now. */
    struct tdm_error no_more;
    for (unsigned shard = 0; shard < TDM_HEADER_SHARDS && shard == link->ring_count; shard++) {
        link->rings[shard] = tdm_ring_link_attach(shard, path, shard ? &no_more : error);
        link->ring_count += link->rings[shard] != NULL;
    }
    return link->ring_count > 0;
}

static struct rte_mbuf *pop(struct tdm_outbox *queue)
{
    return queue->mbufs[queue->head++ % TDM_OUTBOX_SIZE];
}

static void empty(struct tdm_outbox *queue)
{
    while (tdm_outbox_count(queue))
        rte_pktmbuf_free(pop(queue));
}

void tdm_worker_link_cleanup(struct tdm_worker_link *link)
{
    for (unsigned i = 0; i < link->ring_count; i++)
        tdm_ring_link_destroy(link->rings[i]);
    empty(&link->outbox);
    empty(&link->unpaid);
    empty(&link->unserved);
}

/* The front end notices a missing answer, and counts its packet. */
static void queue_answer(struct tdm_worker_link *link, struct tdm_outbox *queue,
                         struct rte_mbuf *mbuf)
{
    if (!mbuf || !tdm_outbox_push(queue, mbuf)) {
        rte_pktmbuf_free(mbuf);
        link->answers_lost++;
    }
}

void tdm_worker_link_answer(struct tdm_worker_link *link, struct tdm_header header,
                            const uint8_t *body, uint32_t len)
{
    if (link->ring_count) {
        struct tdm_ring_link *rings = link->rings[header.shard];
        link->answers_lost += !rings || !tdm_ring_link_answer(rings, &header, body, len);
        return;
    }
    bool paid = !tdm_outbox_count(&link->unpaid) && tdm_credit_is_left(&link->credit);
    if (paid)
        tdm_credit_spend(&link->credit, &header);
    link->answers_delayed += !paid;
    queue_answer(link, paid ? &link->outbox : &link->unpaid,
                 tdm_message_create(link->pool, &header, body, len));
}

/* True if any could be paid for. */
static bool release_answers(struct tdm_worker_link *link)
{
    bool released = false;
    for (; tdm_outbox_count(&link->unpaid) && tdm_credit_is_left(&link->credit); released = true) {
        struct rte_mbuf *mbuf = pop(&link->unpaid);
        struct tdm_header header;
        if (tdm_message_read(mbuf, &header)) {
            tdm_credit_spend(&link->credit, &header);
            tdm_header_write(rte_pktmbuf_mtod(mbuf, uint8_t *), &header);
        }
        queue_answer(link, &link->outbox, mbuf);
    }
    if (released)
        tdm_outbox_flush(&link->outbox);
    return released;
}

static bool can_serve(const struct tdm_worker_link *link)
{
    return tdm_outbox_count(&link->outbox) + tdm_outbox_count(&link->unpaid) < WAITING_ANSWERS_MAX;
}

static bool parse(struct tdm_worker_link *link, struct tdm_message *message, uint8_t *data,
                  uint32_t len)
{
    message->body = data + TDM_HEADER_LEN;
    message->len = len - TDM_HEADER_LEN;
    bool valid =
        tdm_header_read(&message->header, data, len) && message->header.index == TDM_INDEX_REQUEST;
    link->bad_messages += !valid;
    return valid;
}

static bool parse_mbuf(struct tdm_worker_link *link, struct tdm_message *message,
                       struct rte_mbuf *mbuf)
{
    return parse(link, message, rte_pktmbuf_mtod(mbuf, uint8_t *),
                 mbuf->nb_segs == 1 ? mbuf->data_len : 0);
}

/* False for a heartbeat. */
static bool give(const struct tdm_request_reader *reader, struct tdm_message *message)
{
    reader->take(reader->context, message);
    return message->header.kind != TDM_KIND_HEARTBEAT;
}

static bool read_unserved(struct tdm_worker_link *link, const struct tdm_request_reader *reader)
{
    struct rte_mbuf *mbufs[TDM_BURST];
    unsigned count = 0;
    for (; count < TDM_BURST && tdm_outbox_count(&link->unserved) && can_serve(link); count++) {
        struct tdm_message message;
        mbufs[count] = pop(&link->unserved);
        if (parse_mbuf(link, &message, mbufs[count]))
            give(reader, &message);
    }
    reader->finish(reader->context);
    rte_pktmbuf_free_bulk(mbufs, count);
    return count > 0;
}

static bool read_port(struct tdm_worker_link *link, const struct tdm_request_reader *reader)
{
    bool traffic = unlikely(tdm_outbox_count(&link->unserved)) && read_unserved(link, reader);
    struct rte_mbuf *mbufs[TDM_BURST];
    bool has_room = tdm_outbox_count(&link->unserved) + TDM_BURST <= TDM_RING_SIZE;
    uint16_t count = has_room ? tdm_port_receive(link->outbox.port, mbufs, TDM_BURST) : 0;
    for (unsigned i = 0; i < count; i++)
        rte_prefetch0(rte_pktmbuf_mtod(mbufs[i], void *));
    for (unsigned i = 0; i < count; i++) {
        struct tdm_message message;
        if (!parse_mbuf(link, &message, mbufs[i]))
            continue;
        link->credit.limit = message.header.credit * (unsigned)TDM_CREDIT_UNIT;
        if (message.header.kind == TDM_KIND_RECEIPT) {
            tdm_credit_take_receipt(&link->credit, &message.header);
        } else if (likely(!tdm_outbox_count(&link->unserved) && can_serve(link))) {
            traffic |= give(reader, &message);
        } else {
            tdm_outbox_push(&link->unserved, mbufs[i]);
            mbufs[i] = NULL;
        }
    }
    reader->finish(reader->context);
    rte_pktmbuf_free_bulk(mbufs, count);
    if (likely(!tdm_outbox_count(&link->unpaid)))
        return traffic;
    if ((count || !has_room) && !tdm_credit_is_left(&link->credit))
        tdm_credit_note_waiting(&link->credit, link->now_ns());
    return release_answers(link) || traffic;
}

static bool read_rings(struct tdm_worker_link *link, struct tdm_ring_link *rings,
                       const struct tdm_request_reader *reader)
{
    struct tdm_ring_request requests[TDM_BURST];
    unsigned count = tdm_ring_link_peek(rings, requests, TDM_BURST);
    bool traffic = false;
    for (unsigned i = 0; i < count; i++)
        rte_prefetch0(requests[i].data);
    for (unsigned i = 0; i < count; i++) {
        struct tdm_message message;
        if (parse(link, &message, requests[i].data, (uint32_t)requests[i].len))
            traffic |= give(reader, &message);
    }
    reader->finish(reader->context);
    tdm_ring_link_consume(rings, count);
    return traffic;
}

bool tdm_worker_link_read(struct tdm_worker_link *link, const struct tdm_request_reader *reader)
{
    if (!link->ring_count)
        return read_port(link, reader);
    bool traffic = false;
    for (unsigned i = 0; i < link->ring_count; i++)
        traffic |= read_rings(link, link->rings[i], reader);
    return traffic;
}

bool tdm_worker_link_is_behind(const struct tdm_worker_link *link)
{
    return tdm_outbox_count(&link->outbox) ||
           (tdm_outbox_count(&link->unserved) && can_serve(link));
}
