/* A capture, arranged so that a two-way device can be kept busy with it.
 *
 * An answer must not be sent before its question has come through, so in the capture's own order
 * the generator would mostly wait. Here each flow takes one turn in each round: its next frames in
 * one direction. The flow with the most turns lasts the whole schedule, and the others start at
 * scattered rounds. Every flow keeps its own order. */
#pragma once

#include "wire.h"

struct tdm_scheduled {
    uint8_t *frame;
    uint64_t key; /* of its flow, the same both ways */
    uint32_t number, flow, round;
    uint16_t len;
    uint16_t tails[2]; /* by side, the offset of that address's last 16 bits; 0 if not IP */
    uint8_t side;
};

struct tdm_schedule {
    struct tdm_scheduled *entries; /* by round */
    uint32_t count, flows;
};

/* Reads "capture", with "home_net" for the inside, and repairs its checksums. */
bool tdm_schedule_load(struct tdm_schedule *schedule, const json_t *config,
                       struct tdm_error *error);
