/* Cuts a frame that segmentation or receive offload left whole into the packets of the wire. */
#pragma once

#include "packet/packet.h"

struct tdm_segmenter {
    struct tdm_packet whole;
    uint32_t step; /* payload bytes in each segment */
    uint32_t next; /* offset of the first payload byte not yet cut */
    uint16_t count;
};

/* Parses a frame in which offload may have left the IP length zero, and fills that length in. */
void tdm_segment_parse(struct tdm_packet *packet, uint8_t *frame, uint32_t len);

/* False unless `whole` is unfragmented TCP or UDP whose segments fit TDM_FRAME_MAX. Its data must
 * stay in place until the last segment is taken. */
bool tdm_segment_start(struct tdm_segmenter *segmenter, const struct tdm_packet *whole,
                       uint32_t step);

/* A zeroed segmenter has none. */
static inline bool tdm_segment_pending(const struct tdm_segmenter *segmenter)
{
    return segmenter->next < segmenter->whole.end;
}

/* Writes the next segment, with right checksums, and returns its length. */
uint32_t tdm_segment_next(struct tdm_segmenter *segmenter, uint8_t frame[TDM_FRAME_MAX]);
