/* The switch's offloader as the front end meets it, for tests in the rig. Its routes carry only
 * what a test says that they have. */
#pragma once

#include "link/offload_message.h"
#include "rig.h"

extern struct offloader {
    /* For a test to set. */
    uint64_t id;        /* with another, it is a new switch that has no routes */
    enum tdm_path path; /* the kernel's at first */
    const char *problem;
    bool refuses, deaf;
    bool slow; /* routes that are removed do not end yet */

    /* For a test to read. */
    struct offloaded {
        struct tdm_order order;
        bool runs;
        struct tdm_traffic traffic;
    } routes[TDM_ROUTES_MAX];
    uint64_t front_id;
} offloader;

/* Before rig_start(). */
void offloader_start(void);

/* How many routes run, and the one that runs from this side, which must be the only one. */
unsigned offloader_count(void);
struct offloaded *offloader_route(enum tdm_side side);

/* Tells the front end that the route has carried so many more packets, of 1,000 bytes each. */
void offloader_carry(struct offloaded *route, uint64_t packets);

/* Ends the route of its own accord, and says so. */
void offloader_end(struct offloaded *route);
