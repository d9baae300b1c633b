/* What a kind of step implements, and what it may ask of its chain.
 *
 * To add one, write a file in steps/ that ends with TDM_REGISTER_STEP(). The build finds it. */
#pragma once

#include "chain/chain.h"
#include "link/offload_message.h"

enum {
    TDM_MARKS_MAX = 16,
    TDM_MARK_NAME_MAX = 32,
    /* The length of any one queue of packets in a step. */
    TDM_QUEUE_MAX = 2048,
};

/* The first member of each kind's own structure. */
struct tdm_step {
    const struct tdm_step_kind *kind;
    struct tdm_chain *chain;
    unsigned index; /* from the inside */
    /* Selects its bytes of each flow, and its paths. It stays when an edit moves the step. */
    unsigned slot;
    /* It sees only flows that fit `match` and have one of `marks`, where those are set. */
    struct tdm_acl *match;
    uint16_t marks;
    bool selective;
    json_t *config;
    /* Until an edit is complete: the step of the same kind that this one takes over from. */
    struct tdm_step *previous;
    /* For `compile` and `init`: the step that this is a new version of, with or without `adopt`. */
    const struct tdm_step *replaced;
    /* NULL in the first shard. In the others, its twin there, which has had `compile` and `init`
     * before it. It may borrow tables that never change from that, and then does not free them.
     * Once an edit has removed it, the twin and those tables may be gone. */
    const struct tdm_step *model;
    /* `shared_size` bytes, at first zeroed, that all twins have in common. A new version of the
     * step has the same ones. */
    void *shared;
};

enum tdm_step_load {
    TDM_STEP_EMPTY,
    TDM_STEP_AWAITING, /* only for a worker, whose answer will wake the front end */
    TDM_STEP_BUSY,     /* it is polled at least each millisecond */
    TDM_STEP_CONGESTED,
};

struct tdm_step_kind {
    const char *name;
    size_t size; /* of its structure, which the chain allocates zeroed */
    size_t shared_size;
    unsigned mbufs;  /* the most that it keeps, unless `mbufs_needed` tells */
    bool guards;     /* it sees a packet of which it cannot be told whether `match` fits */
    bool translates; /* a flow for which it has state cannot outlive it */
    bool lingers;    /* once an edit has removed it, it is polled until its load is empty */
    /* It works only while the host routes, so no edit may change it or the list of steps. */
    bool needs_routing;
    /* A kind has either of these, or both. `compile` comes first, and does all that grows with the
     * settings. It runs beside the traffic, so it must not touch the chain, DPDK's memory, or
     * anything that packets change. While `init` runs, packets wait. */
    bool (*compile)(struct tdm_step *step, const json_t *config, struct tdm_error *error);
    bool (*init)(struct tdm_step *step, const json_t *config, struct tdm_error *error);

    /* Takes up to TDM_BURST packets from one side. Leaves those that go on at the front of
     * `buffers`, in order, and returns their number. It drops the others, or keeps them to resume
     * later. */
    unsigned (*process)(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count);
    void (*report)(const struct tdm_step *step, json_t *out);

    /* Optional. */
    /* The counts in its report that all shards have in common, such as "backends.port", and then
     * NULL. The chain's is the highest of them, and not their sum. */
    const char *const *common_counts;
    /* `process` for one packet that is only described, on a flat copy of the step: see
     * chain/rehearsal.h. It must change nothing that the step points to, so most kinds give
     * `process` itself. Without this, a trace says that the step could not be asked. */
    unsigned (*rehearse)(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count);
    unsigned (*mbufs_needed)(const json_t *config);
    void (*cleanup)(struct tdm_step *step); /* also after a failed init */
    /* Frees what `compile` made, even if that failed. It comes last, and beside the traffic. */
    void (*discard)(struct tdm_step *step);
    /* Frees what `shared` points to, after the last twin of the last version. On any thread. */
    void (*discard_shared)(void *shared);
    /* True if it took in answers that did not come through `receive`. */
    bool (*poll)(struct tdm_step *step, uint64_t now_ns);
    enum tdm_step_load (*load)(const struct tdm_step *step);
    void (*finish)(struct tdm_step *step);
    bool (*lagging)(const struct tdm_step *step);
    void (*flow_ended)(struct tdm_step *step, struct tdm_flow *flow,
                       const struct tdm_flow_key *key);
    void (*report_flow)(const struct tdm_step *step, struct tdm_flow *flow, json_t *out);
    /* Takes a message on one of this step's paths. False, leaving `mbuf`, if it makes no sense. */
    bool (*receive)(struct tdm_step *step, const struct tdm_header *header, struct rte_mbuf *mbuf);
    /* Sees each packet as it arrives, before it has a flow. True if it was for the step
     * itself, and then no other sees it. */
    bool (*claim)(struct tdm_step *step, const struct tdm_buffer *buffer);
    /* The shard for an IPv4 packet whose flow none has yet, or TDM_NO_SHARD if any will do. It is
     * asked by the shard that has received the packet: see chain/placement.h. */
    unsigned (*place)(const struct tdm_step *step, const struct tdm_packet *packet,
                      enum tdm_side side);
    /* Whether it would drop this packet in silence, were it to get that far. */
    bool (*denies)(struct tdm_step *step, const struct tdm_buffer *buffer);
    /* Whether this IPv4 address is its own. If so, `host` gets the address of the host for which
     * that port stands, or 0. Both are in host order. */
    bool (*stands_for)(const struct tdm_step *step, uint8_t proto, uint32_t address, uint16_t port,
                       uint32_t *host);
    /* Whether it would treat each further whole TCP or UDP packet of the flow as it did the last
     * one from that side, and only count it. Without this, the flows that it sees stay on the front
     * end. If the answer changes for a reason that no packet gives: tdm_chain_recall_flows(). */
    bool (*done_with)(struct tdm_step *step, struct tdm_flow *flow);
    /* Whether it shows the flow's packets to an engine. */
    bool (*inspects)(const struct tdm_step *step, struct tdm_flow *flow);
    /* Packets of an offloaded flow, from one side, have gone by without the front end. */
    void (*count_offloaded)(struct tdm_step *step, struct tdm_flow *flow, enum tdm_side side,
                            struct tdm_traffic traffic);
    /* Whether it has no engine that answers, so that a cluster's other members would do better. */
    bool (*is_blind)(const struct tdm_step *step);
    /* This member has become the active one: it tells the links of its addresses. */
    void (*announce)(struct tdm_step *step);
    /* Takes what it needs from step->previous, whose state in each flow then stays valid. */
    void (*adopt)(struct tdm_step *step);
    /* An edit is removing it: it resumes or drops every packet that it keeps. */
    void (*release)(struct tdm_step *step);
    /* How its part of a flow outlasts an orderly restart: see chain/saved_flows.h. */
    const struct tdm_saving *saving;
};

struct tdm_step_registration {
    const struct tdm_step_kind *kind;
    struct tdm_step_registration *next;
};

/* Only before main(). Aborts if another kind has the same name. */
void tdm_step_register(struct tdm_step_registration *registration);

/* The kind that a step's configuration or report names, or NULL. */
const struct tdm_step_kind *tdm_step_kind_of(const json_t *step);

/* At file scope, after the struct tdm_step_kind that `variable` names: chains may use that kind. */
#define TDM_REGISTER_STEP(variable)                                                                \
    RTE_INIT(register_##variable)                                                                  \
    {                                                                                              \
        static struct tdm_step_registration registration = {.kind = &(variable)};                  \
        tdm_step_register(&registration);                                                          \
    }

/* See chain/sweep.h. */
struct tdm_sweep {
    bool running;
    uint8_t edition;                      /* never 0; a flow that has been cleared has it too */
    uint8_t changed_slots, emptied_slots; /* bits: `match` is asked again; the state is zeroed */
    uint32_t next;                        /* index in the flow table */
    uint64_t first_flow;                  /* those from this ID on began after the edit */
};

struct tdm_chain {
    struct tdm_chain_host host;
    struct tdm_shards *shards; /* see chain/shard.h */
    unsigned shard_index, shard_count;
    /* Optional. The shard of a new packet that is no later fragment, in place of `by_hash`. */
    unsigned (*place)(const struct tdm_chain *chain, const struct tdm_packet *packet,
                      enum tdm_side side, unsigned by_hash);
    struct tdm_directory *directory; /* NULL unless `place` is chain/placement.h's */
    uint32_t max_flows;              /* of all shards together */
    struct tdm_tracker tracker;
    struct tdm_checkpoint *checkpoint; /* NULL unless the configuration names its file */
    uint64_t time_ns;
    struct tdm_step *steps[TDM_STEPS_MAX], *slots[TDM_STEPS_MAX];
    unsigned step_count;
    struct tdm_step *leaving[TDM_STEPS_MAX]; /* by slot: removed, and lingering */
    unsigned leaving_count;
    bool screens;       /* a step claims packets */
    bool gated;         /* it is a cluster's: see chain/gate.h */
    bool silent;        /* it is a standby, and sends nothing */
    bool running;       /* so a step that is made now comes from an edit */
    bool shares_uplink; /* among several inside ports: see chain/local.h */
    /* How long a step's queue may grow. Steps that an edit adds share the first ones' mbufs. */
    unsigned queue_limit, mbufs;
    struct tdm_trace *trace; /* NULL unless one is on */
    /* NULL, except in a copy: the chain that it stands for, and its packet. See chain/rehearsal.h.
     */
    const struct tdm_chain *real;
    struct tdm_buffer *rehearsed;
    struct tdm_sweep sweep;
    unsigned awaited; /* by its channels at the last poll: a set of enum tdm_awaited */
    uint8_t credit;   /* of each worker: see tdm_channel_credit() */
    struct {
        uint64_t since_ns, renewed_ns;
    } starved; /* the channel that the others let send first, unless `since_ns` is 0 */

    struct tdm_buffer *resumed[TDM_BURST];
    unsigned resumed_count;
    struct tdm_buffer *turned, *last_turned;

    struct tdm_blocklist *blocklist;   /* see chain/blocks.h */
    uint64_t run;                      /* the same for all front ends from one `up` to its `down` */
    struct tdm_neighbours *neighbours; /* NULL until it is needed */
    uint32_t arp_heard;                /* changes whenever it may have learnt something */
    struct tdm_offload *offload;       /* NULL if the switch has no offloader */
    struct tdm_blocking_rule *blocking_rules; /* see chain/attribution.h */
    struct tdm_gate *gate;
    struct tdm_capturing *capturing; /* NULL without a rolling capture */
    struct tdm_event_log *event_log; /* NULL unless the configuration names its file */
    struct tdm_copying *copying;     /* NULL except on a member of a cluster */
    char mark_names[TDM_MARKS_MAX][TDM_MARK_NAME_MAX + 1];

    uint64_t packets_in[2], bytes_in, packets_made, packets_out, bad_messages;
    uint64_t bad_checksums, checksums_skipped;
    uint64_t dropped[TDM_DROPS_MAX];
    struct tdm_traffic paths[TDM_PATHS];
    uint32_t recalls; /* see tdm_chain_recall_flows() */
};

/* Takes every offloaded flow back. Each may go again once all steps are done with it. */
static inline void tdm_chain_recall_flows(struct tdm_chain *chain)
{
    chain->recalls++;
}

/* Counts a packet that has come in on the first path that it is found to take. */
static inline void tdm_chain_count_path(struct tdm_chain *chain, struct tdm_buffer *buffer,
                                        enum tdm_path path)
{
    chain->paths[path].packets += buffer->uncounted != 0;
    chain->paths[path].bytes += buffer->uncounted;
    buffer->uncounted = 0;
}

static inline void *tdm_step_state(const struct tdm_step *step, struct tdm_flow *flow)
{
    return flow->step_state[step->slot];
}

/* Always false. */
static inline bool tdm_step_invalid(const struct tdm_step *step, struct tdm_error *error)
{
    return tdm_fail(error, "step %u (%s) is not valid", step->index + 1, step->kind->name);
}

/* The bit of a mark in a flow's `marks`, or 0 if there are too many names. Takes NULL. */
uint16_t tdm_chain_mark(struct tdm_chain *chain, const char *name, struct tdm_error *error);

/* Polls the steps that linger, and destroys those that are done. */
void tdm_chain_poll_leaving(struct tdm_chain *chain, uint64_t now_ns);

void tdm_chain_destroy_steps(struct tdm_chain *chain);

/* The only way in which a packet is dropped. That is the doing of the step that has it. */
void tdm_chain_drop(struct tdm_chain *chain, struct tdm_buffer *buffer, enum tdm_drop reason);

/* For a packet that is before the first step or past the last. */
void tdm_chain_drop_outside_steps(struct tdm_chain *chain, struct tdm_buffer *buffer,
                                  enum tdm_drop reason);

/* Counts a frame that was made, but got no buffer. `step` may be NULL. */
void tdm_chain_drop_unbuffered(struct tdm_chain *chain, const struct tdm_step *step,
                               const uint8_t *frame, uint32_t len, enum tdm_drop reason);

/* Drops a packet, and the flow that it has just started: refused ones must not fill the table. */
void tdm_chain_refuse(struct tdm_chain *chain, struct tdm_buffer *buffer, enum tdm_drop reason);

/* Sends a kept packet on to its next step. Not from within `process`. */
void tdm_chain_resume(struct tdm_chain *chain, struct tdm_buffer *buffer);

/* Moves the packets that have been resumed or turned round. Not from within `process`. */
void tdm_chain_run_kept(struct tdm_chain *chain);

/* Says that a kept packet may wait for others that arrive after it. */
void tdm_chain_defer(struct tdm_chain *chain, struct tdm_buffer *buffer);

/* For a packet that is kept before it has a flow, and is to be given to tdm_chain_input() again. */
void tdm_chain_take_back_arrival(struct tdm_chain *chain, struct tdm_buffer *buffer);

/* Finds a packet's flow afresh. */
void tdm_chain_retrack(struct tdm_chain *chain, struct tdm_buffer *buffer);

/* Sends a packet back the way that it came, as one from the other side with a flow of its own. */
void tdm_chain_turn_round(struct tdm_chain *chain, struct tdm_buffer *buffer);

/* Whether the packet's flow, which may be NULL, fits these patterns as its first packet would. */
bool tdm_chain_fits(const struct tdm_acl *match, const struct tdm_buffer *buffer,
                    const struct tdm_flow *flow);

/* Whether the step's `match` and `marks` choose the packet. */
bool tdm_step_sees(const struct tdm_step *step, const struct tdm_buffer *buffer);

/* Whether a step that lies beyond `step` on the packet's way denies it, as it is addressed now. */
bool tdm_chain_denies_beyond(const struct tdm_step *step, const struct tdm_buffer *buffer);

/* Counts a frame that `step` made because of `cause`, and sends it on as if it had come from
 * `side` and crossed that step. Not from within `process`. */
void tdm_chain_inject(struct tdm_step *step, struct rte_mbuf *frame, enum tdm_side side,
                      const struct tdm_buffer *cause);

/* Likewise, for a frame that goes on in the place of `cause`, which is dropped. The later steps
 * judge it, as they would have that. */
void tdm_chain_substitute(struct tdm_step *step, struct rte_mbuf *frame,
                          const struct tdm_buffer *cause);

/* Counts a frame that a step made, and sends it straight out of the port on the side `to`. `cause`
 * has not been dropped yet. It may be NULL, except in a replay. */
void tdm_chain_emit(struct tdm_chain *chain, const uint8_t *frame, uint32_t len, enum tdm_side to,
                    const struct tdm_buffer *cause);
