#include "chain/channel.h"

#include <rte_random.h>

#include "base/clock.h"
#include "base/control.h"
#include "link/port.h"
#include "link/sleeper.h"

#define HEARTBEAT_NS (100 * TDM_MILLISECOND)
#define ENDS_DELAY_NS (10 * TDM_MILLISECOND)
#define OVERDUE_NS (10 * TDM_MILLISECOND)
#define STARVED_NS (2 * TDM_MILLISECOND)

/* Copying a request of up to this length into a bundle costs less than its own way through the
 * switch. */
enum { BUNDLED_MAX = 1024 };
enum { LOOKAHEAD = 8, PROBES_MAX = 8, PROBES_MIN = 2 };

/* A worker's ring holds its window, the probes, and a receipt for each answer of its credit. The
 * front end's holds the credit of all workers, and what the offloader sends. */
enum { OWN_WINDOW_MAX = TDM_RING_SIZE / 2, CREDIT_MAX = 448, CREDIT_OF_ALL = TDM_RING_SIZE - 128 };
_Static_assert(OWN_WINDOW_MAX + PROBES_MIN * TDM_HEADER_SHARDS + CREDIT_MAX <= TDM_RING_SIZE,
               "a worker's ring never fills");

_Static_assert((int)TDM_CHANNEL_SIZE == TDM_QUEUE_MAX, "the chain's queue_limit bounds a channel");

static uint32_t setting(const json_t *step, const char *name, uint32_t otherwise, uint32_t most)
{
    json_int_t value = json_integer_value(json_object_get(step, name));
    return value > 0 ? (uint32_t)RTE_MIN(value, (json_int_t)most) : otherwise;
}

uint8_t tdm_channel_credit(const json_t *config)
{
    const json_t *steps = json_object_get(config, "steps");
    uint32_t workers = json_object_get(config, "capture") != NULL;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        if (json_object_get(json_array_get(steps, i), "window"))
            workers += setting(json_array_get(steps, i), "workers", 1, UINT8_MAX);
    }
    uint32_t each = workers * CREDIT_MAX > CREDIT_OF_ALL ? CREDIT_OF_ALL / workers : CREDIT_MAX;
    return (uint8_t)RTE_MAX(each / TDM_CREDIT_UNIT, 1u);
}

uint32_t tdm_channel_queue_size(const json_t *step)
{
    return setting(step, "queue", TDM_CHANNEL_SIZE, TDM_CHANNEL_SIZE);
}

/* Rings are this channel's alone. */
static void choose_window(struct tdm_channel *channel)
{
    uint32_t whole = channel->credited ? channel->own_window : channel->shared_window;
    channel->window = channel->rings ? RTE_MIN(channel->own_window, channel->queue_size)
                                     : RTE_MAX(whole / channel->chain->shard_count, 1u);
}

static uint32_t probes_max(const struct tdm_channel *channel)
{
    return RTE_MAX(PROBES_MAX / channel->chain->shard_count, (uint32_t)PROBES_MIN);
}

void tdm_channel_configure(struct tdm_channel *channel, const json_t *step)
{
    channel->shared_window = setting(step, "window", 1, TDM_RING_SIZE);
    channel->own_window = setting(step, "own_window", channel->shared_window, OWN_WINDOW_MAX);
    channel->queue_size = tdm_channel_queue_size(step);
    choose_window(channel);
}

void tdm_channel_init(struct tdm_channel *channel, struct tdm_chain *chain, uint32_t path,
                      uint32_t window, uint64_t timeout_ns, struct tdm_channel_owner owner)
{
    /* A random start keeps answers meant for an earlier front end from matching. */
    uint32_t first = (uint32_t)rte_rand();
    *channel = (struct tdm_channel){.chain = chain,
                                    .owner = owner,
                                    .path = path,
                                    .own_window = window,
                                    .shared_window = window,
                                    .queue_size = TDM_CHANNEL_SIZE,
                                    .timeout_ns = timeout_ns,
                                    .heard = chain->running,
                                    .up = chain->running,
                                    .epoch = 1,
                                    .head = first,
                                    .sent = first,
                                    .tail = first};
    choose_window(channel);
}

static void free_with_followers(struct tdm_buffer *buffer)
{
    while (buffer) {
        struct tdm_buffer *next = buffer->next_follower;
        rte_pktmbuf_free(tdm_buffer_mbuf(buffer));
        buffer = next;
    }
}

void tdm_channel_cleanup(struct tdm_channel *channel)
{
    for (; channel->head != channel->tail; channel->head++)
        free_with_followers(channel->buffers[channel->head % TDM_CHANNEL_SIZE]);
    tdm_ring_link_destroy(channel->rings);
}

static void address(const struct tdm_channel *channel, struct tdm_header *header, uint8_t kind)
{
    header->shard = (uint8_t)channel->chain->shard_index;
    header->credit = channel->chain->credit;
    header->path = channel->path;
    header->index = TDM_INDEX_REQUEST;
    header->worker = (uint8_t)channel->path;
    header->kind = kind;
    header->seq = channel->tail;
}

bool tdm_channel_post(struct tdm_channel *channel, uint8_t kind, const uint8_t *body, uint32_t len)
{
    if (!tdm_channel_has_room(channel, 1))
        return false;
    struct tdm_header header = {.time_ns = channel->chain->time_ns};
    address(channel, &header, kind);
    struct rte_mbuf *mbuf = tdm_message_create(channel->chain->host.pool, &header, body, len);
    if (!mbuf)
        return false;
    *tdm_buffer_of(mbuf) = (struct tdm_buffer){.flags = TDM_B_MESSAGE};
    channel->buffers[channel->tail++ % TDM_CHANNEL_SIZE] = tdm_buffer_of(mbuf);
    return true;
}

/* An engine times flows out by itself too, so losing these costs it only memory, for a while. */
static void queue_ends(struct tdm_channel *channel)
{
    if (channel->up && tdm_channel_post(channel, TDM_KIND_FLOW_END, channel->ends,
                                        channel->end_count * TDM_FLOW_END_LEN))
        channel->ends_sent += channel->end_count;
    else
        channel->ends_lost += channel->end_count;
    channel->end_count = 0;
    channel->ends_since_ns = 0;
}

void tdm_channel_end_flow(struct tdm_channel *channel, const struct tdm_flow_end *end)
{
    tdm_flow_end_write(channel->ends + (size_t)channel->end_count++ * TDM_FLOW_END_LEN, end);
    if (channel->end_count == TDM_CHANNEL_ENDS)
        queue_ends(channel);
}

/* Has the worker answer each half of the window while it still has the other half to work on. */
static uint16_t pace(struct tdm_channel *channel)
{
    channel->unpushed = tdm_channel_count(channel) ? channel->unpushed + 1 : 1;
    if (channel->unpushed < channel->window / 2)
        return 0;
    channel->unpushed = 0;
    return TDM_H_PUSH;
}

bool tdm_channel_submit(struct tdm_channel *channel, struct tdm_buffer *buffer,
                        struct tdm_header *header)
{
    /* Only a flow's first packet can reuse the key of one that has ended, so other packets need
     * not cut a batch short. */
    if (channel->end_count && (header->flags & TDM_H_FIRST))
        queue_ends(channel);
    if (!tdm_channel_has_room(channel, 1))
        return false;
    address(channel, header, header->kind ? header->kind : TDM_KIND_FRAME);
    header->flags |= pace(channel);
    tdm_header_write((uint8_t *)rte_pktmbuf_prepend(tdm_buffer_mbuf(buffer), TDM_HEADER_LEN),
                     header);
    channel->buffers[channel->tail++ % TDM_CHANNEL_SIZE] = buffer;
    channel->frames++;
    return true;
}

/* Takes the oldest request off the queue. NULL if it carried no frame. */
static struct tdm_buffer *pop(struct tdm_channel *channel)
{
    struct tdm_buffer *buffer = channel->buffers[channel->head % TDM_CHANNEL_SIZE];
    if (channel->sent == channel->head++)
        channel->sent++;
    if (buffer->flags & TDM_B_MESSAGE) {
        rte_pktmbuf_free(tdm_buffer_mbuf(buffer));
        return NULL;
    }
    rte_pktmbuf_adj(tdm_buffer_mbuf(buffer), TDM_HEADER_LEN);
    return buffer;
}

static void fail_until(struct tdm_channel *channel, uint32_t end, enum tdm_drop reason)
{
    while (channel->head != end) {
        uint32_t seq = channel->head;
        struct tdm_buffer *buffer = pop(channel);
        if (buffer)
            channel->owner.failed(channel->owner.context, buffer, seq, reason);
    }
}

void tdm_channel_give_up(struct tdm_channel *channel, enum tdm_drop reason)
{
    fail_until(channel, channel->tail, reason);
}

static void prefetch(struct tdm_buffer *buffer)
{
    if (buffer)
        tdm_buffer_prefetch(tdm_buffer_mbuf(buffer));
}

bool tdm_channel_hear(struct tdm_channel *channel, const struct tdm_header *header)
{
    if (header->flags & TDM_H_WANT_RECEIPT) {
        channel->owes_receipt = true;
        channel->receipt = header->time_ns;
    }
    if (header->kind != TDM_KIND_VERDICTS)
        return true;
    if (header->flow_id != channel->incarnation && channel->incarnation)
        channel->epoch = channel->epoch % TDM_CHANNEL_EPOCHS + 1;
    channel->incarnation = header->flow_id;
    channel->takes_logged_ids = header->flags & TDM_H_LOGGED_ID;
    if (channel->credited != !!(header->flags & TDM_H_CREDITED)) {
        channel->credited = !channel->credited;
        choose_window(channel);
    }
    channel->outdated = !channel->credited && channel->chain->shard_count > 1;
    return !channel->outdated;
}

void tdm_channel_take_verdicts(struct tdm_channel *channel, uint32_t first_seq,
                               const uint8_t *verdicts, unsigned count)
{
    /* A worker that comes back must first clear its ring of the requests that were given up. */
    channel->heard |=
        channel->up || channel->sent - (first_seq + count) <= channel->window / 2 + PROBES_MAX;
    for (unsigned i = 0; i < count; i++) {
        uint32_t seq = first_seq + i;
        if (seq - channel->head >= channel->sent - channel->head)
            continue; /* already given up */
        fail_until(channel, seq, TDM_DROP_IDS_LOST);
        prefetch(tdm_channel_buffer(channel, seq + LOOKAHEAD));
        struct tdm_buffer *buffer = pop(channel);
        if (buffer)
            channel->owner.answered(channel->owner.context, buffer, seq,
                                    tdm_verdict_read(verdicts + (size_t)i * TDM_VERDICT_LEN));
    }
}

static struct rte_mbuf *request(const struct tdm_channel *channel, uint32_t seq)
{
    return tdm_buffer_mbuf(channel->buffers[seq % TDM_CHANNEL_SIZE]);
}

static bool is_short(const struct tdm_channel *channel, uint32_t seq, uint32_t end)
{
    return seq != end && request(channel, seq)->data_len <= BUNDLED_MAX;
}

/* Makes a message of the requests from `*next` on, and moves `*next` past those that it took. */
static struct rte_mbuf *pack(const struct tdm_channel *channel, uint32_t *next, uint32_t end)
{
    struct rte_mbuf *mbuf = NULL;
    if (!channel->rings && is_short(channel, *next, end) && is_short(channel, *next + 1, end)) {
        struct tdm_header header = {0};
        address(channel, &header, TDM_KIND_BUNDLE);
        header.seq = *next;
        mbuf = tdm_message_create(channel->chain->host.pool, &header, NULL, 0);
    }
    if (!mbuf) {
        mbuf = request(channel, (*next)++);
        rte_mbuf_refcnt_update(mbuf, 1); /* the port frees one reference, and we keep one */
        return mbuf;
    }
    uint32_t used = 0;
    for (; is_short(channel, *next, end); ++*next) {
        const struct rte_mbuf *part = request(channel, *next);
        if (!tdm_bundle_add(tdm_message_body(mbuf), &used, rte_pktmbuf_mtod(part, uint8_t *),
                            part->data_len))
            break;
    }
    mbuf->pkt_len = mbuf->data_len = (uint16_t)(TDM_HEADER_LEN + used);
    return mbuf;
}

/* It is no request, and so needs no room in the window. */
static void send_receipt(struct tdm_channel *channel)
{
    struct tdm_header header = {.time_ns = channel->receipt};
    address(channel, &header, TDM_KIND_RECEIPT);
    struct rte_mbuf *mbuf = tdm_message_create(channel->chain->host.pool, &header, NULL, 0);
    if (mbuf && tdm_port_send(channel->chain->host.worker_port, &mbuf, 1) == 1)
        channel->owes_receipt = false;
    else
        rte_pktmbuf_free(mbuf);
}

/* Channels are polled in a fixed order. While the switch is slow, the first would take all the room
 * in the port, and the last would seem to be down. */
static bool gives_way(const struct tdm_channel *channel, uint64_t now_ns)
{
    const struct tdm_chain *chain = channel->chain;
    return unlikely(chain->starved.since_ns) && !channel->rings &&
           now_ns - chain->starved.renewed_ns < STARVED_NS &&
           (!channel->refused_ns || channel->refused_ns > chain->starved.since_ns);
}

static void note_refusal(struct tdm_channel *channel, bool refused, uint64_t now_ns)
{
    struct tdm_chain *chain = channel->chain;
    if (!refused) {
        if (channel->refused_ns == chain->starved.since_ns)
            chain->starved.since_ns = 0;
        channel->refused_ns = 0;
    } else if (!channel->refused_ns) {
        channel->refused_ns = now_ns;
    } else if (now_ns - channel->refused_ns >= STARVED_NS && !channel->rings &&
               !gives_way(channel, now_ns)) {
        chain->starved.since_ns = channel->refused_ns;
        chain->starved.renewed_ns = now_ns;
    }
}

/* Sends the requests before `end`, until the link takes no more. */
static void send_until(struct tdm_channel *channel, uint32_t end, uint64_t now_ns)
{
    while (channel->sent != end) {
        struct rte_mbuf *mbufs[TDM_BURST];
        uint32_t reached[TDM_BURST + 1] = {channel->sent}; /* once so many messages have gone */
        uint16_t count = 0;
        for (uint32_t next = channel->sent; count < TDM_BURST && next != end; count++) {
            mbufs[count] = pack(channel, &next, end);
            reached[count + 1] = next;
        }
        uint16_t sent = channel->rings
                            ? tdm_ring_link_send(channel->rings, mbufs, count)
                            : tdm_port_send(channel->chain->host.worker_port, mbufs, count);
        rte_pktmbuf_free_bulk(mbufs + sent, count - sent);
        channel->sent = reached[sent];
        channel->last_sent_ns = now_ns;
        if (sent < count)
            return;
    }
}

static void transmit(struct tdm_channel *channel, uint64_t now_ns)
{
    /* Were a whole window lost, nothing would show it but the answer to one request more. */
    uint32_t out = channel->sent - channel->head;
    bool probe = now_ns - channel->last_sent_ns >= HEARTBEAT_NS &&
                 out < channel->window + probes_max(channel);
    uint32_t allowed = RTE_MAX(channel->window, out + probe);
    uint32_t end = channel->head + RTE_MIN(tdm_channel_count(channel), allowed);
    uint32_t first = channel->sent;
    if (first != end && !gives_way(channel, now_ns))
        send_until(channel, end, now_ns);
    if (first != end || channel->refused_ns)
        note_refusal(channel, first != end && channel->sent == first, now_ns);
}

static void watch(struct tdm_channel *channel, uint64_t now_ns)
{
    /* While the front end itself stood still, it could have heard nothing. */
    if (now_ns - channel->polled_ns > HEARTBEAT_NS)
        channel->waiting_since_ns += now_ns - channel->polled_ns;
    channel->polled_ns = now_ns;
    channel->up |= channel->heard;
    if (channel->heard)
        channel->heard_ns = now_ns;
    if (channel->heard || tdm_channel_count(channel) == 0)
        channel->waiting_since_ns = now_ns;
    channel->heard = false;

    uint64_t patience = channel->up ? channel->timeout_ns : HEARTBEAT_NS;
    if (patience && now_ns - channel->waiting_since_ns > patience) {
        channel->failures += channel->up;
        channel->up = false;
        channel->waiting_since_ns = now_ns;
        fail_until(channel, channel->tail, TDM_DROP_IDS_DOWN);
    }
    /* A heartbeat's answer also shows up any request before it that was lost. */
    if (channel->sent == channel->tail && now_ns - channel->last_sent_ns >= HEARTBEAT_NS)
        tdm_channel_post(channel, TDM_KIND_HEARTBEAT, NULL, 0);
}

void tdm_channel_poll(struct tdm_channel *channel, uint64_t now_ns)
{
    watch(channel, now_ns);
    if (channel->end_count && channel->ends_since_ns == 0)
        channel->ends_since_ns = now_ns;
    else if (channel->end_count && now_ns - channel->ends_since_ns >= ENDS_DELAY_NS)
        queue_ends(channel);
    if (unlikely(channel->owes_receipt))
        send_receipt(channel);
    transmit(channel, now_ns);
    if (channel->up && tdm_channel_count(channel))
        channel->chain->awaited |= TDM_AWAITS_VERDICT | (channel->rings ? TDM_AWAITS_SILENT : 0);
}

enum tdm_step_load tdm_channel_load(const struct tdm_channel *channel)
{
    if (tdm_channel_count(channel) > channel->queue_size / 2)
        return TDM_STEP_CONGESTED;
    if (channel->owes_receipt && channel->up)
        return TDM_STEP_BUSY;
    if (!channel->up || !(tdm_channel_count(channel) || channel->end_count))
        return TDM_STEP_EMPTY;
    /* No interrupt says that the port has room again, or that the worker has failed. */
    bool held_up =
        channel->sent != channel->tail && channel->sent - channel->head < channel->window;
    bool overdue = channel->polled_ns - channel->waiting_since_ns >= OVERDUE_NS;
    return held_up || overdue ? TDM_STEP_BUSY : TDM_STEP_AWAITING;
}

json_t *tdm_channel_report(const struct tdm_channel *channel)
{
    json_t *out = json_pack("{sb}", "up", channel->up);
    if (channel->outdated)
        json_object_set_new(out, "outdated", json_true());
    tdm_json_set_count(out, "packets", channel->frames);
    tdm_json_set_count(out, "flows", channel->flows);
    tdm_json_set_count(out, "queued", tdm_channel_count(channel));
    tdm_json_set_count(out, "failures", channel->failures);
    tdm_json_set_count(out, "flow_ends_sent", channel->ends_sent);
    tdm_json_set_count(out, "flow_ends_lost", channel->ends_lost);
    return out;
}
