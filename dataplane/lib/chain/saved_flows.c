/* The file is a header, the flows from the longest idle on, and a checksum of both. A flow is an
 * entry, its key, its second key if it has one, and its translations. */
#include "chain/saved_flows.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/clock.h"
#include "match/blocklist.h"

enum { VERSION = 1 };

struct header {
    char magic[8];
    uint64_t version;
    uint64_t saved_at; /* seconds since 1970 */
    char mark_names[TDM_MARKS_MAX][TDM_MARK_NAME_MAX];
};

static const char magic[8] = "TDMFLOWS";

enum { NO_ALIAS, ALIAS, SWAPPED_ALIAS };

/* appliance/runtime/saved_flows.py knows how large a flow can be. */
struct entry {
    uint32_t next_seq[2], acknowledged[2], syn_seq;
    uint16_t idle, marks;
    uint8_t state : 3, verdict : 2, alias : 2, initiator : 1;
    uint8_t heard : 2, fin : 2, reset : 2, initiator_side : 1;
    uint8_t handshake : 2, opener : 1;
    uint8_t translation_count;
};

/* A key is written from its ports on, and then only as much of each address as its family has. */
enum { KEY_HEAD = offsetof(struct tdm_flow_key, port) };
enum { KEY_TAIL = sizeof(struct tdm_flow_key) - KEY_HEAD };

_Static_assert(sizeof(struct entry) == 28 && KEY_TAIL == 12 && sizeof(struct tdm_translation) == 20,
               "another layout needs another version");

static const struct tdm_saving *saving_of(const struct tdm_step *step)
{
    static const struct tdm_saving none;
    return step->kind->saving ? step->kind->saving : &none;
}

static size_t address_len(const struct tdm_flow_key *key)
{
    return key->flags & TDM_KEY_IPV6 ? 16 : 4;
}

struct writer {
    XXH3_state_t checksum;
    FILE *file;
};

static void put(struct writer *writer, const void *bytes, size_t len)
{
    XXH3_64bits_update(&writer->checksum, bytes, len);
    fwrite_unlocked(bytes, 1, len, writer->file);
}

static void put_key(struct writer *writer, const struct tdm_flow_key *key)
{
    put(writer, (const uint8_t *)key + KEY_HEAD, KEY_TAIL);
    put(writer, key->address[0], address_len(key));
    put(writer, key->address[1], address_len(key));
}

static bool has_blocked_address(const struct tdm_chain *chain, const struct tdm_flow_key *key)
{
    uint8_t ip[40];
    struct tdm_packet packet = {
        .data = ip, .flags = TDM_P_IP, .family = key->flags & TDM_KEY_IPV6 ? 6 : 4};
    memcpy(tdm_packet_src(&packet), key->address[0], address_len(key));
    memcpy(tdm_packet_dst(&packet), key->address[1], address_len(key));
    return chain->blocklist && tdm_blocklist_stops(chain->blocklist, &packet, chain->tracker.now);
}

static void put_flow(struct writer *writer, struct tdm_chain *chain, struct tdm_flow *flow)
{
    const struct tdm_flow_table *table = chain->tracker.flows;
    bool swapped = false;
    const struct tdm_flow_key *key = tdm_flow_table_key(table, flow);
    const struct tdm_flow_key *alias =
        flow->alias_link ? tdm_flow_table_alias_key(table, flow, &swapped) : NULL;
    /* A block on an address ends with the chain, and must not set its connections free by that. */
    if (has_blocked_address(chain, key) || (alias && has_blocked_address(chain, alias)))
        return;
    struct tdm_saved_flow saved = {0};
    for (unsigned i = 0; i < chain->step_count; i++) {
        const struct tdm_saving *saving = saving_of(chain->steps[i]);
        if (saving->save)
            saving->save(chain->steps[i], flow, &saved);
    }
    if (saved.verdict == TDM_SAVED_UNACCEPTED) /* so no later chain takes it for a live one */
        return;
    struct entry entry;
    memset(&entry, 0, sizeof entry);
    memcpy(entry.next_seq, flow->tcp.next_seq, sizeof entry.next_seq);
    memcpy(entry.acknowledged, flow->tcp.acknowledged, sizeof entry.acknowledged);
    entry.idle = (uint16_t)RTE_MIN(chain->tracker.now - flow->last_seen, (uint32_t)UINT16_MAX);
    entry.marks = flow->marks;
    entry.state = flow->state;
    entry.verdict = saved.verdict;
    entry.alias = !alias ? NO_ALIAS : swapped ? SWAPPED_ALIAS : ALIAS;
    entry.initiator = flow->initiator;
    entry.heard = flow->heard;
    entry.syn_seq = flow->tcp.syn_seq;
    entry.handshake = flow->tcp.handshake;
    entry.opener = flow->tcp.opener;
    entry.fin = flow->tcp.fin;
    entry.reset = flow->tcp.reset;
    entry.initiator_side = flow->initiator_side;
    entry.translation_count = (uint8_t)saved.translation_count;
    put(writer, &entry, sizeof entry);
    put_key(writer, key);
    if (alias)
        put_key(writer, alias);
    put(writer, saved.translations, saved.translation_count * sizeof *saved.translations);
}

static int descending(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first < second) - (first > second);
}

/* The next table must be filled in order of last use. */
static bool put_flows(struct writer *writer, struct tdm_chain *chain)
{
    struct tdm_flow_table *table = chain->tracker.flows;
    const struct tdm_flow_table_stats *stats = tdm_flow_table_stats(table);
    uint64_t *order = calloc(stats->active + 1, sizeof *order); /* idle time, and then index */
    if (!order)
        return false;
    size_t count = 0;
    for (uint32_t at = 0; at < stats->reach; at++) {
        const struct tdm_flow *flow = tdm_flow_table_at(table, at);
        if (flow)
            order[count++] = (uint64_t)(chain->tracker.now - flow->last_seen) << 32 | at;
    }
    qsort(order, count, sizeof *order, descending);
    for (size_t i = 0; i < count; i++)
        put_flow(writer, chain, tdm_flow_table_at(table, (uint32_t)order[i]));
    free(order);
    return true;
}

bool tdm_flows_save(struct tdm_chain *chain, int file)
{
    struct writer writer = {.file = fdopen(dup(file), "w")};
    if (!writer.file)
        return false;
    XXH3_64bits_reset(&writer.checksum);
    struct header header = {.version = VERSION, .saved_at = chain->time_ns / TDM_SECOND};
    memcpy(header.magic, magic, sizeof magic);
    for (unsigned i = 0; i < TDM_MARKS_MAX; i++)
        memcpy(header.mark_names[i], chain->mark_names[i], TDM_MARK_NAME_MAX);
    put(&writer, &header, sizeof header);
    bool complete = put_flows(&writer, chain);
    uint64_t checksum = XXH3_64bits_digest(&writer.checksum);
    put(&writer, &checksum, sizeof checksum);
    complete &= !ferror(writer.file);
    return fclose(writer.file) == 0 && complete;
}

struct reader {
    struct tdm_chain *chain;
    const uint8_t *at, *end;
    uint64_t downtime;             /* in seconds */
    uint16_t last_idle;            /* of the flow before */
    uint16_t marks[TDM_MARKS_MAX]; /* the bit that each has now, or 0 */
};

struct record {
    struct entry entry;
    struct tdm_flow_key key, alias;
    struct tdm_translation translations[TDM_STEPS_MAX];
};

static bool take(struct reader *reader, void *bytes, size_t len)
{
    if (len > (size_t)(reader->end - reader->at))
        return false;
    memcpy(bytes, reader->at, len);
    reader->at += len;
    return true;
}

static bool take_key(struct reader *reader, struct tdm_flow_key *key)
{
    *key = (struct tdm_flow_key){0};
    return take(reader, (uint8_t *)key + KEY_HEAD, KEY_TAIL) &&
           take(reader, key->address[0], address_len(key)) &&
           take(reader, key->address[1], address_len(key));
}

static bool take_record(struct reader *reader, struct record *record)
{
    const struct entry *entry = &record->entry;
    return take(reader, &record->entry, sizeof *entry) && entry->state < TDM_FLOW_STATES &&
           entry->idle <= reader->last_idle && entry->translation_count <= TDM_STEPS_MAX &&
           take_key(reader, &record->key) &&
           (entry->alias == NO_ALIAS ||
            (take_key(reader, &record->alias) && record->alias.proto == record->key.proto)) &&
           take(reader, record->translations,
                entry->translation_count * sizeof *record->translations);
}

static uint8_t swap_ends(uint8_t bits, bool swap)
{
    return swap ? (uint8_t)(bits >> 1 | (bits & 1) << 1) : bits;
}

/* With `swap`, the key's end 0 is the entry's end 1. NULL if there is no room. */
static struct tdm_flow *add(const struct reader *reader, const struct entry *entry,
                            const struct tdm_flow_key *key, bool swap, uint32_t last_seen)
{
    struct tdm_flow_table *table = reader->chain->tracker.flows;
    struct tdm_flow *flow = tdm_flow_table_find(table, key)
                                ? NULL
                                : tdm_flow_table_add(table, key, entry->state, last_seen);
    if (!flow)
        return NULL;
    for (unsigned end = 0; end < 2; end++) {
        flow->tcp.next_seq[end] = entry->next_seq[end ^ swap];
        flow->tcp.acknowledged[end] = entry->acknowledged[end ^ swap];
    }
    flow->tcp.syn_seq = entry->syn_seq;
    flow->tcp.handshake = entry->handshake;
    flow->tcp.opener = entry->opener ^ swap;
    flow->tcp.fin = swap_ends(entry->fin, swap);
    flow->tcp.reset = swap_ends(entry->reset, swap);
    flow->heard = swap_ends(entry->heard, swap);
    flow->initiator = entry->initiator ^ swap;
    flow->initiator_side = entry->initiator_side;
    for (unsigned i = 0; entry->marks >> i; i++)
        flow->marks |= entry->marks >> i & 1 ? reader->marks[i] : 0;
    return flow;
}

static bool translate(struct tdm_chain *chain, struct tdm_flow *flow,
                      const struct tdm_translation *translation)
{
    for (unsigned i = 0; i < chain->step_count; i++) {
        const struct tdm_saving *saving = saving_of(chain->steps[i]);
        if (saving->translate && saving->translate(chain->steps[i], flow, translation))
            return true;
    }
    return false;
}

static bool restore_translations(struct tdm_chain *chain, struct tdm_flow *flow,
                                 const struct record *record)
{
    const struct entry *entry = &record->entry;
    bool whole = entry->alias == NO_ALIAS ||
                 tdm_flow_table_alias(chain->tracker.flows, flow, &record->alias,
                                      entry->alias == SWAPPED_ALIAS, flow->last_seen);
    for (unsigned i = 0; whole && i < entry->translation_count; i++)
        whole = translate(chain, flow, &record->translations[i]);
    return whole;
}

static void restore_flow(struct reader *reader, const struct record *record)
{
    struct tdm_chain *chain = reader->chain;
    const struct entry *entry = &record->entry;
    uint64_t idle = entry->idle + reader->downtime;
    if (idle > tdm_flow_state_timeout(entry->state))
        return;
    uint32_t last_seen = chain->tracker.now - (uint32_t)idle;
    struct tdm_flow *flow = add(reader, entry, &record->key, false, last_seen);
    if (!flow)
        return;
    if (restore_translations(chain, flow, record)) {
        for (unsigned i = 0; i < chain->step_count; i++) {
            const struct tdm_saving *saving = saving_of(chain->steps[i]);
            if (saving->restore)
                saving->restore(chain->steps[i], flow, entry->verdict);
        }
        return;
    }
    /* It cannot go on. It stays as the inside host knows it, for the steps to reset it. */
    if (flow->id)
        tdm_flow_table_remove(chain->tracker.flows, flow);
    bool by_alias = entry->alias != NO_ALIAS && entry->initiator_side == TDM_OUTSIDE;
    if (record->key.proto == IPPROTO_TCP)
        add(reader, entry, by_alias ? &record->alias : &record->key,
            by_alias && entry->alias == SWAPPED_ALIAS, last_seen);
}

static void match_marks(struct reader *reader, const struct header *header)
{
    for (unsigned was = 0; was < TDM_MARKS_MAX; was++) {
        for (unsigned now = 0; now < TDM_MARKS_MAX; now++) {
            const char *name = reader->chain->mark_names[now];
            if (*name && strncmp(name, header->mark_names[was], TDM_MARK_NAME_MAX) == 0)
                reader->marks[was] = (uint16_t)(1u << now);
        }
    }
}

static bool restore_all(struct tdm_chain *chain, const uint8_t *bytes, size_t len)
{
    uint64_t checksum, now = chain->time_ns / TDM_SECOND;
    len -= sizeof checksum;
    memcpy(&checksum, bytes + len, sizeof checksum);
    struct reader reader = {
        .chain = chain, .at = bytes, .end = bytes + len, .last_idle = UINT16_MAX};
    struct header header;
    if (!take(&reader, &header, sizeof header) || memcmp(header.magic, magic, sizeof magic) != 0 ||
        header.version != VERSION || checksum != XXH3_64bits(bytes, len))
        return false;
    reader.downtime = now > header.saved_at ? now - header.saved_at : 0;
    match_marks(&reader, &header);
    for (struct record record; reader.at < reader.end; reader.last_idle = record.entry.idle) {
        if (!take_record(&reader, &record))
            return false;
        restore_flow(&reader, &record);
    }
    return true;
}

bool tdm_flows_restore(struct tdm_chain *chain, int file)
{
    struct stat about;
    if (fstat(file, &about) != 0)
        return false;
    size_t len = (size_t)about.st_size;
    if (len < sizeof(uint64_t))
        return len == 0;
    uint8_t *bytes = mmap(NULL, len, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);
    if (bytes == MAP_FAILED)
        return false;
    bool sound = restore_all(chain, bytes, len);
    munmap(bytes, len);
    return sound;
}
