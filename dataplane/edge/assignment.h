/* Which interface an edge port is to use, and what it has lost so far.
 *
 * This is a file that the supervisor and the switch both map, so it outlasts either, and any one
 * interface. appliance/runtime/edge_assignment.py is the other side. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct tdm_edge_losses {
    _Atomic uint64_t missed;   /* the ring was full */
    _Atomic uint64_t unusable; /* too long, or offloaded in a way that cannot be undone */
    _Atomic uint64_t unsent;
    _Atomic uint64_t oversize; /* those of the unsent that the interface's MTU did not allow */
    _Atomic uint64_t last_oversize_bytes;
};

/* `wanted` and `bound` each hold a serial number above an interface's index, which is 0 for none.
 * The serial tells apart two stays of an interface that has left the namespace and come back. */
struct tdm_edge_assignment {
    _Atomic uint64_t wanted; /* the supervisor writes it */
    _Atomic uint64_t bound;  /* the answer. Its index turns 0 if the interface has gone */
    struct tdm_edge_losses losses;
};

#define TDM_EDGE_INDEX_MASK UINT64_C(0xffffffff)
