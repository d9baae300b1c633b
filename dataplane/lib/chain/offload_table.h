/* The table of offloaded flows, and what the files behind chain/offload.h share. */
#pragma once

#include <stdatomic.h>

#include "chain/offload.h"
#include "chain/shard.h"
#include "link/port.h"

enum { PORT_BUCKETS = 4096, HELD_MAX = 64, SWITCH_FLOWS_MAX = 1024 };

enum route_state {
    ROUTE_UNUSED,
    ROUTE_ORDERED,
    ROUTE_RUNNING,
    ROUTE_ENDING, /* it may still carry frames */
};

struct route {
    struct tdm_order order;
    uint8_t state, path;
    const struct tdm_buffer *sample; /* on its way through the steps, and never dereferenced */
    uint64_t ordered_ns, running_ns;
    struct tdm_traffic counted;
    uint32_t neighbour; /* that a step has chosen as the frames' receiver, or 0 */
};

struct entry {
    struct tdm_flow_ref flow;
    struct route routes[2]; /* by the side that the frames come from */
    bool used, recalled;
    uint32_t recalls; /* the chain's, when it began */
    uint64_t active_ns;
    /* TCP's data changes path first: see offload_packets.c. */
    struct {
        bool under_way;
        uint8_t side;
        uint32_t next_seq; /* behind the data that has crossed the front end */
        uint64_t seen_ns;  /* when the last of it did */
    } handover;
};

enum { NUMBERS_A_WORD = 64 };

/* What all shards share. */
struct common {
    /* A bit for each entry that one of them uses. So routes' numbers are unique, and their limit is
     * the chain's. */
    _Atomic uint64_t taken[TDM_OFFLOAD_FLOWS_MAX / NUMBERS_A_WORD];
    /* Each one's packets in its last stretch of time. */
    struct {
        _Atomic uint64_t all, inspected;
    } recent[TDM_SHARDS_MAX];
};

struct tdm_offload {
    struct tdm_chain *chain;
    struct common *common;
    uint64_t now_ns;
    bool finishing;

    struct entry entries[TDM_OFFLOAD_FLOWS_MAX];
    unsigned used, reach; /* no entry at `reach` or above is used */
    uint32_t last_serial;

    /* How many routes are ending: all, and by their frames' ports. A SYN waits for those. */
    unsigned ending;
    uint16_t ending_by_ports[PORT_BUCKETS];
    struct tdm_buffer *held[HELD_MAX];
    unsigned held_count;

    struct {
        unsigned next, stopped;
        bool running, wanted;
        uint64_t due_ns;
        uint32_t recalls, blocks; /* the chain's and its blocklist's counts, as last seen */
    } review;

    struct {
        uint64_t own_id, id;             /* each end takes a new one when it forgets its routes */
        uint8_t path;                    /* that it offers, or TDM_PATH_FRONT */
        uint64_t greeted_ns, awaited_ns; /* the last greeting, and the first without an answer */
        struct tdm_error problem;
        struct rte_mbuf *orders; /* the message that is being filled */
        struct tdm_outbox outbox;
    } offloader;

    /* The chain's counts of packets a short while ago, and a shorter. */
    struct counts {
        uint64_t time_ns, all, inspected;
    } earlier[2];

    uint64_t started, refused, taken_back;
};

static inline struct entry *entry_of(struct tdm_offload *offload, const struct tdm_flow *flow)
{
    return &offload->entries[flow->offload - 1];
}

/* The switch needs about 30 us to let go of each flow, and a block must hold within 100 ms. */
static inline unsigned flows_max(const struct tdm_offload *offload)
{
    return offload->offloader.path == TDM_PATH_SWITCH ? SWITCH_FLOWS_MAX : TDM_OFFLOAD_FLOWS_MAX;
}

static inline unsigned bucket_of(uint16_t source_port, uint16_t destination_port)
{
    return (unsigned)(source_port + destination_port) % PORT_BUCKETS;
}

/* offload_table.c */

/* NULL if the table is full. */
struct entry *tdm_offload_add_entry(struct tdm_offload *offload, struct tdm_flow *flow);

/* Orders a route whose headers have been filled in. */
void tdm_offload_start_route(struct tdm_offload *offload, struct entry *entry, enum tdm_side side);

/* Changing the switch's rules costs less for many flows together. */
enum haste { SOON, AT_ONCE };

/* Ends the entry's routes. It is free once they have ended, and at once if it has none. */
void tdm_offload_take_back(struct tdm_offload *offload, struct entry *entry, enum haste haste);

void tdm_offload_take_tally(struct tdm_offload *offload, const struct tdm_tally *tally);

/* For when the offloader has no route any more. */
void tdm_offload_forget_all(struct tdm_offload *offload);

/* Looks at some entries if that is due. True if more are to follow. */
bool tdm_offload_review(struct tdm_offload *offload);

/* offload_packets.c */

/* For each poll: keeps `earlier` recent. */
void tdm_offload_note_counts(struct tdm_offload *offload);

/* Lets go of the SYNs that need wait no longer. */
void tdm_offload_release_held(struct tdm_offload *offload);

/* offload.c */

/* It leaves with the next poll, or is lost. */
void tdm_offload_send_order(struct tdm_offload *offload, const struct tdm_order *order);
