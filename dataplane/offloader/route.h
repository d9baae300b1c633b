/* The offloader's routes, and what a path that carries them implements.
 *
 * The offloader is a thread of the switch that does what the front end orders: see
 * lib/chain/offload.h. The front end may be in a guest, so it is not trusted. It can send frames
 * only from one of the chain's sides to the other, as it could by forwarding them itself. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "link/offload_message.h"

enum tdm_route_state {
    TDM_ROUTE_ENDED,
    TDM_ROUTE_RUNNING,
    TDM_ROUTE_ENDING, /* removed, but frames may still be on it */
};

struct tdm_route {
    struct tdm_order order; /* the last that added it */
    uint8_t shard;          /* that gave that order */
    uint8_t state;
    bool changed; /* since its last tally */
    uint64_t removed_ns;
    struct tdm_traffic traffic;
};

/* The first member of each kind's own structure. */
struct tdm_fast_path {
    const struct tdm_fast_path_kind *kind;
    struct tdm_route *routes; /* TDM_ROUTES_MAX of them */
    unsigned reach;           /* no route from here on has been used */
    int fd;                   /* `attend` is due when this can be read; or -1 */
    bool wants_to_write;      /* or when it can be written */
    bool has_gathered;        /* it has changes that it has not made yet */
    bool hurried;             /* an urgent order has come since the last `attend` */
    struct tdm_error problem; /* why it takes no routes, if it does not */
};

struct tdm_fast_path_kind {
    enum tdm_path path;
    size_t size; /* of its structure, which is allocated zeroed */
    unsigned adds_a_second;
    /* How soon `attend` is due while routes run; and while some end, or changes are gathered. */
    int attend_ms, busy_ms;
    /* Keeps no reference to `settings`. After a failure it has a problem, and is never ready. */
    void (*open)(struct tdm_fast_path *path, const json_t *settings);
    void (*close)(struct tdm_fast_path *path);
    /* Whether it takes routes now. */
    bool (*ready)(struct tdm_fast_path *path, uint64_t now_ns);
    /* False if it refuses. */
    bool (*add)(struct tdm_fast_path *path, const struct tdm_order *order, uint64_t now_ns);
    void (*remove)(struct tdm_fast_path *path, const struct tdm_order *order);
    /* For all running routes, in place of `remove`. */
    void (*remove_all)(struct tdm_fast_path *path);
    /* Brings the routes' traffic up to date, and ends those that are ending. Returns false if all
     * routes must be removed. */
    bool (*attend)(struct tdm_fast_path *path, uint64_t now_ns, uint64_t lease_end_ns);
};

extern const struct tdm_fast_path_kind tdm_kernel_path, tdm_switch_path;

static inline void tdm_route_note(struct tdm_route *route, struct tdm_traffic traffic)
{
    route->changed |= traffic.packets != route->traffic.packets;
    route->traffic = traffic;
}

static inline void tdm_route_end(struct tdm_route *route)
{
    route->state = TDM_ROUTE_ENDED;
    route->changed = true;
}
