#include "chain/event_log.h"

#include <rte_random.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/allowance.h"
#include "base/background.h"
#include "base/clock.h"
#include "base/control.h"
#include "chain/attribution.h"
#include "chain/log_file.h"
#include "chain/shard.h"

#define PERIOD_NS TDM_SECOND
#define HARMLESS_PERIOD_NS (60 * TDM_SECOND)

/* A cause is a reason, a step and a rule. Each has a few records even past its reason's rate, so
 * that a flood at one rule hides no other. Further causes in a period count as their bare reason.
 */
enum { CAUSES_MAX = 64, CAUSE_PLACES = 4 * CAUSES_MAX, RECORDS_FOR_EACH_CAUSE = 4 };

enum {
    DROPS_MAX = 4 * TDM_DROP_LOG_RATE_MAX,
    DROP_PLACES = 1 << 15,
    FLOODS_MAX = 16, /* reasons that can all have their whole rate, if DROPS_MAX allows */
    RESERVE = CAUSE_PLACES * RECORDS_FOR_EACH_CAUSE,
    HARMLESS_MAX = 4 * TDM_STEPS_MAX,
};

_Static_assert(CAUSES_MAX + TDM_DROPS_MAX <= CAUSE_PLACES, "the reserve has every cause's records");
_Static_assert(3 * DROPS_MAX / 2 <= DROP_PLACES, "a third of the places stay free");

struct cause {
    uint64_t id; /* 0 in a free place */
    unsigned records;
    struct tdm_log_entry left_out;
};

struct gathered {
    uint64_t hash; /* of its cause, and its flow or its addresses */
    struct tdm_log_entry entry;
};

struct noted_flow {
    struct tdm_flow_ref flow;
    struct tdm_log_entry entry;
};

/* One period's entries. Each owns a reference to its line. Pages that stay unused take no memory.
 */
struct batch {
    unsigned drop_count, cause_count, flow_count, harmless_count;
    unsigned room, place_mask; /* no more than the rate needs, so that a flood stays in the cache */
    unsigned of_reason[TDM_DROPS_MAX], of_type[TDM_LOG_NAT + 1];
    uint16_t places[DROP_PLACES]; /* an index in `drops`, plus 1 */
    struct cause causes[CAUSE_PLACES + TDM_DROPS_MAX];
    struct tdm_log_entry harmless[HARMLESS_MAX];
    struct gathered drops[DROPS_MAX];
    struct noted_flow flows[2 * TDM_FLOW_LOG_RATE];
};

/* What the logs of all shards share. */
struct common {
    struct tdm_allowance of_reason[TDM_DROPS_MAX], of_type[TDM_LOG_NAT + 1];
    struct tdm_log_end end;
};

struct tdm_event_log {
    struct tdm_chain *chain;
    struct common *common;
    unsigned rate;
    uint64_t seed;
    uint64_t drops_left_out, flows_left_out;

    /* Drops that are no faults. They are only counted, by reason and step, and written seldom. */
    bool is_harmless[TDM_DROPS_MAX];
    struct tdm_log_entry harmless[HARMLESS_MAX];
    unsigned harmless_count;
    uint64_t harmless_due_ns;

    struct batch *gathering;
    bool has_entries;
    uint64_t due_ns; /* 0 until a poll has found entries */

    /* While there is a job, the last two are its own. */
    struct tdm_background job;
    cpu_set_t cpus;
    struct batch *writing;
    struct tdm_log_file file;
};

static void write_entry(struct tdm_log_file *file, const struct tdm_log_entry *entry)
{
    if (entry->packets)
        tdm_log_file_add(file, entry, NULL, 0);
    json_decref(entry->line);
}

static void write_batch(void *context)
{
    struct tdm_event_log *log = context;
    struct batch *batch = log->writing;
    for (unsigned i = 0; i < batch->flow_count; i++)
        write_entry(&log->file, &batch->flows[i].entry);
    for (unsigned i = 0; i < batch->drop_count; i++)
        write_entry(&log->file, &batch->drops[i].entry);
    for (unsigned i = 0; batch->cause_count && i < RTE_DIM(batch->causes); i++)
        write_entry(&log->file, &batch->causes[i].left_out);
    for (unsigned i = 0; i < batch->harmless_count; i++)
        write_entry(&log->file, &batch->harmless[i]);
    tdm_log_file_flush(&log->file);
    memset(batch, 0,
           batch->cause_count ? offsetof(struct batch, harmless) : offsetof(struct batch, places));
}

/* The entry's ends as they are on the other side of the step that translates its flow. */
static void add_translation(const struct tdm_chain *chain, struct tdm_log_entry *entry,
                            const struct tdm_flow *flow, unsigned sender)
{
    if (!flow || !flow->alias_link || entry->ends.depth != TDM_LOG_TRANSPORT)
        return;
    const struct tdm_flow_key *key = tdm_flow_table_key(chain->tracker.flows, flow);
    bool swapped = false;
    if (key->proto != entry->ends.key.proto || key->flags != entry->ends.key.flags)
        return; /* it is an ICMP error about the flow */
    if (memcmp(key, &entry->ends.key, sizeof *key) == 0)
        key = tdm_flow_table_alias_key(chain->tracker.flows, flow, &swapped);
    if (memcmp(key, &entry->ends.key, offsetof(struct tdm_flow_key, vlan)) == 0)
        return; /* only its VLAN changes */
    entry->translated = entry->ends;
    entry->translated.key = *key;
    entry->translated.source = (uint8_t)(sender ^ swapped);
    entry->translated.asker ^= entry->translated.source ^ entry->ends.source;
}

/* Makes what has been gathered the batch to write. There is no job. */
static void close_batch(struct tdm_event_log *log, bool with_harmless)
{
    struct batch *batch = log->gathering;
    /* A step beyond the firewall may have translated a flow since it was allowed. */
    for (unsigned i = 0; batch->of_type[TDM_LOG_FIREWALL] && i < batch->flow_count; i++) {
        struct tdm_log_entry *entry = &batch->flows[i].entry;
        if (entry->translated.depth == TDM_LOG_NOTHING)
            add_translation(log->chain, entry, tdm_flow_deref(batch->flows[i].flow),
                            entry->ends.source);
    }
    if (with_harmless) {
        memcpy(batch->harmless, log->harmless, log->harmless_count * sizeof *log->harmless);
        batch->harmless_count = log->harmless_count;
        log->harmless_count = 0;
    }
    log->gathering = log->writing;
    log->writing = batch;
    log->has_entries = false;
    log->due_ns = 0;
}

void tdm_event_log_flush(struct tdm_event_log *log)
{
    if (!log)
        return;
    tdm_background_wait(&log->job);
    close_batch(log, true);
    write_batch(log);
}

void tdm_event_log_poll(struct tdm_event_log *log, uint64_t now_ns)
{
    bool harmless_due = log->harmless_count && now_ns >= log->harmless_due_ns;
    if ((!log->has_entries && !harmless_due) || log->chain->host.lossless)
        return;
    if (!log->due_ns)
        log->due_ns = now_ns + PERIOD_NS;
    if (now_ns < log->due_ns || tdm_background_busy(&log->job))
        return;
    if (harmless_due)
        log->harmless_due_ns = now_ns + HARMLESS_PERIOD_NS;
    close_batch(log, harmless_due);
    struct tdm_error ignored;
    if (!tdm_background_start(&log->job, &log->cpus, write_batch, log, &ignored))
        write_batch(log);
}

/* With no packet counted, and no ends. Its line is borrowed. */
static struct tdm_log_entry begin_entry(enum tdm_log_type type, const struct tdm_step *step,
                                        const struct tdm_buffer *buffer)
{
    return (struct tdm_log_entry){.type = (uint8_t)type,
                                  .first_ns = buffer->time_ns,
                                  .last_ns = buffer->time_ns,
                                  .step = step ? (uint8_t)(step->index + 1) : 0,
                                  .kind = step ? step->kind->name : NULL,
                                  .rule = buffer->rule,
                                  .line = tdm_attribution_line(step, buffer->rule),
                                  .side = TDM_SIDE_UNKNOWN};
}

static struct tdm_log_entry begin_drop(const struct tdm_step *step, const struct tdm_buffer *buffer,
                                       enum tdm_drop reason, bool left_out)
{
    struct tdm_log_entry entry = begin_entry(TDM_LOG_DROP, step, buffer);
    entry.reason = tdm_drop_name(reason);
    entry.left_out = left_out;
    return entry;
}

static void describe_packet(struct tdm_chain *chain, struct tdm_log_entry *entry,
                            const struct tdm_buffer *buffer)
{
    /* A blocked address's packets are dropped before they are given their flows. */
    bool untracked = !entry->step && entry->reason == tdm_drop_name(TDM_DROP_ADDRESS_BLOCKED);
    struct tdm_track track =
        untracked ? tdm_tracker_peek(&chain->tracker, &buffer->packet) : buffer->track;
    entry->flow_id = track.flow.flow ? track.flow.id : 0;
    if (!chain->host.one_armed)
        entry->side = buffer->local ? TDM_INSIDE : buffer->side;
    entry->ends = tdm_log_ends_of(&buffer->packet);
    add_translation(chain, entry, tdm_flow_deref(track.flow), track.sender);
}

static void count_packet(struct tdm_log_entry *entry, const struct tdm_buffer *buffer)
{
    if (!entry->packets++ || buffer->time_ns < entry->first_ns)
        entry->first_ns = buffer->time_ns;
    entry->last_ns = RTE_MAX(entry->last_ns, buffer->time_ns);
    entry->bytes += buffer->packet.len;
}

static void write_drop(struct tdm_event_log *log, const struct tdm_step *step,
                       const struct tdm_buffer *buffer, enum tdm_drop reason)
{
    struct tdm_log_entry entry = begin_drop(step, buffer, reason, false);
    describe_packet(log->chain, &entry, buffer);
    count_packet(&entry, buffer);
    /* A replay has one thread, and its drops stay in order. */
    struct tdm_event_log *first = tdm_shard_chain(log->chain, 0)->event_log;
    tdm_log_file_add(&first->file, &entry, buffer->packet.data, buffer->packet.len);
}

/* False if edits have brought more steps than there is room for. */
static bool count_harmless(struct tdm_event_log *log, const struct tdm_step *step,
                           const struct tdm_buffer *buffer, enum tdm_drop reason)
{
    const char *name = tdm_drop_name(reason), *kind = step ? step->kind->name : NULL;
    unsigned number = step ? step->index + 1 : 0, at = 0;
    while (at < log->harmless_count &&
           (log->harmless[at].reason != name || log->harmless[at].step != number ||
            log->harmless[at].kind != kind))
        at++;
    if (at == HARMLESS_MAX)
        return false;
    if (at == log->harmless_count) {
        log->harmless[log->harmless_count++] = begin_drop(step, buffer, reason, true);
        json_incref(log->harmless[at].line);
    }
    count_packet(&log->harmless[at], buffer);
    return true;
}

static struct cause *find_cause(struct batch *batch, const struct tdm_step *step,
                                const struct tdm_buffer *buffer, enum tdm_drop reason)
{
    /* With the step's address, since an edit may give a number to another step or rule. */
    uint64_t parts[] = {(uintptr_t)step, (uint64_t)buffer->rule << 32 | reason};
    uint64_t id = XXH3_64bits(parts, sizeof parts) | UINT64_C(1) << 63;
    unsigned at = id % CAUSE_PLACES;
    while (batch->causes[at].id && batch->causes[at].id != id)
        at = (at + 1) % CAUSE_PLACES;
    bool no_room = !batch->causes[at].id && batch->cause_count >= CAUSES_MAX;
    struct cause *cause = &batch->causes[no_room ? CAUSE_PLACES + reason : at];
    if (cause->id)
        return cause;
    batch->cause_count++;
    cause->id = id;
    cause->left_out = begin_drop(no_room ? NULL : step, buffer, reason, true);
    if (no_room)
        cause->left_out.rule = TDM_NO_RULE;
    json_incref(cause->left_out.line);
    return cause;
}

/* A packet that is dropped as it starts a flow takes that with it, so the sender's next try has
 * another. Those go by their addresses. */
static uint64_t gathering_hash(const struct tdm_event_log *log, const struct tdm_step *step,
                               const struct tdm_buffer *buffer, enum tdm_drop reason)
{
    bool by_flow = tdm_buffer_flow(buffer) && !(buffer->track.flags & TDM_T_NEW);
    uint64_t parts[] = {(uintptr_t)step, (uint64_t)buffer->rule << 32 | reason,
                        by_flow ? buffer->track.flow.id : 0};
    if (!by_flow) {
        struct tdm_log_ends ends = tdm_log_ends_of(&buffer->packet);
        parts[2] = XXH3_64bits_withSeed(&ends.key, sizeof ends.key, log->seed);
    }
    return XXH3_64bits_withSeed(parts, sizeof parts, log->seed);
}

/* Each shard keeps to a rate in its own periods. This holds them to it together. */
static bool others_leave_room(const struct tdm_event_log *log, struct tdm_allowance *allowance,
                              unsigned rate)
{
    const struct tdm_chain *chain = log->chain;
    return chain->shard_count == 1 || chain->host.lossless ||
           tdm_allowance_take(allowance, chain->tracker.now, rate);
}

static void gather_drop(struct tdm_event_log *log, const struct tdm_step *step,
                        const struct tdm_buffer *buffer, enum tdm_drop reason)
{
    struct batch *batch = log->gathering;
    log->has_entries = true;
    if (!batch->room) {
        batch->room = RTE_MIN(FLOODS_MAX * log->rate, (unsigned)(DROPS_MAX - RESERVE));
        batch->place_mask = rte_align32pow2(3 * (batch->room + RESERVE) / 2) - 1;
    }
    uint64_t hash = gathering_hash(log, step, buffer, reason);
    unsigned at = hash & batch->place_mask;
    for (; batch->places[at]; at = (at + 1) & batch->place_mask) {
        struct gathered *known = &batch->drops[batch->places[at] - 1];
        if (known->hash == hash) {
            count_packet(&known->entry, buffer);
            return;
        }
    }
    struct cause *cause = find_cause(batch, step, buffer, reason);
    bool within_rate = batch->of_reason[reason] < log->rate && batch->drop_count < batch->room &&
                       others_leave_room(log, &log->common->of_reason[reason], log->rate);
    if (!within_rate && cause->records * log->chain->shard_count >= RECORDS_FOR_EACH_CAUSE) {
        count_packet(&cause->left_out, buffer);
        log->drops_left_out++;
        return;
    }
    cause->records++;
    batch->of_reason[reason]++;
    struct gathered *added = &batch->drops[batch->drop_count++];
    batch->places[at] = (uint16_t)batch->drop_count;
    *added = (struct gathered){hash, begin_drop(step, buffer, reason, false)};
    json_incref(added->entry.line);
    describe_packet(log->chain, &added->entry, buffer);
    count_packet(&added->entry, buffer);
}

void tdm_event_log_drop(struct tdm_event_log *log, const struct tdm_buffer *buffer,
                        enum tdm_drop reason)
{
    const struct tdm_step *step = tdm_attribution_step(log->chain, buffer);
    if (log->chain->host.lossless)
        write_drop(log, step, buffer, reason);
    else if (log->rate && !(log->is_harmless[reason] && count_harmless(log, step, buffer, reason)))
        gather_drop(log, step, buffer, reason);
}

/* Takes an entry with a borrowed line. */
static void note_flow(struct tdm_event_log *log, const struct tdm_log_entry *entry,
                      const struct tdm_buffer *buffer)
{
    if (log->gathering->of_type[entry->type] == TDM_FLOW_LOG_RATE ||
        !others_leave_room(log, &log->common->of_type[entry->type], TDM_FLOW_LOG_RATE)) {
        if (!log->chain->host.lossless) {
            log->flows_left_out++;
            return;
        }
        tdm_event_log_flush(log);
    }
    struct batch *batch = log->gathering;
    struct noted_flow *added = &batch->flows[batch->flow_count++];
    *added = (struct noted_flow){buffer->track.flow, *entry};
    json_incref(entry->line);
    count_packet(&added->entry, buffer);
    batch->of_type[entry->type]++;
    log->has_entries = true;
}

void tdm_event_log_allow(struct tdm_event_log *log, const struct tdm_buffer *buffer)
{
    struct tdm_log_entry entry =
        begin_entry(TDM_LOG_FIREWALL, tdm_attribution_step(log->chain, buffer), buffer);
    describe_packet(log->chain, &entry, buffer);
    note_flow(log, &entry, buffer);
}

void tdm_event_log_translation(struct tdm_event_log *log, const struct tdm_buffer *buffer)
{
    const struct tdm_step *step = tdm_attribution_step(log->chain, buffer);
    if (!json_is_true(json_object_get(step->config, "log")))
        return;
    struct tdm_log_entry entry = begin_entry(TDM_LOG_NAT, step, buffer);
    describe_packet(log->chain, &entry, buffer);
    if (entry.translated.depth == TDM_LOG_NOTHING)
        return;
    struct tdm_log_ends as_it_leaves = entry.ends;
    entry.ends = entry.translated;
    entry.translated = as_it_leaves;
    note_flow(log, &entry, buffer);
}

void tdm_event_log_configure(struct tdm_event_log *log, const json_t *config)
{
    json_int_t rate = json_integer_value(json_object_get(config, "drop_log_rate"));
    log->rate = (unsigned)RTE_MIN(RTE_MAX(rate, 0), TDM_DROP_LOG_RATE_MAX);
}

static void release(struct tdm_event_log *log)
{
    tdm_log_file_close(&log->file);
    free(log->gathering);
    free(log->writing);
    free(log);
}

struct tdm_event_log *tdm_event_log_create(struct tdm_chain *chain, const json_t *config,
                                           struct tdm_error *error)
{
    tdm_fail(error, "out of memory"); /* unless something says otherwise */
    static const char key;
    struct common *common = tdm_shards_shared(chain, &key, sizeof *common, NULL);
    struct tdm_event_log *log = common ? calloc(1, sizeof *log) : NULL;
    if (!log)
        return NULL;
    log->chain = chain;
    log->common = common;
    log->file.end = &common->end;
    if (chain->shard_index == 0)
        pthread_mutex_init(&common->end.lock, NULL);
    log->seed = rte_rand();
    log->cpus = tdm_cpu_set_read(json_object_get(config, "spare_cpus"));
    for (unsigned reason = 0; reason < tdm_drop_count(); reason++)
        log->is_harmless[reason] = reason == TDM_DROP_CONSUMED || reason == TDM_DROP_OUT_OF_PATH ||
                                   reason == TDM_DROP_STANDBY ||
                                   strcmp(tdm_drop_name(reason), "diverted") == 0;
    log->gathering = calloc(1, sizeof *log->gathering);
    log->writing = calloc(1, sizeof *log->writing);
    log->file.unread_max =
        (uint64_t)json_integer_value(json_object_get(config, "events_unread_max"));
    if (tdm_log_file_open(&log->file, json_string_value(json_object_get(config, "events")),
                          error) &&
        log->gathering && log->writing)
        return log;
    release(log);
    return NULL;
}

void tdm_event_log_destroy(struct tdm_event_log *log)
{
    tdm_event_log_flush(log);
    if (log)
        release(log);
}

json_t *tdm_event_log_report(const struct tdm_event_log *log)
{
    json_t *out = json_object();
    tdm_json_set_count(out, "drop_rate", log->rate);
    tdm_json_set_count(out, "records", log->file.written);
    tdm_json_set_count(out, "records_lost", log->file.lost);
    tdm_json_set_count(out, "drops_left_out", log->drops_left_out);
    tdm_json_set_count(out, "flows_left_out", log->flows_left_out);
    return out;
}
