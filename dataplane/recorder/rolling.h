/* A rolling capture: a folder of numbered segments, of which the oldest go before a new one is
 * made. So the folder never takes more of the disk than its size, whoever wrote the earlier ones.
 */
#pragma once

#include "segment.h"

struct tdm_rolling {
    const char *folder;
    uint64_t size;
    struct tdm_segment segment;
    uint64_t last_number, retry_ns;

    /* For reports. */
    uint64_t used;      /* of the disk */
    uint64_t began;     /* when the oldest segment did, in seconds since 1970, or 0 */
    int error;          /* why nothing can be written, or 0 */
    bool short_of_room; /* the disk keeps the capture below its size */
};

/* Also sets the first size, of 16 MiB or more. It removes at once what no longer fits. */
void tdm_rolling_resize(struct tdm_rolling *rolling, uint64_t size);

/* Writes the body of a TDM_KIND_CAPTURED message. False if that failed. */
bool tdm_rolling_add(struct tdm_rolling *rolling, const uint8_t *body, uint32_t len);

/* After an error it tries again, but at most once a second. Call it without traffic too. */
void tdm_rolling_recover(struct tdm_rolling *rolling);

void tdm_rolling_close(struct tdm_rolling *rolling);
