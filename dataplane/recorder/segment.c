#include "segment.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

enum { BYTES_A_SLOT = 1024, MESSAGE_PACKETS_MAX = TDM_FRAME_MAX / sizeof(struct tdm_captured) };

_Static_assert(sizeof(struct tdm_segment_header) == 64 && sizeof(struct tdm_segment_entry) == 64 &&
                   sizeof(struct tdm_segment_packet) == 24 &&
                   __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "the format is fixed");

static uint32_t index_len(uint32_t size)
{
    return (uint32_t)(sizeof(struct tdm_segment_header) +
                      size / BYTES_A_SLOT * sizeof(struct tdm_segment_entry));
}

static bool set_up(struct tdm_segment *segment)
{
    struct tdm_segment_header header = {.magic = "TDMPCAPS",
                                        .version = TDM_SEGMENT_VERSION,
                                        .slots = segment->size / BYTES_A_SLOT,
                                        .began = (uint64_t)time(NULL),
                                        .used = index_len(segment->size)};
    if ((errno = posix_fallocate(segment->file, 0, segment->size)) != 0 ||
        getrandom(&header.seed, sizeof header.seed, 0) < 0 ||
        pwrite(segment->file, &header, sizeof header, 0) < 0 ||
        !(segment->latest = calloc(header.slots, sizeof *segment->latest)))
        return false;
    void *index = mmap(NULL, header.used, PROT_READ | PROT_WRITE, MAP_SHARED, segment->file, 0);
    if (index == MAP_FAILED)
        return false;
    madvise(index, header.used, MADV_RANDOM); /* or each fault would read zeros ahead */
    segment->header = index;
    segment->entries = (struct tdm_segment_entry *)(segment->header + 1);
    return true;
}

bool tdm_segment_open(struct tdm_segment *segment, int folder, const char *name, uint32_t size)
{
    *segment = (struct tdm_segment){
        .file = openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600), .size = size};
    if (segment->file < 0)
        return false;
    if (set_up(segment))
        return true;
    int cause = errno;
    free(segment->latest);
    close(segment->file);
    unlinkat(folder, name, 0);
    errno = cause;
    return false;
}

static void trim(int file, const struct tdm_segment_header *header)
{
    if (header->version == TDM_SEGMENT_VERSION && ftruncate(file, header->used) != 0)
        perror("warning: a segment takes more room than it needs");
}

void tdm_segment_trim(int folder, const char *name)
{
    struct tdm_segment_header header;
    int file = openat(folder, name, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return;
    if (read(file, &header, sizeof header) == sizeof header)
        trim(file, &header);
    close(file);
}

void tdm_segment_set_failed(const char *path, uint64_t failed)
{
    int file = open(path, O_WRONLY | O_CLOEXEC);
    if (file < 0)
        return;
    if (pwrite(file, &failed, sizeof failed, offsetof(struct tdm_segment_header, failed)) < 0)
        perror("warning: a segment cannot say that packets are missing after it");
    close(file);
}

void tdm_segment_close(struct tdm_segment *segment)
{
    if (!segment->header)
        return;
    trim(segment->file, segment->header);
    munmap(segment->header, index_len(segment->size));
    segment->header = NULL;
    free(segment->latest);
    close(segment->file);
}

bool tdm_segment_has_room(const struct tdm_segment *segment)
{
    return segment->header && segment->size - segment->header->used >= TDM_FRAME_MAX &&
           segment->flows + MESSAGE_PACKETS_MAX <= segment->header->slots / 8 * 7;
}

/* SplitMix64's. With the secret seed, a guest cannot choose IDs that collide. */
static uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

static uint32_t slot_for(struct tdm_segment *segment, uint64_t flow_id)
{
    uint32_t mask = segment->header->slots - 1;
    uint32_t slot = (uint32_t)mix(flow_id ^ segment->header->seed) & mask;
    while (segment->entries[slot].flow_id && segment->entries[slot].flow_id != flow_id)
        slot = (slot + 1) & mask;
    if (!segment->entries[slot].flow_id) {
        segment->entries[slot].flow_id = flow_id;
        segment->flows++;
    }
    return slot;
}

static void note(struct tdm_segment_entry *entry, const struct tdm_captured *captured,
                 uint32_t offset)
{
    if (!entry->in_use)
        entry->first_number = captured->number;
    else if (captured->number > entry->next_number)
        entry->skipped += captured->number - entry->next_number;
    entry->next_number = captured->number + (captured->len != 0);
    entry->missed = captured->missed > entry->missed ? captured->missed : entry->missed;
    entry->flags |= captured->flags;
    if (captured->len) {
        if (!entry->packets)
            entry->first_ns = captured->time_ns;
        entry->last_ns = captured->time_ns;
        entry->bytes += captured->len;
        entry->last = offset;
        if (++entry->packets <= TDM_SEGMENT_LISTED)
            entry->last_listed = offset;
    }
    atomic_thread_fence(memory_order_release);
    entry->in_use = 1;
}

bool tdm_segment_add(struct tdm_segment *segment, const uint8_t *body, uint32_t len)
{
    struct {
        struct tdm_captured captured;
        uint32_t slot, offset;
    } added[MESSAGE_PACKETS_MAX];
    uint8_t bytes[TDM_FRAME_MAX]; /* a packet's head is shorter here than in the message */
    uint32_t count = 0, used = 0, at = 0;
    struct tdm_captured captured;
    for (const uint8_t *frame; (frame = tdm_captured_next(&captured, body, len, &at)); count++) {
        uint32_t slot = slot_for(segment, captured.flow_id);
        added[count].captured = captured;
        added[count].slot = slot;
        added[count].offset = segment->header->used + used;
        if (!captured.len)
            continue;
        struct tdm_segment_packet packet = {captured.flow_id, captured.time_ns,
                                            segment->latest[slot], captured.len, captured.flags};
        segment->latest[slot] = added[count].offset;
        memcpy(bytes + used, &packet, sizeof packet);
        memcpy(bytes + used + sizeof packet, frame, tdm_captured_len(captured.len));
        used += (uint32_t)sizeof packet + tdm_captured_len(captured.len);
    }
    errno = ENOSPC; /* if only a part is written */
    if (used && pwrite(segment->file, bytes, used, segment->header->used) != used)
        return false;
    segment->header->used += used;
    for (uint32_t i = 0; i < count; i++)
        note(&segment->entries[added[i].slot], &added[i].captured, added[i].offset);
    return true;
}
