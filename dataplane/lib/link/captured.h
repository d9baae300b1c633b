/* What a front end sends to the recorder of its rolling capture. The body of a TDM_KIND_CAPTURED
 * message is a run of these, each followed by its frame. Both ends are on one machine, so the
 * fields are in its byte order. */
#pragma once

#include <string.h>

#include "packet/packet.h"

/* Captures on disk have these too. */
enum tdm_captured_flag {
    TDM_C_INBOUND = 1 << 0, /* a span port's packets have neither */
    TDM_C_OUTBOUND = 1 << 1,
    TDM_C_ANSWER = 1 << 2,    /* not from the end that opened the connection */
    TDM_C_MADE = 1 << 3,      /* by the chain */
    TDM_C_LATE = 1 << 4,      /* the connection has had packets that the capture did not want */
    TDM_C_LIMIT = 1 << 5,     /* it has had one beyond its limit */
    TDM_C_UNMATCHED = 1 << 6, /* it has had one since an edit took it out of `match` */
    TDM_C_CLOSED = 1 << 7,    /* a reset or both FINs have been seen */
};

struct tdm_captured {
    uint64_t flow_id; /* as EVE records have it */
    uint64_t time_ns;
    uint32_t number;     /* how many of the flow's packets were wanted before this */
    uint32_t missed;     /* how many of those are known not to have been written */
    uint32_t flow_index; /* the front end's own */
    uint16_t len;        /* 0 in a note, which has no frame and only brings the rest up to date */
    uint16_t flags;
};

enum { TDM_CAPTURED_MAX = TDM_FRAME_MAX - sizeof(struct tdm_captured) };

/* How many of a frame's bytes are kept. */
static inline uint32_t tdm_captured_len(uint32_t len)
{
    return len < TDM_CAPTURED_MAX ? len : TDM_CAPTURED_MAX;
}

/* Reads the one at `*at`, moves `*at` past it, and returns its frame. NULL at the end of the body,
 * or if the rest is invalid, which leaves `*at` below `len`. */
static inline const uint8_t *tdm_captured_next(struct tdm_captured *captured, const uint8_t *body,
                                               uint32_t len, uint32_t *at)
{
    if (len - *at < sizeof *captured)
        return NULL;
    memcpy(captured, body + *at, sizeof *captured);
    uint32_t frame = *at + (uint32_t)sizeof *captured;
    if (!captured->flow_id || tdm_captured_len(captured->len) > len - frame)
        return NULL;
    *at = frame + tdm_captured_len(captured->len);
    return body + frame;
}
