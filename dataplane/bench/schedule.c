#include "schedule.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "../replay/source.h"
#include "match/prefix.h"

enum { HOME_MAX = 16 };

struct home {
    struct tdm_prefix prefixes[HOME_MAX];
    size_t count;
};

static bool is_home(const struct home *home, uint8_t family, const uint8_t *address)
{
    for (size_t i = 0; i < home->count; i++) {
        if (tdm_prefix_holds(&home->prefixes[i], family, address))
            return true;
    }
    return false;
}

/* Where the home network does not decide, the lower address is inside. */
static void describe(struct tdm_scheduled *entry, const struct tdm_packet *packet,
                     const struct home *home)
{
    if (!(packet->flags & TDM_P_IP))
        return;
    const uint8_t *src = tdm_packet_src(packet), *dst = tdm_packet_dst(packet);
    unsigned len = tdm_packet_address_len(packet);
    bool to_home = is_home(home, packet->family, dst);
    entry->side =
        to_home != is_home(home, packet->family, src) ? to_home : memcmp(src, dst, len) > 0;
    entry->tails[entry->side] = (uint16_t)(src + len - 2 - packet->data);
    entry->tails[!entry->side] = (uint16_t)(dst + len - 2 - packet->data);
    bool ports = (packet->flags & (TDM_P_TRANSPORT | TDM_P_HEAD)) == TDM_P_TRANSPORT &&
                 !tdm_packet_is_icmp(packet);
    entry->key = XXH3_64bits_withSeed(src, len, ports ? packet->sport : 0) +
                 XXH3_64bits_withSeed(dst, len, ports ? packet->dport : 0);
}

static bool read_entries(struct tdm_schedule *schedule, struct tdm_source *source,
                         const struct home *home, struct tdm_error *error)
{
    struct tdm_packet packet;
    enum tdm_read status;
    for (size_t room = 0; (status = tdm_source_next(source, &packet, error)) == TDM_READ_OK;) {
        if (schedule->count == room) {
            room = 2 * room + 1024;
            struct tdm_scheduled *entries = reallocarray(schedule->entries, room, sizeof *entries);
            if (!entries)
                return tdm_fail(error, "out of memory");
            schedule->entries = entries;
        }
        struct tdm_scheduled *entry = &schedule->entries[schedule->count];
        *entry = (struct tdm_scheduled){
            .frame = malloc(packet.len), .number = schedule->count++, .len = (uint16_t)packet.len};
        if (!entry->frame)
            return tdm_fail(error, "out of memory");
        memcpy(entry->frame, packet.data, packet.len);
        describe(entry, &packet, home);
    }
    return status == TDM_READ_END && (schedule->count || tdm_fail(error, "the capture is empty"));
}

static int by_flow(const void *first, const void *second)
{
    const struct tdm_scheduled *a = first, *b = second;
    return a->key != b->key ? (a->key > b->key ? 1 : -1) : (a->number > b->number ? 1 : -1);
}

static int by_round(const void *first, const void *second)
{
    const struct tdm_scheduled *a = first, *b = second;
    return a->round != b->round ? (a->round > b->round ? 1 : -1) : (a->number > b->number ? 1 : -1);
}

static void arrange(struct tdm_schedule *schedule)
{
    struct tdm_scheduled *entries = schedule->entries;
    qsort(entries, schedule->count, sizeof *entries, by_flow);
    uint32_t last_round = 0;
    for (uint32_t i = 1; i < schedule->count; i++) {
        bool same = entries[i].key == entries[i - 1].key;
        entries[i].flow = entries[i - 1].flow + !same;
        entries[i].round =
            same ? entries[i - 1].round + (entries[i].side != entries[i - 1].side) : 0;
        last_round = entries[i].round > last_round ? entries[i].round : last_round;
    }
    schedule->flows = entries[schedule->count - 1].flow + 1;
    for (uint32_t i = schedule->count, start = 0; i-- > 0;) {
        if (i + 1 == schedule->count || entries[i].flow != entries[i + 1].flow)
            start = (uint32_t)(entries[i].key % ((uint64_t)last_round - entries[i].round + 1));
        entries[i].round += start;
    }
    qsort(entries, schedule->count, sizeof *entries, by_round);
}

bool tdm_schedule_load(struct tdm_schedule *schedule, const json_t *config, struct tdm_error *error)
{
    const json_t *networks = json_object_get(config, "home_net");
    const char *path = json_string_value(json_object_get(config, "capture"));
    struct home home = {.count = json_array_size(networks)};
    bool valid = path && home.count <= HOME_MAX;
    for (size_t i = 0; valid && i < home.count; i++)
        valid = tdm_prefix_parse(&home.prefixes[i], json_string_value(json_array_get(networks, i)));
    if (!valid)
        return tdm_fail(error, "a capture and up to %d home networks are needed", HOME_MAX);
    struct tdm_source source = {.capture = tdm_capture_open(path, error), .fix_checksums = true};
    if (!source.capture)
        return false;
    valid = read_entries(schedule, &source, &home, error);
    tdm_capture_close(source.capture);
    if (valid)
        arrange(schedule);
    return valid;
}
