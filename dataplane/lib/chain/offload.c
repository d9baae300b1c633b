/* The front end's line to the offloader. Any message on it may be lost, and either end may be
 * restarted. */
#include "chain/offload_table.h"

#include <ctype.h>

#include <rte_random.h>

#include "base/clock.h"
#include "base/control.h"

/* Enough for an order about each route. */
enum { OUTBOX_MAX = 128 };

#define GREETING_NS (TDM_OFFLOAD_LEASE_MS / 10 * TDM_MILLISECOND)
#define IDLE_GREETING_NS TDM_SECOND
#define SILENCE_NS (10 * TDM_SECOND)

/* A new ID makes the offloader end whatever routes it still has. */
static void start_afresh(struct tdm_offload *offload, uint64_t offloader_id)
{
    tdm_offload_forget_all(offload);
    offload->offloader.own_id = rte_rand() | 1;
    offload->offloader.id = offloader_id;
    offload->offloader.path = TDM_PATH_FRONT;
    offload->offloader.greeted_ns = 0;
}

struct tdm_offload *tdm_offload_create(struct tdm_chain *chain)
{
    static const char key;
    struct common *common = tdm_shards_shared(chain, &key, sizeof *common, NULL);
    struct tdm_offload *offload = common ? calloc(1, sizeof *offload) : NULL;
    if (!offload)
        return NULL;
    offload->chain = chain;
    offload->common = common;
    offload->last_serial = (uint32_t)rte_rand();
    offload->offloader.outbox.port = chain->host.worker_port;
    start_afresh(offload, 0);
    return offload;
}

void tdm_offload_destroy(struct tdm_offload *offload)
{
    if (!offload)
        return;
    struct tdm_outbox *outbox = &offload->offloader.outbox;
    while (tdm_outbox_count(outbox))
        rte_pktmbuf_free(outbox->mbufs[outbox->head++ % TDM_OUTBOX_SIZE]);
    rte_pktmbuf_free(offload->offloader.orders);
    for (unsigned i = 0; i < offload->held_count; i++)
        rte_pktmbuf_free(tdm_buffer_mbuf(offload->held[i]));
    free(offload);
}

/* NULL if there is no room for one. */
static struct rte_mbuf *new_message(struct tdm_offload *offload, enum tdm_kind kind)
{
    struct tdm_header header = {.path = TDM_PATH_OFFLOADER,
                                .shard = (uint8_t)offload->chain->shard_index,
                                .index = TDM_INDEX_REQUEST,
                                .kind = (uint8_t)kind,
                                .flow_id = offload->offloader.own_id};
    return tdm_outbox_count(&offload->offloader.outbox) < OUTBOX_MAX
               ? tdm_message_create(offload->chain->host.pool, &header, NULL, 0)
               : NULL;
}

static void post_orders(struct tdm_offload *offload)
{
    if (offload->offloader.orders)
        tdm_outbox_push(&offload->offloader.outbox, offload->offloader.orders);
    offload->offloader.orders = NULL;
}

void tdm_offload_send_order(struct tdm_offload *offload, const struct tdm_order *order)
{
    struct rte_mbuf **message = &offload->offloader.orders;
    if (*message && tdm_message_body_len(*message) + TDM_ORDER_LEN > TDM_FRAME_MAX)
        post_orders(offload);
    if (*message || (*message = new_message(offload, TDM_KIND_ORDERS)))
        tdm_order_write((uint8_t *)rte_pktmbuf_append(*message, TDM_ORDER_LEN), order);
}

static void greet(struct tdm_offload *offload)
{
    bool at_work = offload->used || !offload->offloader.id;
    if (offload->offloader.greeted_ns && offload->now_ns - offload->offloader.greeted_ns <
                                             (at_work ? GREETING_NS : IDLE_GREETING_NS))
        return;
    offload->offloader.greeted_ns = offload->now_ns;
    if (!offload->offloader.awaited_ns)
        offload->offloader.awaited_ns = offload->now_ns;
    struct tdm_outbox *outbox = &offload->offloader.outbox;
    struct rte_mbuf *message =
        tdm_outbox_count(outbox) ? NULL : new_message(offload, TDM_KIND_HEARTBEAT);
    if (message)
        tdm_outbox_push(outbox, message);
}

static void take_offer(struct tdm_offload *offload, const struct tdm_header *header,
                       const uint8_t *text, uint32_t len)
{
    if (header->flow_id != offload->offloader.id)
        start_afresh(offload, header->flow_id);
    bool offers = header->mark == TDM_PATH_SWITCH || header->mark == TDM_PATH_KERNEL;
    offload->offloader.path = offers ? (uint8_t)header->mark : TDM_PATH_FRONT;
    offload->offloader.awaited_ns = 0;
    char *problem = offload->offloader.problem.text;
    len = RTE_MIN(len, (uint32_t)sizeof offload->offloader.problem.text - 1);
    for (uint32_t i = 0; i < len; i++)
        problem[i] = isascii(text[i]) && isprint(text[i]) ? (char)text[i] : '?';
    problem[len] = 0;
}

static bool take_tallies(struct tdm_offload *offload, const uint8_t *body, uint32_t len)
{
    struct tdm_tally tally;
    for (; len >= TDM_TALLY_LEN && tdm_tally_read(&tally, body);
         body += TDM_TALLY_LEN, len -= TDM_TALLY_LEN)
        tdm_offload_take_tally(offload, &tally);
    return len == 0;
}

bool tdm_offload_receive(struct tdm_offload *offload, const struct tdm_header *header,
                         struct rte_mbuf *mbuf, uint64_t now_ns)
{
    const uint8_t *body = tdm_message_body(mbuf);
    offload->now_ns = now_ns;
    if (header->kind == TDM_KIND_OFFER)
        take_offer(offload, header, body, tdm_message_body_len(mbuf));
    else if (header->kind != TDM_KIND_TALLIES ||
             !take_tallies(offload, body, tdm_message_body_len(mbuf)))
        return false;
    rte_pktmbuf_free(mbuf);
    return true;
}

bool tdm_offload_poll(struct tdm_offload *offload, uint64_t now_ns)
{
    offload->now_ns = now_ns;
    if (offload->offloader.awaited_ns && now_ns - offload->offloader.awaited_ns > SILENCE_NS) {
        start_afresh(offload, 0);
        offload->offloader.awaited_ns = 0;
        tdm_fail(&offload->offloader.problem, "the switch's offloader does not answer");
    }
    tdm_offload_note_counts(offload);
    bool more = tdm_offload_review(offload);
    if (offload->held_count)
        tdm_offload_release_held(offload);
    greet(offload);
    post_orders(offload);
    tdm_outbox_flush(&offload->offloader.outbox);
    return more;
}

void tdm_offload_finish(struct tdm_offload *offload)
{
    if (!offload->finishing)
        tdm_chain_recall_flows(offload->chain);
    offload->finishing = true;
}

bool tdm_offload_busy(const struct tdm_offload *offload)
{
    return offload->held_count || (offload->finishing && offload->used);
}

json_t *tdm_offload_report(const struct tdm_offload *offload)
{
    const char *problem = offload->offloader.problem.text;
    unsigned running = 0;
    for (unsigned i = 0; offload->used && i < offload->reach; i++) {
        const struct route *routes = offload->entries[i].routes;
        running += routes[0].state == ROUTE_RUNNING || routes[1].state == ROUTE_RUNNING;
    }
    json_t *out = json_pack("{ss?}", "problem", *problem ? problem : NULL);
    tdm_json_set_count(out, "flows", running);
    tdm_json_set_count(out, "max", flows_max(offload));
    tdm_json_set_count(out, "started", offload->started);
    tdm_json_set_count(out, "refused", offload->refused);
    tdm_json_set_count(out, "taken_back", offload->taken_back);
    return out;
}
