/* SPDX-License-Identifier: GPL-2.0-only */
#include "joint_search.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "compiler.h"
#include "literals.h"
#include "pattern_search.h"

enum {
    BUFFERS = 3,            /* of one packet: its payload, a decoded one, and a file's data */
    KEPT_LEN_MIN = 128,     /* bytes that a scan must save to be worth starting */
    KEPT_PACKETS = 1 << 20, /* a compiled joint gives way only after so many without it */
};

enum state { WAITING, COMPILING, READY, REFUSED };

/* Serial numbers stand for the searches, since a reload frees those on another thread. */
struct key {
    uint32_t sender;
    uint32_t serials[TANDEM_JOINED_MAX];
};

struct joint {
    struct key key;
    uint64_t last_packet, bytes;
    uint32_t serial; /* of its literals */
    _Atomic enum state state;

    /* The literals are in the order of their searches, and then of their groups. */
    unsigned count, first_of[TANDEM_JOINED_MAX + 1];
    uint32_t *groups;
    char **texts; /* until they are compiled */
    size_t *lengths;
    struct tdm_literals literals;
    struct tdm_first_hit *hits; /* room for each buffer's */
};

uint64_t tdm_joint_scans;

static struct joint joints[TDM_JOINTS_MAX];
static uint32_t hashes[TDM_JOINTS_MAX];
static uint64_t packets;
static uint64_t last_reload; /* as a number of packets */

static struct {
    struct joint *joint; /* or NULL */
    struct tdm_search *searches[TANDEM_JOINED_MAX];
    unsigned search_count;
    tdm_senders_fn *senders_of;
    const struct tdm_pieces *pieces;
    struct buffer {
        const uint8_t *data;
        int len;
        const struct tdm_first_hit *hits;
        unsigned hit_count;
    } buffers[BUFFERS];
    unsigned buffer_count;
} packet;

static void free_texts(struct joint *joint)
{
    for (unsigned i = 0; joint->texts && i < joint->count; i++)
        free(joint->texts[i]);
    free(joint->texts);
    free(joint->lengths);
    joint->texts = NULL;
    joint->lengths = NULL;
}

static void clear(struct joint *joint)
{
    free_texts(joint);
    tdm_literals_cleanup(&joint->literals);
    free(joint->groups);
    free(joint->hits);
    memset(joint, 0, sizeof *joint);
}

static bool can_give_way(const struct joint *joint)
{
    enum state state = joint->state;
    bool unused = joint->last_packet < last_reload || packets - joint->last_packet > KEPT_PACKETS;
    return state == WAITING || (state != COMPILING && unused);
}

/* NULL if there is no room. */
static struct joint *make_room(void)
{
    static uint64_t destroyed;
    if (destroyed != tdm_search_totals.destroyed) {
        destroyed = tdm_search_totals.destroyed;
        last_reload = packets;
    }
    struct joint *oldest = NULL;
    for (struct joint *each = joints; each < joints + TDM_JOINTS_MAX; each++) {
        if (can_give_way(each) && (!oldest || each->last_packet < oldest->last_packet))
            oldest = each;
    }
    if (oldest)
        clear(oldest);
    return oldest;
}

static struct joint *joint_for(const struct key *key)
{
    uint32_t hash = key->sender;
    for (unsigned i = 0; i < TANDEM_JOINED_MAX; i++)
        hash = hash * 0x9e3779b1 + key->serials[i];
    for (unsigned i = 0; i < TDM_JOINTS_MAX; i++) {
        if (hashes[i] == hash && memcmp(&joints[i].key, key, sizeof *key) == 0)
            return &joints[i];
    }
    struct joint *new = make_room();
    if (new) {
        new->key = *key;
        hashes[new - joints] = hash;
    }
    return new;
}

static bool add_literal(struct joint *joint, const struct tdm_search_group *group, uint32_t index)
{
    char *text = malloc(group->len + 1);
    if (!text)
        return false;
    joint->texts[joint->count] = memcpy(text, group->text, group->len + 1);
    joint->lengths[joint->count] = group->len;
    joint->groups[joint->count++] = index;
    return true;
}

/* Snort notes where a negated pattern occurs, whichever rules it has. */
static bool is_wanted(const struct tdm_search_group *group, unsigned sender)
{
    return group->negated || sender == TANDEM_FROM_EITHER ||
           (packet.senders_of(group->tree) & sender);
}

static bool copy_literals(struct joint *joint)
{
    size_t most = 1;
    for (unsigned i = 0; i < packet.search_count; i++)
        most += tdm_search_groups(packet.searches[i]).count;
    joint->texts = calloc(most, sizeof *joint->texts);
    joint->lengths = calloc(most, sizeof *joint->lengths);
    joint->groups = calloc(most, sizeof *joint->groups);
    joint->hits = calloc(most, BUFFERS * sizeof *joint->hits);
    if (!joint->texts || !joint->lengths || !joint->groups || !joint->hits)
        return false;
    for (unsigned i = 0; i < packet.search_count; i++) {
        struct tdm_search_groups groups = tdm_search_groups(packet.searches[i]);
        for (uint32_t index = 0; index < groups.count; index++) {
            const struct tdm_search_group *group = &groups.all[index];
            if (is_wanted(group, joint->key.sender) && !add_literal(joint, group, index))
                return false;
        }
        joint->first_of[i + 1] = joint->count;
    }
    return true;
}

static void compile(void *argument)
{
    struct joint *joint = argument;
    struct tdm_error error;
    bool compiled = joint->count == 0 ||
                    tdm_literals_compile(&joint->literals, (const char *const *)joint->texts,
                                         joint->lengths, joint->count, NULL, &error);
    free_texts(joint);
    joint->state = compiled ? READY : REFUSED;
}

static void earn(struct joint *joint, int len)
{
    joint->bytes += (uint64_t)len;
    if (joint->bytes < TDM_JOINT_EARNED || tdm_compiler_busy())
        return;
    static uint32_t serials;
    joint->serial = ++serials;
    joint->state = COMPILING;
    if (!copy_literals(joint) || !tdm_compiler_start(compile, joint))
        joint->state = REFUSED;
}

void tdm_joint_begin(struct tdm_search *const *searches, unsigned count, unsigned sender,
                     tdm_senders_fn *senders_of, const struct tdm_pieces *pieces)
{
    struct key key = {.sender = sender};
    for (unsigned i = 0; i < count; i++) {
        key.serials[i] = tdm_search_serial(searches[i]);
        packet.searches[i] = searches[i];
    }
    packets++;
    packet.joint = joint_for(&key);
    packet.search_count = packet.joint ? count : 0;
    packet.senders_of = senders_of;
    packet.pieces = pieces;
    packet.buffer_count = 0;
    if (packet.joint)
        packet.joint->last_packet = packets;
}

void tdm_joint_end(void)
{
    packet.search_count = 0;
}

/* The segments in a buffer that this joint has scanned as packets. Returns how many. */
static unsigned find_parts(const struct joint *joint, const struct buffer *buffer,
                           struct tdm_scanned_part parts[TANDEM_PIECES_MAX])
{
    const struct tdm_pieces *pieces = packet.pieces;
    unsigned count = 0;
    size_t done = 0, len = (size_t)buffer->len;
    for (unsigned i = 0; i < pieces->count; i++) {
        const struct tdm_piece *piece = &pieces->flushed[i];
        size_t start = (uintptr_t)piece->copy - (uintptr_t)buffer->data;
        if (start < done || start > len || piece->len > len - start ||
            piece->scan->joint != joint->serial ||
            memcmp(buffer->data + start, piece->payload, piece->len) != 0)
            continue;
        parts[count++] = (struct tdm_scanned_part){(uint32_t)start, piece->len, piece->scan};
        done = start + piece->len;
    }
    return count;
}

/* With its segment, if the buffer is the packet that was just queued. The edges of a short one
 * would cost more to scan than the whole. */
static void keep_hits(const struct joint *joint, const struct buffer *buffer)
{
    const struct tdm_piece *piece = &packet.pieces->queued;
    if (piece->copy != buffer->data || piece->len != (uint32_t)buffer->len ||
        piece->len < KEPT_LEN_MIN + 2 * joint->literals.longest || piece->len > UINT16_MAX ||
        buffer->hit_count > TANDEM_KEPT_HITS || joint->count > UINT16_MAX ||
        memcmp(buffer->data, piece->payload, piece->len) != 0)
        return;
    *piece->scan = (struct tdm_kept_scan){.joint = joint->serial, .count = buffer->hit_count};
    for (unsigned i = 0; i < buffer->hit_count; i++)
        piece->scan->hits[i] =
            (struct tdm_kept_hit){(uint16_t)buffer->hits[i].end, (uint16_t)buffer->hits[i].literal};
}

/* NULL if the packet has more buffers than there is room for. */
static const struct buffer *scanned(struct joint *joint, const uint8_t *data, int len)
{
    struct buffer *buffer = packet.buffers;
    for (; buffer < packet.buffers + packet.buffer_count; buffer++) {
        if (buffer->data == data && buffer->len == len)
            return buffer;
    }
    if (packet.buffer_count == BUFFERS)
        return NULL;
    struct tdm_first_hit *hits = joint->hits + (size_t)packet.buffer_count++ * joint->count;
    *buffer = (struct buffer){data, len, hits, 0};
    if (joint->count) {
        struct tdm_scanned_part parts[TANDEM_PIECES_MAX];
        unsigned count = find_parts(joint, buffer, parts);
        buffer->hit_count =
            tdm_literals_scan(&joint->literals, data, (uint32_t)len, parts, count, hits);
        keep_hits(joint, buffer);
    }
    tdm_joint_scans++;
    return buffer;
}

int tdm_joint_run(struct tdm_search *search, const uint8_t *data, int len, tdm_found_fn *found,
                  void *context)
{
    unsigned member = 0;
    while (member < packet.search_count && packet.searches[member] != search)
        member++;
    struct joint *joint = member < packet.search_count && len > 0 ? packet.joint : NULL;
    if (joint && joint->state == WAITING)
        earn(joint, len);
    const struct buffer *buffer = joint && joint->state == READY ? scanned(joint, data, len) : NULL;
    if (!buffer)
        return tdm_search_run(search, data, len, found, context);

    for (unsigned i = 0; i < buffer->hit_count; i++) {
        uint32_t literal = buffer->hits[i].literal;
        if (literal >= joint->first_of[member] && literal < joint->first_of[member + 1] &&
            tdm_search_report(search, joint->groups[literal], found, context))
            return 1;
    }
    return 0;
}
