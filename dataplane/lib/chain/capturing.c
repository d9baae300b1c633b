#include "chain/capturing.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "base/control.h"
#include "chain/backlog.h"
#include "chain/channel.h"
#include "chain/rewrite.h"
#include "flow/identity.h"
#include "link/captured.h"
#include "link/port.h"
#include "link/sleeper.h"
#include "match/acl.h"

/* In messages. The engines' windows take half of the ring that all share. */
enum { WINDOW = 128 };
/* Also in messages. The backlog's 128 MiB carry the capture over the pauses that any disk makes.
 * Each shard has its share of that. */
enum { QUEUED_MAX = 2 * WINDOW, BACKLOG = 14336 };
_Static_assert(QUEUED_MAX + 2 <= TDM_CAPTURING_MBUFS, "with one being filled, and a heartbeat");
/* A flow with more bytes than this leaves the backlog's last eighth to shorter ones. */
enum { LONG_FLOW_BYTES = 1 << 20 };
enum { REVIEWED_A_POLL = 4096 };

#define TIMEOUT_NS (5 * TDM_SECOND)
/* A message that is not full waits for more packets for so long. */
#define GATHERING_NS (10 * TDM_MILLISECOND)
#define REVIEW_PAUSE_NS (250 * TDM_MILLISECOND)

enum choice { WANTED, UNWANTED, OVER_LIMIT };

/* appliance/chain/capture.py knows its size. */
struct captured_flow {
    uint64_t id;
    uint32_t bytes, number, missed;
    uint8_t choice;  /* enum choice */
    uint8_t edition; /* of the settings by which that was made */
    uint8_t flags;   /* those of enum tdm_captured_flag that are about the whole flow */
    bool owes_note;  /* the recorder has yet to hear of its `missed` or `flags` */
};

struct settings {
    struct tdm_acl *match;
    uint32_t limit_bytes; /* or 0 */
};

enum phase { CAPTURING, FINISHING, LEAVING };

struct tdm_capturing {
    struct tdm_chain *chain;
    enum phase phase;
    struct settings settings;
    uint8_t edition;
    struct captured_flow *flows; /* by their index in the flow table */

    struct tdm_channel channel;
    struct tdm_backlog backlog; /* of what the channel has no room for */
    struct rte_mbuf *message;   /* that is being filled, or NULL */
    uint64_t message_seen_ns;   /* 0 until a poll has seen it */

    /* The walk through `flows` that sends the notes. */
    uint32_t notes_owed, next_reviewed;
    uint64_t next_review_ns;

    uint64_t packets, bytes, missed, connections_cut;
};

static void owe_note(struct tdm_capturing *capturing, struct captured_flow *state, bool owes)
{
    capturing->notes_owed += (uint32_t)(owes - state->owes_note);
    state->owes_note = owes;
}

static void count_missed(struct tdm_capturing *capturing, const struct tdm_captured *captured)
{
    struct captured_flow *state = &capturing->flows[captured->flow_index];
    capturing->missed += captured->len != 0;
    if (tdm_eve_flow_id(state->id) != captured->flow_id)
        return;
    state->missed += captured->len != 0;
    owe_note(capturing, state, true);
}

static void failed(void *context, struct tdm_buffer *buffer, __rte_unused uint32_t seq,
                   __rte_unused enum tdm_drop reason)
{
    struct rte_mbuf *mbuf = tdm_buffer_mbuf(buffer);
    struct tdm_captured captured;
    for (uint32_t at = 0;
         tdm_captured_next(&captured, rte_pktmbuf_mtod(mbuf, uint8_t *), mbuf->data_len, &at);)
        count_missed(context, &captured);
    rte_pktmbuf_free(mbuf);
}

/* A message's buffer has the number of its packets as its `tag`, and their bytes as `uncounted`. */
static void answered(void *context, struct tdm_buffer *buffer, uint32_t seq,
                     struct tdm_verdict verdict)
{
    struct tdm_capturing *capturing = context;
    if (verdict.action != TDM_PASS) {
        failed(context, buffer, seq, TDM_DROP_NONE);
        return;
    }
    capturing->packets += buffer->tag;
    capturing->bytes += buffer->uncounted;
    rte_pktmbuf_free(tdm_buffer_mbuf(buffer));
}

static bool channel_has_room(const struct tdm_capturing *capturing)
{
    return tdm_channel_count(&capturing->channel) < QUEUED_MAX;
}

static void submit(struct tdm_capturing *capturing, struct rte_mbuf *message)
{
    struct tdm_header header = {.kind = TDM_KIND_CAPTURED};
    if (!capturing->channel.up ||
        !tdm_channel_submit(&capturing->channel, tdm_buffer_of(message), &header))
        failed(capturing, tdm_buffer_of(message), 0, TDM_DROP_NONE);
}

/* A message is begun only while the backlog has room for it. */
static void send_message(struct tdm_capturing *capturing)
{
    if (capturing->backlog.count || !channel_has_room(capturing))
        tdm_backlog_push(&capturing->backlog, capturing->message);
    else
        submit(capturing, capturing->message);
    capturing->message = NULL;
    capturing->message_seen_ns = 0;
}

static void send_backlog(struct tdm_capturing *capturing)
{
    for (unsigned i = 0; i < TDM_BURST && channel_has_room(capturing); i++) {
        struct rte_mbuf *message =
            tdm_backlog_pop(&capturing->backlog, capturing->chain->host.pool);
        if (!message)
            return;
        submit(capturing, message);
    }
}

/* Puts it in a message, and returns the place for its frame. NULL if there is no room. */
static uint8_t *append(struct tdm_capturing *capturing, const struct tdm_captured *captured)
{
    struct tdm_chain *chain = capturing->chain;
    uint32_t len = (uint32_t)sizeof *captured + tdm_captured_len(captured->len);
    if (capturing->message && capturing->message->data_len + len > TDM_FRAME_MAX)
        send_message(capturing);
    if (!capturing->message) {
        if (!capturing->channel.up || tdm_backlog_is_full(&capturing->backlog) ||
            !(capturing->message = rte_pktmbuf_alloc(chain->host.pool)))
            return NULL;
        *tdm_buffer_of(capturing->message) = (struct tdm_buffer){0};
    }
    tdm_buffer_of(capturing->message)->tag += captured->len != 0;
    tdm_buffer_of(capturing->message)->uncounted += captured->len;
    uint8_t *place = (uint8_t *)rte_pktmbuf_append(capturing->message, (uint16_t)len);
    memcpy(place, captured, sizeof *captured);
    return place + sizeof *captured;
}

static struct tdm_captured describe(const struct tdm_capturing *capturing,
                                    const struct captured_flow *state)
{
    return (struct tdm_captured){.flow_id = tdm_eve_flow_id(state->id),
                                 .number = state->number,
                                 .missed = state->missed,
                                 .flow_index = (uint32_t)(state - capturing->flows),
                                 .flags = state->flags};
}

static void send_note(struct tdm_capturing *capturing, struct captured_flow *state)
{
    struct tdm_captured note = describe(capturing, state);
    owe_note(capturing, state, !append(capturing, &note));
}

/* Copies a packet of a translated flow, and gives the copy the ends that the flow began with. */
static void untranslate(const struct tdm_chain *chain, const struct tdm_flow *flow,
                        const struct tdm_buffer *buffer, struct tdm_buffer *copy, uint8_t *frame)
{
    *copy = *buffer;
    struct tdm_packet *packet = &copy->packet;
    packet->data = memcpy(frame, packet->data, packet->len);
    bool tail = packet->flags & TDM_P_TAIL;
    struct tdm_tuple tuple;
    if (packet->family != 4 || (!tail && !tdm_tuple_read(&tuple, packet)))
        return;
    const struct tdm_flow_key *key = tdm_flow_table_key(chain->tracker.flows, flow);
    for (enum tdm_end end = TDM_SOURCE; end <= TDM_DESTINATION; end++) {
        unsigned own = buffer->track.sender ^ end;
        struct tdm_endpoint first = {tdm_get32(key->address[own]), key->port[own]};
        if (tail || tuple.ends[end].address != first.address || tuple.ends[end].port != first.port)
            tdm_rewrite_end(copy, end, first);
    }
}

static bool fits(const struct tdm_capturing *capturing, const struct tdm_buffer *buffer,
                 struct tdm_flow *flow)
{
    struct tdm_buffer copy;
    uint8_t frame[TDM_FRAME_MAX];
    if (flow->alias_link) {
        untranslate(capturing->chain, flow, buffer, &copy, frame);
        buffer = &copy;
    }
    return tdm_chain_fits(capturing->settings.match, buffer, flow);
}

/* Some packets do not show whether their flow fits, and leave that to the next. */
static void choose(struct tdm_capturing *capturing, struct captured_flow *state,
                   const struct tdm_buffer *buffer, struct tdm_flow *flow)
{
    const struct tdm_acl *match = capturing->settings.match;
    if (match && ((buffer->packet.flags & TDM_P_TAIL) ||
                  (buffer->track.flags & (TDM_T_RELATED | TDM_T_STRAY))))
        return;
    state->edition = capturing->edition;
    if (state->choice == OVER_LIMIT)
        return;
    bool wanted = !match || fits(capturing, buffer, flow);
    if (wanted && !state->number && !(buffer->track.flags & TDM_T_NEW))
        state->flags |= TDM_C_LATE;
    if (!wanted && state->choice == WANTED) {
        state->flags |= TDM_C_UNMATCHED;
        send_note(capturing, state);
    }
    state->choice = wanted ? WANTED : UNWANTED;
}

static struct captured_flow *state_at(const struct tdm_capturing *capturing,
                                      const struct tdm_flow *flow)
{
    return &capturing->flows[tdm_flow_table_index(capturing->chain->tracker.flows, flow)];
}

/* NULL unless the packet is to be captured. `flow` is NULL if a later packet of the burst has ended
 * it already. */
static struct captured_flow *admit(struct tdm_capturing *capturing, const struct tdm_buffer *buffer,
                                   struct tdm_flow *flow)
{
    struct captured_flow *state = state_at(capturing, buffer->track.flow.flow);
    if (state->id != buffer->track.flow.id) {
        if (!flow)
            return NULL;
        if (state->owes_note)
            send_note(capturing, state);
        owe_note(capturing, state, false);
        *state = (struct captured_flow){.id = flow->id, .choice = UNWANTED};
    }
    if (state->edition != capturing->edition && flow)
        choose(capturing, state, buffer, flow);
    uint32_t limit = capturing->settings.limit_bytes;
    if (state->choice == WANTED && limit && state->bytes >= limit) {
        state->choice = OVER_LIMIT;
        state->flags |= TDM_C_LIMIT;
        capturing->connections_cut++;
        send_note(capturing, state);
    }
    return state->choice == WANTED ? state : NULL;
}

static void add(struct tdm_capturing *capturing, const struct tdm_buffer *buffer, uint16_t flags)
{
    if (!buffer->track.flow.flow || capturing->phase == LEAVING)
        return;
    struct tdm_flow *flow = tdm_buffer_flow(buffer);
    struct captured_flow *state = admit(capturing, buffer, flow);
    if (!state)
        return;
    const struct tdm_packet *packet = &buffer->packet;
    struct tdm_captured captured = describe(capturing, state);
    captured.time_ns = buffer->time_ns;
    captured.len = (uint16_t)packet->len;
    captured.flags |= flags;
    if (!capturing->chain->host.one_armed)
        captured.flags |= buffer->side == TDM_OUTSIDE ? TDM_C_INBOUND : TDM_C_OUTBOUND;
    if (flow && buffer->track.sender != flow->initiator)
        captured.flags |= TDM_C_ANSWER;
    if (flow && flow->state == TDM_FLOW_CLOSED)
        captured.flags |= TDM_C_CLOSED;
    state->number++;
    state->bytes += RTE_MIN(packet->len, UINT32_MAX - state->bytes);

    const struct tdm_backlog *backlog = &capturing->backlog;
    bool gives_way = state->bytes > LONG_FLOW_BYTES && backlog->count >= backlog->size / 8 * 7;
    uint8_t *place = gives_way ? NULL : append(capturing, &captured);
    struct tdm_buffer copy;
    if (!place) {
        count_missed(capturing, &captured);
    } else if (!flow || !flow->alias_link) {
        memcpy(place, packet->data, tdm_captured_len(packet->len));
    } else if (packet->len <= TDM_CAPTURED_MAX) {
        untranslate(capturing->chain, flow, buffer, &copy, place);
    } else {
        uint8_t whole[TDM_FRAME_MAX];
        untranslate(capturing->chain, flow, buffer, &copy, whole);
        memcpy(place, whole, TDM_CAPTURED_MAX);
    }
}

void tdm_capturing_add(struct tdm_capturing *capturing, struct tdm_buffer *const *buffers,
                       unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        add(capturing, buffers[i], 0);
}

void tdm_capturing_add_untracked(struct tdm_capturing *capturing, const struct tdm_buffer *buffer)
{
    struct tdm_buffer tracked = *buffer;
    tracked.track = tdm_tracker_peek(&capturing->chain->tracker, &buffer->packet);
    add(capturing, &tracked, 0);
}

void tdm_capturing_add_made(struct tdm_capturing *capturing, const struct tdm_buffer *buffer,
                            const struct tdm_buffer *cause)
{
    if (!cause || !(buffer->packet.flags & TDM_P_IP))
        return;
    struct tdm_buffer made = *buffer;
    made.track = (struct tdm_track){
        .flow = cause->track.flow,
        .sender = cause->track.sender ^ (buffer->side != cause->side),
        .flags = tdm_packet_is_icmp_error(&buffer->packet) ? TDM_T_RELATED : 0,
    };
    add(capturing, &made, TDM_C_MADE);
}

bool tdm_capturing_done_with(const struct tdm_capturing *capturing, const struct tdm_flow *flow)
{
    const struct captured_flow *state = state_at(capturing, flow);
    return capturing->phase == LEAVING ||
           (state->id == flow->id && state->edition == capturing->edition &&
            state->choice != WANTED);
}

struct tdm_capturing *tdm_capturing_create(struct tdm_chain *chain, const json_t *settings,
                                           struct tdm_error *error)
{
    json_int_t limit_kb = json_integer_value(json_object_get(settings, "connection_kb"));
    if (limit_kb < 0 || limit_kb > UINT32_MAX >> 10) {
        tdm_fail(error, "the capture is not valid");
        return NULL;
    }
    struct tdm_capturing *capturing = calloc(1, sizeof *capturing);
    uint32_t capacity = tdm_flow_table_stats(chain->tracker.flows)->capacity;
    if (!capturing || !(capturing->flows = calloc(capacity, sizeof *capturing->flows)) ||
        !tdm_backlog_init(&capturing->backlog, BACKLOG / chain->shard_count)) {
        tdm_capturing_destroy(capturing);
        tdm_fail(error, "no memory for the capture");
        return NULL;
    }
    capturing->chain = chain;
    capturing->edition = 1;
    capturing->settings.limit_bytes = (uint32_t)limit_kb << 10;
    const json_t *match = json_object_get(settings, "match");
    const json_t *groups = json_object_get(settings, "match_groups");
    if (!match ||
        (capturing->settings.match = tdm_acl_load_with_groups(match, groups, UINT32_MAX, error)))
        return capturing;
    tdm_capturing_destroy(capturing);
    return NULL;
}

void tdm_capturing_destroy(struct tdm_capturing *capturing)
{
    if (!capturing)
        return;
    rte_pktmbuf_free(capturing->message);
    tdm_channel_cleanup(&capturing->channel);
    tdm_backlog_cleanup(&capturing->backlog);
    tdm_acl_destroy(capturing->settings.match);
    free(capturing->flows);
    free(capturing);
}

struct tdm_capturing *tdm_capturing_apply(struct tdm_chain *chain, struct tdm_capturing *wanted)
{
    struct tdm_capturing *running = chain->capturing;
    if (!wanted) {
        if (running)
            running->phase = LEAVING;
        return NULL;
    }
    if (running && running->phase != LEAVING) {
        struct settings old = running->settings;
        running->settings = wanted->settings;
        running->edition = (uint8_t)(running->edition % UINT8_MAX + 1);
        wanted->settings = old;
        return wanted;
    }
    tdm_capturing_destroy(running);
    tdm_channel_init(&wanted->channel, chain, TDM_PATH_CAPTURE, WINDOW, TIMEOUT_NS,
                     (struct tdm_channel_owner){wanted, answered, failed});
    chain->capturing = wanted;
    return NULL;
}

bool tdm_capturing_receive(struct tdm_capturing *capturing, const struct tdm_header *header,
                           struct rte_mbuf *mbuf)
{
    if (!tdm_channel_hear(&capturing->channel, header) || header->kind != TDM_KIND_VERDICTS)
        return false;
    tdm_channel_take_verdicts(&capturing->channel, header->seq, tdm_message_body(mbuf),
                              tdm_message_body_len(mbuf) / TDM_VERDICT_LEN);
    rte_pktmbuf_free(mbuf);
    return true;
}

/* Without a note, nothing would show that a flow's last packets were missed. */
static void review_flows(struct tdm_capturing *capturing, uint64_t now_ns)
{
    if (now_ns < capturing->next_review_ns || !capturing->channel.up ||
        tdm_channel_count(&capturing->channel) >= WINDOW)
        return;
    uint32_t reach = tdm_flow_table_stats(capturing->chain->tracker.flows)->reach;
    uint32_t end = RTE_MIN(reach, capturing->next_reviewed + REVIEWED_A_POLL);
    for (uint32_t at = capturing->next_reviewed; at < end; at++) {
        if (capturing->flows[at].owes_note)
            send_note(capturing, &capturing->flows[at]);
    }
    capturing->next_reviewed = end < reach ? end : 0;
    if (end == reach)
        capturing->next_review_ns = now_ns + REVIEW_PAUSE_NS;
}

static bool has_gathered_enough(struct tdm_capturing *capturing, uint64_t now_ns)
{
    if (!capturing->message_seen_ns)
        capturing->message_seen_ns = now_ns;
    /* While the recorder lags, the queue holds the most if its messages are full. */
    return capturing->phase != CAPTURING || (now_ns - capturing->message_seen_ns >= GATHERING_NS &&
                                             tdm_channel_count(&capturing->channel) < WINDOW);
}

void tdm_capturing_poll(struct tdm_capturing *capturing, uint64_t now_ns)
{
    struct tdm_chain *chain = capturing->chain;
    if (capturing->backlog.count)
        send_backlog(capturing);
    if (capturing->notes_owed)
        review_flows(capturing, now_ns);
    if (capturing->message && has_gathered_enough(capturing, now_ns))
        send_message(capturing);
    tdm_channel_poll(&capturing->channel, now_ns);
    if (capturing->backlog.count && channel_has_room(capturing))
        chain->awaited |= TDM_AWAITS_SILENT;
    else if (tdm_channel_load(&capturing->channel) >= TDM_STEP_BUSY)
        chain->awaited |= TDM_AWAITS_TIMER;
    if (capturing->phase == LEAVING && !tdm_capturing_busy(capturing)) {
        chain->capturing = NULL;
        tdm_capturing_destroy(capturing);
    }
}

void tdm_capturing_finish(struct tdm_capturing *capturing)
{
    if (capturing->phase != CAPTURING)
        return;
    capturing->phase = FINISHING;
    capturing->next_review_ns = 0;
}

bool tdm_capturing_busy(const struct tdm_capturing *capturing)
{
    return capturing->phase != CAPTURING &&
           (capturing->message || capturing->backlog.count ||
            tdm_channel_load(&capturing->channel) != TDM_STEP_EMPTY);
}

json_t *tdm_capturing_report(const struct tdm_capturing *capturing)
{
    json_t *out = json_pack("{sb}", "up", capturing->channel.up);
    tdm_json_set_count(out, "packets", capturing->packets);
    tdm_json_set_count(out, "bytes", capturing->bytes);
    tdm_json_set_count(out, "missed", capturing->missed);
    tdm_json_set_count(out, "connections_cut", capturing->connections_cut);
    return out;
}
