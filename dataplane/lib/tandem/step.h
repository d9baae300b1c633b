/* What a kind of step implements, and what it may ask of its chain.
 *
 * To add one: write step_NAME.c with a tdm_step_kind, and list it in chain.c. */
#pragma once

#include "tandem/chain.h"
#include "tandem/header.h"

/* The first member of each kind's own structure. */
struct tdm_step {
    const struct tdm_step_kind *kind;
    struct tdm_chain *chain;
    unsigned index; /* from the inside; also selects its bytes of each flow's step_state */
};

enum tdm_step_load { TDM_STEP_EMPTY, TDM_STEP_BUSY, TDM_STEP_CONGESTED };

struct tdm_step_kind {
    const char *name;
    size_t size; /* of its structure, which the chain allocates zeroed */
    unsigned (*mbufs_needed)(const json_t *config);
    bool (*init)(struct tdm_step *step, const json_t *config, struct tdm_error *error);
    void (*cleanup)(struct tdm_step *step); /* also after a failed init */

    /* Takes up to TDM_BURST jobs from one side. Leaves those that go on at the front of `jobs`,
     * in order, and returns their number. It drops the others, or keeps them to resume later. */
    unsigned (*process)(struct tdm_step *step, struct tdm_job **jobs, unsigned count);
    /* True if it took in answers that did not come through `receive`. */
    bool (*poll)(struct tdm_step *step, uint64_t now_ns);
    enum tdm_step_load (*load)(const struct tdm_step *step);
    void (*report)(const struct tdm_step *step, json_t *out);

    /* Optional. */
    void (*finish)(struct tdm_step *step);
    bool (*lagging)(const struct tdm_step *step);
    void (*flow_ended)(struct tdm_step *step, struct tdm_flow *flow,
                       const struct tdm_flow_key *key);
    void (*report_flow)(const struct tdm_step *step, struct tdm_flow *flow, json_t *out);
    /* Takes a message on one of this step's paths. False, leaving `mbuf`, if it makes no sense. */
    bool (*receive)(struct tdm_step *step, const struct tdm_header *header, struct rte_mbuf *mbuf);
};

extern const struct tdm_step_kind tdm_step_click, tdm_step_firewall, tdm_step_inspect;

struct tdm_chain {
    struct tdm_chain_host host;
    struct tdm_tracker tracker;
    uint64_t time_ns;
    struct tdm_step *steps[TDM_STEPS_MAX];
    unsigned step_count;

    struct tdm_job *resumed[TDM_BURST];
    unsigned resumed_count;

    uint64_t packets_in[2], bytes_in, packets_made, packets_out, bad_checksums, bad_messages;
    uint64_t dropped[TDM_DROPS];
};

static inline void *tdm_step_state(const struct tdm_step *step, struct tdm_flow *flow)
{
    return flow->step_state[step->index];
}

/* How many steps a job from `side` has behind it once it has crossed this one. */
static inline uint8_t tdm_step_rank(const struct tdm_step *step, enum tdm_side side)
{
    return (uint8_t)(side == TDM_INSIDE ? step->index + 1 : step->chain->step_count - step->index);
}

/* The only way in which a packet is dropped. */
void tdm_chain_drop(struct tdm_chain *chain, struct tdm_job *job, enum tdm_drop reason);

/* Sends a kept job on to its next step. Not from within `process`. */
void tdm_chain_resume(struct tdm_chain *chain, struct tdm_job *job);

/* Says that a kept job may wait for packets that arrive after it. */
void tdm_chain_defer(struct tdm_chain *chain, struct tdm_job *job);

/* Counts a frame that `step` made because of `cause`, and sends it on as if it had come from
 * `side` and crossed that step. Not from within `process`. */
void tdm_chain_inject(struct tdm_step *step, struct rte_mbuf *frame, enum tdm_side side,
                      const struct tdm_job *cause);
