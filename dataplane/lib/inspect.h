/* What the files of the inspect step share. */
#pragma once

#include "tandem/bypass.h"
#include "tandem/channel.h"
#include "tandem/reactions.h"
#include "tandem/waiting.h"

enum { WORKERS_MAX = 8 };

/* Beside the engines' actions: bypassed by the operator's policy, for as long as the flow lives. */
enum { GIVEN_UP = TDM_ACTIONS };

struct counters {
    uint64_t inspected, bypassed, uninspected, replaced;
    uint64_t flows_bypassed, flows_blocked, flows_inherited, flows_moved, flows_reset;
    uint64_t flows_given_up, given_up, given_up_bytes;
};

struct inspect {
    struct tdm_step step;
    bool in_path, fail_open, overload_open, resumes, metadata, by_flow;
    struct tdm_channel *channels[WORKERS_MAX];
    unsigned worker_count, window;
    unsigned fit; /* a bit for each worker that has just answered, and so can take flows over */
    /* The second is in place of the first where there is something better to do than wait. */
    uint64_t timeout_ns, failover_ns;
    unsigned followers;  /* bypassed packets waiting behind one of their flow's that is inspected */
    uint64_t first_flow; /* flows with a lower ID were open before an edit showed them to it */
    uint64_t salt;       /* tells its entries in the ledger from other steps' */
    struct tdm_bypass policy;
    struct counters counted;
    struct tdm_reactions reactions;
    struct tdm_waiting waiting; /* fragments, until their head shows which worker is theirs */
};

struct flow_state {
    uint16_t last_seq; /* of its newest request */
    union {
        uint16_t greetings; /* while the action is pass */
        uint16_t hold;
    };
    uint8_t generation; /* a verdict on an earlier generation's packet is not kept */
    uint8_t action : 3; /* pass, bypass, block or given up */
    bool pending : 1;   /* last_seq is unanswered */
    bool announced : 1; /* the worker has been sent a packet of it */
    uint8_t worker : 3;
    uint8_t epoch;     /* its channel's, for as long as the engine has seen all of it */
    bool accepted : 1; /* the step has let a packet of it through */
    bool barred : 1;   /* an engine has blocked it, so none may pick it up */
    bool resumed : 1;  /* its engine may pick it up */
    bool refused : 1;  /* its engine has blocked it only for not knowing it */
    bool noted : 1;    /* the chain's ledger has it as it is */
    bool recalled : 1; /* from the ledger, and its engine has not yet shown that it knows it */
    bool reversed : 1; /* so the ledger says that its initiator is the server */
};
_Static_assert(sizeof(struct flow_state) <= 8, "a step has eight bytes of each flow");

/* inspect_path.c */
unsigned tdm_inspect_process(struct tdm_step *step, struct tdm_job **jobs, unsigned count);
bool tdm_inspect_receive(struct tdm_step *step, const struct tdm_header *header,
                         struct rte_mbuf *mbuf);
bool tdm_inspect_poll(struct tdm_step *step, uint64_t now_ns);
void tdm_inspect_finish(struct tdm_step *step);
void tdm_inspect_flow_ended(struct tdm_step *step, struct tdm_flow *flow,
                            const struct tdm_flow_key *key);
struct tdm_channel_owner tdm_inspect_owner(struct inspect *inspect);

/* inspect_ledger.c */

/* Writes a TCP connection into the chain's ledger, or with `ended` takes it out. */
void tdm_inspect_note(const struct inspect *inspect, const struct tdm_flow *flow,
                      struct flow_state *state, bool ended);

/* For a connection that an earlier front end had. True if it is back with its worker. */
bool tdm_inspect_recall(const struct inspect *inspect, const struct tdm_job *job,
                        struct flow_state *state);

/* inspect_failover.c */

/* A worker for a flow that has none, or whose own is down. `state` may be NULL. */
unsigned tdm_inspect_choose(struct inspect *inspect, const struct tdm_job *job,
                            struct flow_state *state);

/* Notes which workers are fit, and how long each may be silent. */
void tdm_inspect_weigh(struct inspect *inspect, uint64_t now_ns);

/* For a job whose flow is not of its channel's epoch, when that has room for two requests. Has the
 * engine pick up a connection that it has missed a part of. Returns flags for the job's header. */
uint16_t tdm_inspect_take_up(struct inspect *inspect, struct tdm_channel *channel,
                             const struct tdm_job *job, struct flow_state *state);

/* What to make of a verdict that drops, since the engine may only have lost track of the flow. */
struct tdm_verdict tdm_inspect_excuse(const struct inspect *inspect, const struct tdm_job *job,
                                      struct flow_state *state, struct tdm_verdict verdict);
