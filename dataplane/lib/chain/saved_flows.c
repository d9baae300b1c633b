/* The file is a header, the flows from the longest idle on, the bindings that outlast their flows,
 * the number of those, and a checksum of it all. Version 1 has no bindings, and no such number.
 * Before version 3, no flow has its ID. */
#include "chain/saved_flows.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/clock.h"
#include "chain/flow_record.h"
#include "chain/recovery.h"
#include "chain/shard.h"
#include "match/blocklist.h"

enum { VERSION = 3 };

struct header {
    char magic[8];
    uint64_t version;
    struct tdm_record_preface preface;
};

static const char magic[8] = "TDMFLOWS";

struct writer {
    XXH3_state_t checksum;
    FILE *file;
};

static void put(struct writer *writer, const void *bytes, size_t len)
{
    XXH3_64bits_update(&writer->checksum, bytes, len);
    fwrite_unlocked(bytes, 1, len, writer->file);
}

static bool has_blocked_address(const struct tdm_chain *chain, const struct tdm_flow_key *key)
{
    uint8_t ip[40];
    struct tdm_packet packet = {
        .data = ip, .flags = TDM_P_IP, .family = key->flags & TDM_KEY_IPV6 ? 6 : 4};
    memcpy(tdm_packet_src(&packet), key->address[0], tdm_packet_address_len(&packet));
    memcpy(tdm_packet_dst(&packet), key->address[1], tdm_packet_address_len(&packet));
    return chain->blocklist && tdm_blocklist_stops(chain->blocklist, &packet, chain->tracker.now);
}

static void put_flow(struct writer *writer, struct tdm_chain *chain, struct tdm_flow *flow)
{
    struct tdm_flow_record record;
    tdm_record_describe(&record, chain, flow);
    /* A block on an address ends with the chain, and must not set its connections free by that. */
    if (has_blocked_address(chain, &record.key) ||
        (flow->alias_link && has_blocked_address(chain, &record.alias)))
        return;
    if (record.head.verdict == TDM_SAVED_UNACCEPTED) /* so no later chain takes it for a live one */
        return;
    uint8_t bytes[sizeof record];
    put(writer, bytes, tdm_record_encode(&record, bytes));
}

/* Where a flow is. */
struct position {
    uint32_t idle, shard, index;
};

static int longest_idle_first(const void *a, const void *b)
{
    const struct position *first = a, *second = b;
    return (first->idle < second->idle) - (first->idle > second->idle);
}

/* Returns the end of those that it has written. */
static struct position *list_flows(const struct tdm_chain *chain, struct position *next)
{
    struct tdm_flow_table *table = chain->tracker.flows;
    for (uint32_t at = 0; at < tdm_flow_table_stats(table)->reach; at++) {
        const struct tdm_flow *flow = tdm_flow_table_at(table, at);
        if (flow)
            *next++ =
                (struct position){chain->tracker.now - flow->last_seen, chain->shard_index, at};
    }
    return next;
}

/* The next tables must be filled in order of last use. */
static bool put_flows(struct writer *writer, struct tdm_chain *first)
{
    size_t most = 1;
    for (unsigned i = 0; i < first->shard_count; i++)
        most += tdm_flow_table_stats(tdm_shard_chain(first, i)->tracker.flows)->reach;
    struct position *order = calloc(most, sizeof *order), *end = order;
    if (!order)
        return false;
    for (unsigned i = 0; i < first->shard_count; i++)
        end = list_flows(tdm_shard_chain(first, i), end);
    qsort(order, (size_t)(end - order), sizeof *order, longest_idle_first);
    for (const struct position *each = order; each < end; each++) {
        struct tdm_chain *chain = tdm_shard_chain(first, each->shard);
        put_flow(writer, chain, tdm_flow_table_at(chain->tracker.flows, each->index));
    }
    free(order);
    return true;
}

/* Returns how many. */
static uint64_t put_bindings(struct writer *writer, const struct tdm_chain *chain)
{
    uint64_t count = 0;
    for (unsigned i = 0; i < chain->step_count; i++) {
        const struct tdm_saving *saving = tdm_saving_of(chain->steps[i]);
        struct tdm_saved_binding binding;
        for (uint32_t cursor = 0;
             saving->next_binding && saving->next_binding(chain->steps[i], &cursor, &binding);
             count++)
            put(writer, &binding, sizeof binding);
    }
    return count;
}

bool tdm_flows_save(struct tdm_chain *chain, int file)
{
    struct writer writer = {.file = fdopen(dup(file), "w")};
    if (!writer.file)
        return false;
    XXH3_64bits_reset(&writer.checksum);
    struct header header = {.version = VERSION, .preface.alive_at = chain->time_ns / TDM_SECOND};
    memcpy(header.magic, magic, sizeof magic);
    for (unsigned i = 0; i < TDM_MARKS_MAX; i++)
        memcpy(header.preface.mark_names[i], chain->mark_names[i], TDM_MARK_NAME_MAX);
    put(&writer, &header, sizeof header);
    bool complete = put_flows(&writer, chain);
    uint64_t bindings = 0;
    for (unsigned i = 0; i < chain->shard_count; i++)
        bindings += put_bindings(&writer, tdm_shard_chain(chain, i));
    put(&writer, &bindings, sizeof bindings);
    uint64_t checksum = XXH3_64bits_digest(&writer.checksum);
    put(&writer, &checksum, sizeof checksum);
    complete &= !ferror(writer.file);
    return fclose(writer.file) == 0 && complete;
}

static bool restore_flows(const struct tdm_restorer *restorer, const uint8_t *at,
                          const uint8_t *end)
{
    for (uint16_t last_idle = UINT16_MAX; at < end;) {
        struct tdm_flow_record record;
        size_t len = tdm_record_decode(&record, at, (size_t)(end - at));
        if (!len || record.head.idle > last_idle)
            return false;
        tdm_restorer_add_flow(restorer, &record);
        last_idle = record.head.idle;
        at += len;
    }
    return true;
}

/* Takes the last eight of `*len` bytes. */
static uint64_t take_last(const uint8_t *bytes, size_t *len)
{
    uint64_t value;
    *len -= sizeof value;
    memcpy(&value, bytes + *len, sizeof value);
    return value;
}

static bool restore_all(struct tdm_chain *chain, const uint8_t *bytes, size_t len)
{
    struct header header;
    struct tdm_saved_binding binding;
    uint64_t checksum = take_last(bytes, &len);
    if (len < sizeof header || checksum != XXH3_64bits(bytes, len))
        return false;
    memcpy(&header, bytes, sizeof header);
    if (memcmp(header.magic, magic, sizeof magic) != 0 || header.version < 1 ||
        header.version > VERSION)
        return false;
    uint64_t bindings = header.version == 1 ? 0 : take_last(bytes, &len);
    if (len < sizeof header || bindings > (len - sizeof header) / sizeof binding)
        return false;

    tdm_recovery_take_blocks(chain);
    struct tdm_restorer restorer;
    tdm_restorer_init(&restorer, chain, &header.preface);
    const uint8_t *flows_end = bytes + len - bindings * sizeof binding;
    if (!restore_flows(&restorer, bytes + sizeof header, flows_end))
        return false;
    for (const uint8_t *at = flows_end; at < bytes + len; at += sizeof binding) {
        memcpy(&binding, at, sizeof binding);
        tdm_restorer_add_binding(&restorer, &binding);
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
