/* One file of a rolling capture: a header, an index of flows, and packets in order of arrival.
 *
 * The index is a hash table with linear probing. An entry leads to its flow's last packet, and each
 * packet to the one before. A packet is written before its entry, which is in mapped memory, so a
 * reader may look at any time, and a writer that is killed leaves nothing to repair.
 * appliance/capture/segment.py reads it. */
#pragma once

#include <stddef.h>

#include "link/captured.h"

enum { TDM_SEGMENT_VERSION = 1, TDM_SEGMENT_LISTED = 150 };

struct tdm_segment_header {
    char magic[8];
    uint32_t version, slots;
    uint64_t seed;
    uint64_t began; /* seconds since 1970 */
    /* Likewise, or 0: since then nothing could be written, not even a note of what was missed. */
    uint64_t failed;
    uint32_t used; /* of the file */
    uint8_t unused[20];
};

struct tdm_segment_entry {
    uint64_t flow_id; /* 0 in a free slot */
    uint64_t first_ns, last_ns;
    uint32_t packets, bytes;
    /* Offsets in the file: of its last packet, and of the last of the first TDM_SEGMENT_LISTED. */
    uint32_t last, last_listed;
    uint32_t first_number, next_number, skipped; /* and how many between them are absent */
    uint32_t missed;                             /* the most that the front end has told of */
    uint32_t flags;                              /* of all its packets and notes */
    uint32_t in_use;                             /* 0 until the rest is valid */
};

/* Followed by tdm_captured_len(len) bytes. */
struct tdm_segment_packet {
    uint64_t flow_id, time_ns;
    uint32_t previous; /* 0 in a flow's first */
    uint16_t len, flags;
};

struct tdm_segment {
    int file;
    struct tdm_segment_header *header; /* NULL unless it is open */
    struct tdm_segment_entry *entries;
    uint32_t *latest; /* for each entry: `last`, but with the packets that are being written */
    uint32_t size, flows;
};

/* Makes a new file of `size` bytes, a power of two from 512 KiB to 1 GiB, and takes its room on the
 * disk at once. False, with errno set and no file left, if that fails. */
bool tdm_segment_open(struct tdm_segment *segment, int folder, const char *name, uint32_t size);

/* Gives back the room that it has not used. Does nothing unless it is open. */
void tdm_segment_close(struct tdm_segment *segment);

/* Likewise, for one that was never closed. */
void tdm_segment_trim(int folder, const char *name);

/* Sets `failed` in one that is closed, which takes no room. */
void tdm_segment_set_failed(const char *path, uint64_t failed);

/* Whether any one message still fits. */
bool tdm_segment_has_room(const struct tdm_segment *segment);

/* Writes the body of a message, up to where it stops making sense. False, with errno set, if none
 * of it was written. The segment must then be closed. */
bool tdm_segment_add(struct tdm_segment *segment, const uint8_t *body, uint32_t len);
