/* The flow table: lookup by key, timeouts, and what gives way when it is full.
 *
 * All memory is taken at creation. One thread uses a table. Times are whole seconds on a clock of
 * the caller's that never goes back. An entry stays at its address but is reused once its flow
 * ends: keep a tdm_flow_ref, never a bare pointer. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "flow/directory.h"
#include "flow/flow_key.h"
#include "flow/journal.h"

enum { TDM_STEPS_MAX = 8 };

/* In the order in which a full table gives flows up. */
enum tdm_flow_state {
    TDM_FLOW_CLOSED,      /* TCP, after a reset or both FINs */
    TDM_FLOW_UNANSWERED,  /* not TCP, one direction seen */
    TDM_FLOW_OPENING,     /* TCP, handshake unfinished */
    TDM_FLOW_ANSWERED,    /* not TCP, both directions seen */
    TDM_FLOW_ESTABLISHED, /* TCP */
    TDM_FLOW_STATES,
};

enum tdm_handshake {
    TDM_HANDSHAKE_UNSEEN,
    TDM_HANDSHAKE_ASKED,
    TDM_HANDSHAKE_ANSWERED,
    TDM_HANDSHAKE_DONE,
};

struct tdm_flow_tcp {
    uint32_t next_seq[2];     /* for each end that has been heard */
    uint32_t acknowledged[2]; /* how far each end's bytes have been, by its peer */
    uint32_t syn_seq;         /* of the latest SYN */
    uint8_t fin, reset;       /* a bit for each end that sent one */
    uint8_t handshake : 2;    /* enum tdm_handshake: how far that SYN has come */
    uint8_t opener : 1;       /* the end that sent it */
    uint8_t unsure : 2;       /* a bit for each end that may have sent more, past the front end */
    uint8_t one_way : 1;      /* it has been counted as that: see flow/one_way.h */
    /* A bit for each step's slot that has blocked the connection. No reset or FIN then closes it,
     * and no SYN replaces it: they could be forged to make the step forget. */
    uint8_t blocked;
};

struct tdm_flow {
    uint64_t id; /* never 0 while the flow lives */
    uint64_t packets, bytes;
    uint32_t first_seen, last_seen;
    uint32_t older, newer; /* the table's own */
    struct tdm_flow_tcp tcp;
    uint8_t state;
    uint8_t heard : 2;          /* a bit for each end */
    uint8_t initiator : 1;      /* end 0 or 1 */
    uint8_t initiator_side : 1; /* enum tdm_side */
    uint8_t local : 1;          /* the end that stands outside is a VM: see chain/local.h */
    uint8_t found_no_room : 1;  /* for a route past the front end */
    uint8_t copy : 1;           /* another host carries it: see chain/copying.h */
    uint8_t foreign_id : 1;     /* another host has numbered it */
    uint16_t offload;           /* not 0 while it may have such routes: see chain/offload.h */
    uint16_t marks;
    uint8_t decided, chosen; /* a bit for each step's slot: whether its `match` fits */
    uint32_t alias_link;     /* the table's own; not 0 if the flow has an alias */
    uint32_t journal_place
        : TDM_JOURNAL_PLACE_BITS; /* or 0. The table keeps that entry's state, and erases it */
    uint8_t edition;              /* of the chain's steps: see chain/sweep.h */
    /* Eight bytes for each step of the chain, zero in a new flow. */
    _Alignas(8) uint8_t step_state[TDM_STEPS_MAX][8];
};

struct tdm_flow_ref {
    struct tdm_flow *flow;
    uint64_t id;
};

/* NULL if there was no flow, or it has ended. */
static inline struct tdm_flow *tdm_flow_deref(struct tdm_flow_ref ref)
{
    return ref.flow && ref.flow->id == ref.id ? ref.flow : NULL;
}

/* Whether the flow began before the one with this ID. Another host's is taken to have. */
static inline bool tdm_flow_is_before(const struct tdm_flow *flow, uint64_t id)
{
    return flow->id < id || (flow->foreign_id && id);
}

/* The side on which one end of the flow stands. */
static inline enum tdm_side tdm_flow_side_of(const struct tdm_flow *flow, unsigned end)
{
    return flow->initiator_side ^ (end != flow->initiator);
}

/* Where a flow has gone past the front end, a reset cannot be told from a forged one. */
static inline bool tdm_flow_is_surely_closed(const struct tdm_flow *flow)
{
    return flow->state == TDM_FLOW_CLOSED && !flow->tcp.blocked &&
           !(flow->tcp.reset & flow->tcp.unsure);
}

typedef void tdm_flow_ended_fn(void *context, struct tdm_flow *flow,
                               const struct tdm_flow_key *key);

/* Zeroed, and the same for all tables that share a capacity. Their threads may differ. */
struct tdm_flow_budget {
    atomic_uint taken;
};

struct tdm_flow_table_config {
    uint32_t capacity;        /* at least 16 */
    uint64_t first_id;        /* IDs count up from here; above 0 */
    tdm_flow_ended_fn *ended; /* optional; must not change the table */
    void *context;
    /* Optional: so many tables have `capacity` between them, and count their IDs in steps of that
     * number. Each is sure of a quarter of an even share, and can hold about two shares. */
    unsigned sharers;
    struct tdm_flow_budget *budget;
};

struct tdm_flow_table_stats {
    uint32_t capacity, active, aliases;
    uint32_t reach; /* no entry at this index or above has been used */
    uint64_t created, expired, evicted, refused;
    uint32_t copies; /* they are among the active ones, and in none of the four counts above */
    uint64_t copies_evicted;
};

struct tdm_flow_table;

/* NULL if DPDK's heap is too small. */
struct tdm_flow_table *tdm_flow_table_create(const struct tdm_flow_table_config *config);

/* A table for trying one packet out. A lookup that fails in it copies the flow from `original`, and
 * it has room only if that has. Nothing is told of the flows that end in it. `original` must not
 * change while the view lasts. NULL likewise. */
struct tdm_flow_table *tdm_flow_table_create_view(struct tdm_flow_table *original, uint32_t now);

void tdm_flow_table_destroy(struct tdm_flow_table *table);

/* Lists every key that the table has, or gets from now on, as this shard's. A second key then also
 * clashes with other shards' flows. The directory must outlast the table's last change. */
void tdm_flow_table_publish(struct tdm_flow_table *table, struct tdm_directory *directory,
                            unsigned shard);

/* Looks up 1 to TDM_BURST keys. A flow past its timeout may still be returned: see
 * tdm_flow_table_check(). */
void tdm_flow_table_find_burst(struct tdm_flow_table *table, const struct tdm_flow_key *keys,
                               unsigned count, struct tdm_flow_ref *found);
struct tdm_flow *tdm_flow_table_find(struct tdm_flow_table *table, const struct tdm_flow_key *key);

/* Returns `flow`, or ends it and returns NULL if it is past its timeout. Takes NULL. */
struct tdm_flow *tdm_flow_table_check(struct tdm_flow_table *table, struct tdm_flow *flow,
                                      uint32_t now);

/* `key` is not in the table. A full table evicts a flow first, or returns NULL if none may go. */
struct tdm_flow *tdm_flow_table_add(struct tdm_flow_table *table, const struct tdm_flow_key *key,
                                    enum tdm_flow_state state, uint32_t now);

/* A copy gives way before any flow of the table's own that is under way, and makes none give way
 * that is not closed. False if that leaves no room for so many entries. */
bool tdm_flow_table_make_room_for_copy(struct tdm_flow_table *table, unsigned entries,
                                       uint32_t now);

/* Makes a flow that has just been added into the copy of another host's, which has this ID. */
void tdm_flow_table_take_as_copy(struct tdm_flow_table *table, struct tdm_flow *flow, uint64_t id);

/* For a flow that moves to another host or from one. That restarts its timeout. */
void tdm_flow_table_set_copy(struct tdm_flow_table *table, struct tdm_flow *flow, bool copy,
                             uint32_t now);

/* Restarts the flow's timeout, in the given state. */
void tdm_flow_table_touch(struct tdm_flow_table *table, struct tdm_flow *flow,
                          enum tdm_flow_state state, uint32_t now);

/* Gives a flow a second key, for its packets once they are translated, in place of any earlier
 * one. That takes an entry. `swapped` says that the key's end 0 is the flow's end 1. Another flow
 * with this key is ended, unless it is established. False if it is, or if there is no room. */
bool tdm_flow_table_alias(struct tdm_flow_table *table, struct tdm_flow *flow,
                          const struct tdm_flow_key *key, bool swapped, uint32_t now);

/* The second key of a flow that has one. */
const struct tdm_flow_key *tdm_flow_table_alias_key(const struct tdm_flow_table *table,
                                                    const struct tdm_flow *flow, bool *swapped);

void tdm_flow_table_remove(struct tdm_flow_table *table, struct tdm_flow *flow);

/* Ends up to `limit` flows that are past their timeout, and returns how many. */
unsigned tdm_flow_table_expire(struct tdm_flow_table *table, uint32_t now, unsigned limit);

/* For walks: the flow at `index`, below the capacity, or NULL if that entry is free. */
struct tdm_flow *tdm_flow_table_at(struct tdm_flow_table *table, uint32_t index);
uint32_t tdm_flow_table_index(const struct tdm_flow_table *table, const struct tdm_flow *flow);
const struct tdm_flow_key *tdm_flow_table_key(const struct tdm_flow_table *table,
                                              const struct tdm_flow *flow);

/* Every flow that starts from now on has this ID or a higher one. */
uint64_t tdm_flow_table_next_id(const struct tdm_flow_table *table);

/* The table's own, which lasts as long as it does. */
struct tdm_journal *tdm_flow_table_journal(const struct tdm_flow_table *table);

const struct tdm_flow_table_stats *tdm_flow_table_stats(const struct tdm_flow_table *table);
const char *tdm_flow_state_name(enum tdm_flow_state state);
uint32_t tdm_flow_state_timeout(enum tdm_flow_state state);
