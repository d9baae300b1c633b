/* How the packet generator reaches the device under test. */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <sys/uio.h>

#include "base/error.h"
#include "packet/packet.h"

/* 64 bytes on the wire, of which the last four are the frame check sequence. */
enum { TDM_BLAST_LEN = 60, TDM_BLAST_BATCH = 32 };

struct tdm_wire {
    /* Opens the ports that `config` names as "from", the inside, and "to". */
    bool (*open)(const json_t *config, struct tdm_error *error);
    /* Returns how many of the first frames, at most TDM_BLAST_BATCH, were sent. */
    unsigned (*send)(enum tdm_side side, const struct iovec *frames, unsigned count);
    /* A running total for both sides. Markers go to tdm_marker_take() instead. */
    uint64_t (*arrived)(void);
};

extern const struct tdm_wire tdm_wire_kernel, tdm_wire_dpdk;

/* What came of one order to the generator. */
struct tdm_outcome {
    uint64_t sent, delivered, duration_ns;
    bool stalled;           /* the device stopped answering */
    uint64_t silence_ns;    /* at a fixed rate: the longest time in which nothing arrived */
    uint64_t unanswered_ns; /* the same, less any time in which the generator was held up too */
};
