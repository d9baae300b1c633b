#include "score.h"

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

static bool at_home(const struct home *home, uint8_t family, const uint8_t *address)
{
    for (size_t i = 0; i < home->count; i++) {
        if (tdm_prefix_holds(&home->prefixes[i], family, address))
            return true;
    }
    return false;
}

/* Where the home network does not decide, the lower address is inside. */
static void describe(struct tdm_note *note, const struct tdm_packet *packet,
                     const struct home *home)
{
    if (!(packet->flags & TDM_P_IP))
        return;
    const uint8_t *src = tdm_packet_src(packet), *dst = tdm_packet_dst(packet);
    unsigned len = tdm_packet_address_len(packet);
    bool to_home = at_home(home, packet->family, dst);
    note->side =
        to_home != at_home(home, packet->family, src) ? to_home : memcmp(src, dst, len) > 0;
    note->tails[note->side] = (uint16_t)(src + len - 2 - packet->data);
    note->tails[!note->side] = (uint16_t)(dst + len - 2 - packet->data);
    bool ports = (packet->flags & (TDM_P_TRANSPORT | TDM_P_HEAD)) == TDM_P_TRANSPORT &&
                 !tdm_packet_is_icmp(packet);
    note->key = XXH3_64bits_withSeed(src, len, ports ? packet->sport : 0) +
                XXH3_64bits_withSeed(dst, len, ports ? packet->dport : 0);
}

static bool read_notes(struct tdm_score *score, struct tdm_source *source, const struct home *home,
                       struct tdm_error *error)
{
    struct tdm_packet packet;
    enum tdm_read status;
    for (size_t room = 0; (status = tdm_source_next(source, &packet, error)) == TDM_READ_OK;) {
        if (score->count == room) {
            room = 2 * room + 1024;
            struct tdm_note *notes = reallocarray(score->notes, room, sizeof *notes);
            if (!notes)
                return tdm_fail(error, "out of memory");
            score->notes = notes;
        }
        struct tdm_note *note = &score->notes[score->count];
        *note = (struct tdm_note){
            .frame = malloc(packet.len), .number = score->count++, .len = (uint16_t)packet.len};
        if (!note->frame)
            return tdm_fail(error, "out of memory");
        memcpy(note->frame, packet.data, packet.len);
        describe(note, &packet, home);
    }
    return status == TDM_READ_END && (score->count || tdm_fail(error, "the capture is empty"));
}

static int by_flow(const void *first, const void *second)
{
    const struct tdm_note *a = first, *b = second;
    return a->key != b->key ? (a->key > b->key ? 1 : -1) : (a->number > b->number ? 1 : -1);
}

static int by_bar(const void *first, const void *second)
{
    const struct tdm_note *a = first, *b = second;
    return a->bar != b->bar ? (a->bar > b->bar ? 1 : -1) : (a->number > b->number ? 1 : -1);
}

static void arrange(struct tdm_score *score)
{
    struct tdm_note *notes = score->notes;
    qsort(notes, score->count, sizeof *notes, by_flow);
    uint32_t last_bar = 0;
    for (uint32_t i = 1; i < score->count; i++) {
        bool same = notes[i].key == notes[i - 1].key;
        notes[i].flow = notes[i - 1].flow + !same;
        notes[i].bar = same ? notes[i - 1].bar + (notes[i].side != notes[i - 1].side) : 0;
        last_bar = notes[i].bar > last_bar ? notes[i].bar : last_bar;
    }
    score->flows = notes[score->count - 1].flow + 1;
    for (uint32_t i = score->count, start = 0; i-- > 0;) {
        if (i + 1 == score->count || notes[i].flow != notes[i + 1].flow)
            start = (uint32_t)(notes[i].key % ((uint64_t)last_bar - notes[i].bar + 1));
        notes[i].bar += start;
    }
    qsort(notes, score->count, sizeof *notes, by_bar);
}

bool tdm_score_load(struct tdm_score *score, const json_t *config, struct tdm_error *error)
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
    valid = read_notes(score, &source, &home, error);
    tdm_capture_close(source.capture);
    if (valid)
        arrange(score);
    return valid;
}
