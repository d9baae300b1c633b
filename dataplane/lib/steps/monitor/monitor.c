/* The monitor step: runs a user's module on the events of each flow, and sends what that logs to a
 * recorder. It changes no packet.
 *
 * With several shards, the module runs in the first, unless it asks for an instance in each. */
#include "base/clock.h"
#include "base/control.h"
#include "chain/checksums.h"
#include "chain/recording.h"
#include "steps/monitor/relay.h"

#define LINES_DELAY_NS (20 * TDM_MILLISECOND)

/* When it stops, flows are ended so many entries at a time, between polls of the recorder. */
enum { FINISH_BATCH = 512 };

/* Outlasts the step through an edit. */
struct running {
    struct tdm_watches watches;
    /* At most one of these has a relay. With the first, this shard has no instance. */
    struct tdm_relay_sender sender;
    struct tdm_relay_receiver receiver;
    uint64_t followed; /* this shard's flows that have a watch, or are relayed */
    struct tdm_recording *recording;
    uint8_t lines[TDM_FRAME_MAX];
    uint32_t lines_len, line_count;
    uint64_t lines_sent_ns;
    uint32_t cursor;
    bool finishing, closed; /* the second: it follows no more flows */
    uint64_t logged, lines_lost;
};

struct monitor {
    struct tdm_step step;
    struct running *running;
};

/* Zero in a flow that has not been seen. */
union flow_state {
    struct tdm_watch *watch;
    struct tdm_relayed *relayed;
    uintptr_t word;
};
enum { OVER = 1 };

static struct running *running_of(const struct tdm_step *step)
{
    return ((const struct monitor *)step)->running;
}

static void send_lines(struct running *running)
{
    struct tdm_channel *channel = &running->recording->channel;
    if (!running->line_count)
        return;
    bool sent =
        channel->up && tdm_channel_post(channel, TDM_KIND_TEXT, running->lines, running->lines_len);
    *(sent ? &running->logged : &running->lines_lost) += running->line_count;
    running->lines_len = running->line_count = 0;
}

static void take_line(void *context, const char *text, size_t len)
{
    struct running *running = context;
    if (!text) {
        running->lines_lost++;
        return;
    }
    if (running->lines_len + len > sizeof running->lines)
        send_lines(running);
    memcpy(running->lines + running->lines_len, text, len);
    running->lines_len += (uint32_t)len;
    running->line_count++;
}

static void begin(struct running *running, union flow_state *state, const struct tdm_buffer *buffer)
{
    if (!running->sender.relay)
        state->watch = tdm_watch_start(&running->watches, buffer);
    else if (!(state->relayed = tdm_relay_start()))
        running->watches.refused++;
    if (state->word)
        running->followed++;
    else
        state->word = OVER;
}

static void end(struct running *running, union flow_state *state, uint64_t time_ns)
{
    if (state->word > OVER) {
        running->followed--;
        if (running->sender.relay)
            tdm_relay_end(&running->sender, state->relayed, time_ns);
        else
            tdm_watch_end(state->watch, time_ns);
    }
    state->word = OVER;
}

static void observe(struct tdm_step *step, const struct tdm_buffer *buffer)
{
    struct running *running = running_of(step);
    struct tdm_flow *flow = tdm_buffer_flow(buffer);
    if (!flow || (buffer->track.flags & (TDM_T_RELATED | TDM_T_STRAY)) ||
        (buffer->flags & TDM_B_MADE))
        return;
    union flow_state *state = tdm_step_state(step, flow);
    if (!state->word && !(buffer->packet.flags & TDM_P_TAIL) && !running->closed)
        begin(running, state, buffer);
    if (state->word <= OVER)
        return;
    bool goes_on = running->sender.relay
                       ? tdm_relay_packet(&running->sender, state->relayed, buffer)
                       : tdm_watch_packet(state->watch, buffer);
    if (!goes_on)
        end(running, state, buffer->time_ns);
}

static unsigned process(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count)
{
    struct running *running = running_of(step);
    if (running->receiver.relay) /* those came earlier */
        tdm_relay_receive(&running->receiver);
    for (unsigned i = 0; i < count; i++) {
        tdm_checksums_require(step->chain, buffers[i]);
        observe(step, buffers[i]);
    }
    tdm_relay_post(&running->sender, step->chain);
    return count;
}

static void flow_ended(struct tdm_step *step, struct tdm_flow *flow,
                       __rte_unused const struct tdm_flow_key *key)
{
    end(running_of(step), tdm_step_state(step, flow), step->chain->time_ns);
}

/* The module stops once no shard has a flow for it. */
static void stop_when_done(struct tdm_step *step)
{
    struct running *running = running_of(step);
    if (running->sender.relay)
        tdm_relay_close(&running->sender);
    else if (!running->receiver.relay ||
             tdm_relay_is_over(&running->receiver, step->chain->shard_count - 1))
        tdm_module_stop(&running->watches.loaded);
}

static void end_some(struct tdm_step *step, uint32_t entries)
{
    struct running *running = running_of(step);
    struct tdm_flow_table *table = step->chain->tracker.flows;
    for (; entries && running->followed; entries--) {
        running->cursor %= tdm_flow_table_stats(table)->reach;
        struct tdm_flow *flow = tdm_flow_table_at(table, running->cursor++);
        union flow_state *state = flow ? tdm_step_state(step, flow) : NULL;
        if (state && state->word)
            end(running, state, step->chain->time_ns);
    }
    tdm_relay_post(&running->sender, step->chain);
    running->closed = !running->followed;
    if (running->closed)
        stop_when_done(step);
}

/* Packets that other steps still keep are yet to come here. */
static bool others_busy(const struct tdm_step *step)
{
    for (unsigned i = 0; i < step->chain->step_count; i++) {
        const struct tdm_step *other = step->chain->steps[i];
        if (other->kind != step->kind && other->kind->load &&
            other->kind->load(other) != TDM_STEP_EMPTY)
            return true;
    }
    return step->chain->turned != NULL;
}

static void finish(struct tdm_step *step)
{
    struct running *running = running_of(step);
    running->finishing = true;
    if (others_busy(step) || tdm_channel_load(&running->recording->channel) == TDM_STEP_CONGESTED)
        return;
    end_some(step, FINISH_BATCH);
    send_lines(running);
}

static void release(struct tdm_step *step)
{
    end_some(step, UINT32_MAX);
    send_lines(running_of(step));
}

/* In a replay, and at the end, what other shards have sent waits for room at the recorder. */
static bool take_relayed(struct tdm_step *step)
{
    struct running *running = running_of(step);
    bool may_wait = running->closed || running->finishing || step->chain->host.lossless;
    if (may_wait && tdm_channel_load(&running->recording->channel) == TDM_STEP_CONGESTED)
        return false;
    bool came = tdm_relay_receive(&running->receiver);
    if (running->closed) {
        stop_when_done(step);
        send_lines(running);
    }
    return came;
}

static bool poll_recorder(struct tdm_step *step, uint64_t now_ns)
{
    struct running *running = running_of(step);
    bool worked = running->receiver.relay && take_relayed(step);
    tdm_relay_post(&running->sender, step->chain);
    if (now_ns - running->lines_sent_ns >= LINES_DELAY_NS && running->recording->channel.up) {
        running->lines_sent_ns = now_ns;
        send_lines(running);
    }
    tdm_channel_poll(&running->recording->channel, now_ns);
    return worked || (running->finishing && running->followed);
}

static bool receive(struct tdm_step *step, const struct tdm_header *header, struct rte_mbuf *mbuf)
{
    return tdm_recording_receive(running_of(step)->recording, header, mbuf);
}

static enum tdm_step_load load(const struct tdm_step *step)
{
    const struct running *running = running_of(step);
    const struct tdm_relay_receiver *receiver = &running->receiver;
    if (receiver->relay && tdm_relay_is_congested(receiver->relay))
        return TDM_STEP_CONGESTED;
    bool owes = running->closed
                    ? running->watches.loaded.started
                    : running->finishing || (receiver->relay && tdm_relay_has_more(receiver));
    return RTE_MAX(tdm_channel_load(&running->recording->channel),
                   owes ? TDM_STEP_BUSY : TDM_STEP_EMPTY);
}

static void report(const struct tdm_step *step, json_t *out)
{
    const struct running *running = running_of(step);
    tdm_json_set_count(out, "flows", running->watches.started);
    tdm_json_set_count(out, "flows_active", running->watches.active);
    tdm_json_set_count(out, "flows_refused", running->watches.refused);
    tdm_json_set_count(out, "packets_missed", running->sender.missed);
    tdm_json_set_count(out, "memory", running->watches.streams.total);
    tdm_json_set_count(out, "bytes_missing", running->watches.streams.missing);
    tdm_json_set_count(out, "overflows", running->watches.streams.overflows);
    tdm_json_set_count(out, "lines", running->logged);
    tdm_json_set_count(out, "lines_lost", running->lines_lost);
    json_object_set_new(out, "counters", tdm_module_counters(&running->watches.loaded));
    tdm_recording_report(running->recording, out);
}

static bool init(struct tdm_step *step, const json_t *config, struct tdm_error *error)
{
    const char *path;
    json_int_t stream_bytes, memory_bytes;
    if (json_unpack((json_t *)config, "{ss sI sI}", "module", &path, "stream_bytes", &stream_bytes,
                    "memory_bytes", &memory_bytes) != 0)
        return tdm_step_invalid(step, error);
    if (step->previous)
        return true;
    struct running *running = ((struct monitor *)step)->running = calloc(1, sizeof *running);
    if (!running)
        return tdm_fail(error, "out of memory");
    running->watches.loaded.line = take_line;
    running->watches.loaded.context = running;
    running->recording = tdm_recording_create(step, error);
    if (!running->recording)
        return false;
    if (step->model && !running_of(step->model)->watches.loaded.per_shard) {
        running->sender.relay = step->shared;
        return true;
    }
    if (!tdm_module_start(&running->watches.loaded, path, json_object_get(config, "options"),
                          error))
        return false;
    unsigned instances = running->watches.loaded.per_shard ? step->chain->shard_count : 1;
    tdm_watches_init(&running->watches, (size_t)stream_bytes, (size_t)memory_bytes / instances);
    if (instances < step->chain->shard_count)
        running->receiver =
            (struct tdm_relay_receiver){.relay = step->shared, .watches = &running->watches};
    return true;
}

static void adopt(struct tdm_step *step)
{
    ((struct monitor *)step)->running = running_of(step->previous);
    ((struct monitor *)step->previous)->running = NULL;
    tdm_recording_reconfigure(running_of(step)->recording, step);
}

static void cleanup(struct tdm_step *step)
{
    struct running *running = running_of(step);
    if (!running)
        return;
    end_some(step, UINT32_MAX);
    if (running->receiver.relay)
        tdm_relay_cut_short(&running->receiver, step->chain->time_ns);
    tdm_module_stop(&running->watches.loaded);
    tdm_recording_destroy(running->recording);
    free(running);
}

static const struct tdm_step_kind monitor_kind = {
    .name = "monitor",
    .size = sizeof(struct monitor),
    .shared_size = sizeof(struct tdm_relay),
    .lingers = true,
    .mbufs = TDM_QUEUE_MAX,
    .init = init,
    .adopt = adopt,
    .cleanup = cleanup,
    .discard_shared = tdm_relay_discard,
    .process = process,
    .receive = receive,
    .poll = poll_recorder,
    .load = load,
    .report = report,
    .finish = finish,
    .release = release,
    .flow_ended = flow_ended,
};
TDM_REGISTER_STEP(monitor_kind)
