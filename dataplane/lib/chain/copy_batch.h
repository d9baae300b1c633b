/* What the members of a cluster send each other about connections: docs/reference/cluster-state.md
 * has the format. A batch is a preface and then items, and two batches in a row are one. */
#pragma once

#include "chain/flow_record.h"

enum { TDM_COPY_FORMAT = 1, TDM_COPY_BATCH_MAX = 1 << 16, TDM_COPY_ITEM_MAX = 640 };

enum tdm_copy_kind {
    TDM_COPY_PREFACE = 1,
    TDM_COPY_FLOW,
    TDM_COPY_FLOW_END,
    TDM_COPY_BLOCK,
    TDM_COPY_BINDING,
    TDM_COPY_NEIGHBOUR,
};

struct tdm_copy_preface {
    uint32_t sender; /* tells one run of one front end from all others; not 0 */
    char mark_names[TDM_MARKS_MAX][TDM_MARK_NAME_MAX];
};

/* Stamps are nanoseconds since 1970, but always later than any that their maker has seen. */
struct tdm_copied_flow {
    struct tdm_flow_record record;
    uint64_t opened; /* a stamp, which tells this connection from others on its ports */
    bool guessed;    /* it was opened at some time before that */
    uint8_t carried; /* a bit for each end whose packets cross the sender; 0 in a copy of a copy */
};

struct tdm_copied_block {
    struct tdm_prefix address;
    uint64_t ordered; /* a stamp, or 0 if that is not known */
    uint32_t seconds; /* 0 lifts it */
    bool at_least;
};

struct tdm_copy_item {
    enum tdm_copy_kind kind;
    union {
        struct tdm_copy_preface preface;
        struct tdm_copied_flow flow;
        struct tdm_copied_block block;
        struct tdm_saved_binding binding; /* its `until` is in seconds from now */
        struct tdm_known_neighbour neighbour;
    };
};

/* Returns its length. */
size_t tdm_copy_item_write(const struct tdm_copy_item *item, uint8_t bytes[TDM_COPY_ITEM_MAX]);

/* Returns how many bytes it has read, or 0 if they make no sense or are of another format. The kind
 * may be one that this version does not know. */
size_t tdm_copy_item_read(struct tdm_copy_item *item, const uint8_t *bytes, size_t len);

/* The length of the item at `bytes`, or 0 if that is more than `room`. */
size_t tdm_copy_item_fits(const uint8_t *bytes, size_t room);
