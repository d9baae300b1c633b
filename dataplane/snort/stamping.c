/* SPDX-License-Identifier: GPL-2.0-only */
#include "stamping.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <rte_common.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "flow/identity.h"

enum { WAYS = 4, RECENT = 1 << 10 };

/* Every record starts with its type and its length. */
enum { RECORD_HEAD = 8 };
enum { TYPE_FREED = 0, TYPE_PACKET = 2, TYPE_EXTRA_DATA = 110 };
/* Offsets in an event's record, and in a packet's. */
enum { SENSOR = RECORD_HEAD, CLASSIFICATION = RECORD_HEAD + 28 };
enum { SECONDS = RECORD_HEAD + 12, MICROSECONDS = SECONDS + 4, FRAME = RECORD_HEAD + 28 };

#define STAMPED (UINT32_C(1) << 31)
#define PERIOD_NS (50 * TDM_MILLISECOND)

struct entry {
    uint32_t tag;
    uint32_t noted; /* the value of `notes` */
    uint64_t id;
};

struct tdm_stamping {
    char folder[PATH_MAX], name[NAME_MAX + 1];
    int log; /* the newest, which has that name, or -1 */
    off_t done;
    uint64_t polled_ns;

    /* A cache of flows by their keys, in which the one that was noted first gives way. */
    struct entry *entries;
    uint32_t sets, notes;
    uint64_t recent[RECENT]; /* IDs that need not be noted again */

    /* The flow whose ports were reused last. Snort inspects the rest of it as the next one opens.
     */
    struct entry replaced;
    uint64_t replaced_us;
};

struct tdm_stamping *tdm_stamping_create(const char *folder, uint32_t flows)
{
    struct tdm_stamping *stamping = calloc(1, sizeof *stamping);
    if (!stamping)
        return NULL;
    snprintf(stamping->folder, sizeof stamping->folder, "%s", folder);
    stamping->log = -1;
    stamping->sets = flows / WAYS + RECENT * WAYS;
    stamping->entries = calloc((size_t)stamping->sets * WAYS, sizeof *stamping->entries);
    if (stamping->entries)
        return stamping;
    free(stamping);
    return NULL;
}

/* The entry of the packet's flow if it has that `tag`, or else the one to give way. */
static struct entry *entry_for(const struct tdm_stamping *stamping, const struct tdm_packet *packet,
                               uint32_t *tag)
{
    struct tdm_flow_key key;
    tdm_flow_key_make(&key, packet);
    uint64_t hash = tdm_flow_key_hash(&key);
    *tag = (uint32_t)hash | 1;
    struct entry *set = stamping->entries + ((hash >> 32) * stamping->sets >> 32) * WAYS;
    struct entry *oldest = set;
    for (struct entry *entry = set; entry < set + WAYS; entry++) {
        if (entry->tag == *tag)
            return entry;
        if (stamping->notes - entry->noted > stamping->notes - oldest->noted)
            oldest = entry;
    }
    return oldest;
}

static bool has_key(const struct tdm_packet *packet)
{
    return (packet->flags & (TDM_P_IP | TDM_P_MALFORMED)) == TDM_P_IP;
}

static void stamp_the_rest(struct tdm_stamping *stamping);

void tdm_stamping_note(struct tdm_stamping *stamping, const struct tdm_header *header,
                       const struct tdm_packet *packet)
{
    uint64_t id = tdm_header_logged_id(header);
    /* A fragment or an ICMP error has a key of its own, under its flow's ID. */
    bool plain = packet->flags & TDM_P_PLAIN;
    if (!id || (plain && stamping->recent[id % RECENT] == id) || !has_key(packet))
        return;
    if (plain)
        stamping->recent[id % RECENT] = id;
    uint32_t tag;
    struct entry *entry = entry_for(stamping, packet, &tag);
    if (entry->tag == tag && entry->id != id) {
        stamp_the_rest(stamping);
        stamping->replaced = *entry;
        stamping->replaced_us = header->time_ns / 1000;
    }
    *entry = (struct entry){tag, ++stamping->notes, id};
}

/* Of the event whose packet would be at `offset`, or 0. */
static uint64_t id_at(const struct tdm_stamping *stamping, off_t offset)
{
    uint8_t record[FRAME + TDM_FRAME_MAX];
    ssize_t len = pread(stamping->log, record, sizeof record, offset);
    if (len < FRAME || tdm_get32(record) != TYPE_PACKET)
        return 0;
    struct tdm_packet packet;
    uint32_t frame_len = tdm_get32(record + FRAME - 4), tag;
    tdm_packet_parse(&packet, record + FRAME, RTE_MIN(frame_len, (uint32_t)(len - FRAME)));
    if (!has_key(&packet))
        return 0;
    const struct entry *entry = entry_for(stamping, &packet, &tag);
    uint64_t time_us =
        tdm_get32(record + SECONDS) * UINT64_C(1000000) + tdm_get32(record + MICROSECONDS);
    if (stamping->replaced.tag == tag && time_us < stamping->replaced_us)
        entry = &stamping->replaced;
    return entry->tag == tag ? tdm_eve_flow_id(entry->id) : 0;
}

static bool overwrite(int log, off_t offset, uint32_t value)
{
    uint8_t bytes[sizeof value];
    tdm_put32(bytes, value);
    return pwrite(log, bytes, sizeof bytes, offset) == sizeof bytes;
}

static void stamp_the_rest(struct tdm_stamping *stamping)
{
    uint8_t head[RECORD_HEAD];
    while (pread(stamping->log, head, sizeof head, stamping->done) == sizeof head) {
        off_t start = stamping->done;
        if (tdm_get32(head) == TYPE_FREED) { /* its reader could not wait any longer */
            stamping->done = lseek(stamping->log, 0, SEEK_END);
            return;
        }
        stamping->done += (off_t)RECORD_HEAD + tdm_get32(head + 4);
        if (tdm_get32(head) == TYPE_PACKET || tdm_get32(head) == TYPE_EXTRA_DATA)
            continue;
        uint64_t id = id_at(stamping, stamping->done);
        if (overwrite(stamping->log, start + CLASSIFICATION, (uint32_t)id))
            overwrite(stamping->log, start + SENSOR, STAMPED | (uint32_t)(id >> 32));
    }
}

static int is_log(const struct dirent *entry)
{
    return strstr(entry->d_name, ".u2.") != NULL;
}

/* Each name ends in the time when Snort opened that log. */
static void open_newest(struct tdm_stamping *stamping)
{
    struct dirent **logs;
    int count = scandir(stamping->folder, &logs, is_log, alphasort);
    if (count > 0 && strcmp(logs[count - 1]->d_name, stamping->name) != 0) {
        char path[sizeof stamping->folder + sizeof stamping->name];
        snprintf(stamping->name, sizeof stamping->name, "%s", logs[count - 1]->d_name);
        snprintf(path, sizeof path, "%s/%s", stamping->folder, stamping->name);
        if (stamping->log >= 0)
            close(stamping->log);
        stamping->log = open(path, O_RDWR | O_CLOEXEC);
        stamping->done = 0;
    }
    for (int i = 0; i < count; i++)
        free(logs[i]);
    if (count >= 0)
        free((void *)logs);
}

void tdm_stamping_catch_up(struct tdm_stamping *stamping)
{
    stamp_the_rest(stamping);
    open_newest(stamping);
    stamp_the_rest(stamping);
}

void tdm_stamping_poll(struct tdm_stamping *stamping)
{
    uint64_t now_ns = tdm_clock_ns(CLOCK_MONOTONIC_COARSE);
    if (now_ns - stamping->polled_ns < PERIOD_NS)
        return;
    stamping->polled_ns = now_ns;
    tdm_stamping_catch_up(stamping);
}
