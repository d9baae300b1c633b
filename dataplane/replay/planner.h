/* Decides on which side each frame of a capture enters, and what must have left before it may.
 *
 * On a wire, an answer cannot exist before its question has crossed the whole chain. A replay has
 * both at hand, and the two directions meet the steps in opposite order, so without care a
 * firewall could see a SYN-ACK while the SYN is still with the IDS. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "flow/tracker.h"
#include "match/prefix.h"

/* Which packets an answer waits for. */
enum tdm_wait { TDM_WAIT_NEVER, TDM_WAIT_FOR_OPENERS, TDM_WAIT_ALWAYS };

enum { TDM_PLANNER_BUCKETS = 1 << 18 };

struct tdm_planner {
    struct tdm_tracker tracker;
    struct tdm_prefix *home;
    size_t home_count;
    enum tdm_wait wait;
    /* A step may translate addresses, so that a question and its answer are different flows in the
     * capture. What may be an answer then waits for every frame before it. */
    bool translated;
    enum tdm_side last_side;
    /* The newest TCP frame, by a hash of its addresses and ports. The tracker cannot tell: it knows
     * of no block. A collision costs only a wait. */
    uint32_t newest[TDM_PLANNER_BUCKETS];
};

struct tdm_entry {
    enum tdm_side side;
    bool waits, waits_for_all;
    uint32_t after; /* the number of the frame that it waits for */
    /* A SYN waits until any older connection on its ports has been judged, which is when
     * `old_last` and every frame before it have left. */
    bool opens;
    uint32_t old_last;
};

bool tdm_planner_init(struct tdm_planner *planner, const json_t *config, struct tdm_error *error);

/* Call once for each frame, in order. */
struct tdm_entry tdm_planner_plan(struct tdm_planner *planner, const struct tdm_packet *packet,
                                  uint32_t number, uint64_t time_ns);
