/* How the packet generator reaches the device under test. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "tandem/error.h"

/* 64 bytes on the wire, of which the last four are the frame check sequence. */
enum { TDM_BLAST_LEN = 60, TDM_BLAST_BATCH = 32 };

struct tdm_wire {
    /* Opens the ports that `config` names as "from" and "to". */
    bool (*open)(const json_t *config, struct tdm_error *error);
    /* Returns how many of the first frames were sent. */
    unsigned (*send)(uint8_t *const *frames, unsigned count);
    /* A running total. */
    uint64_t (*arrived)(void);
};

extern const struct tdm_wire tdm_wire_kernel, tdm_wire_dpdk;
