/* What the files of the inspect step share. */
#pragma once

#include "chain/channel.h"
#include "chain/waiting.h"
#include "steps/inspect/bypass.h"
#include "steps/inspect/reactions.h"

enum { WORKERS_MAX = 64 };

/* Beside the engines' actions. */
enum {
    GIVEN_UP = TDM_ACTIONS, /* bypassed by the operator's policy, for as long as the flow lives */
    LET_GO,                 /* no rule can match its ordinary segments, until the rules change */
};

struct counters {
    uint64_t inspected, bypassed, uninspected, replaced;
    uint64_t flows_bypassed, flows_blocked, flows_inherited, flows_moved, flows_reset;
    uint64_t flows_given_up, given_up, given_up_bytes;
    uint64_t flows_let_go, flows_taken_back;
};

struct inspect {
    struct tdm_step step;
    bool in_path, fail_open, overload_open, resumes, metadata, by_flow;
    bool offloads;    /* engines may let flows go, and those that it is done with may go further */
    bool whole_flows; /* engines also see the flows that they have bypassed or blocked */
    uint16_t rules_changes;               /* that its workers have told of */
    uint32_t rules_editions[WORKERS_MAX]; /* each one's latest, or 0 */
    struct tdm_channel *channels[WORKERS_MAX];
    unsigned worker_count, window;
    uint64_t healthy; /* a bit for each worker that has just answered, and so can take flows over */
    /* The second is in place of the first where there is something better to do than wait. */
    uint64_t timeout_ns, failover_ns;
    unsigned followers;  /* bypassed packets waiting behind one of their flow's that is inspected */
    uint64_t first_flow; /* flows with a lower ID were open before an edit showed them to it */
    uint64_t salt;       /* tells its entries in the checkpoint from other steps' */
    struct tdm_bypass policy;
    struct counters counted;
    struct tdm_reactions reactions;
    struct tdm_waiting waiting; /* fragments, until their head shows which worker is theirs */
};

/* What the flow's worker has been asked about it. A move to another worker starts again. */
enum request_state {
    REQUEST_NONE,     /* the worker has been sent no packet of it */
    REQUEST_PENDING,  /* `last_seq` is unanswered */
    REQUEST_ANSWERED, /* the worker knows it, and owes no verdict */
};

/* An engine's block on the flow. blocks.c moves a TCP connection through these in turn. */
enum block_state {
    BLOCK_NONE,
    BLOCK_ACTIVE,    /* no engine may pick the flow up */
    BLOCK_REOPENING, /* the same, but a SYN has asked for a new connection on its ports */
    BLOCK_LIFTED,    /* that SYN has been answered, which the next request tells the engine */
};

/* Whether the step has let the flow through, so that an engine may pick it up in midstream. */
enum acceptance {
    ACCEPTANCE_NONE,
    ACCEPTANCE_RECOVERED, /* the checkpoint says so, but its engine has not shown that it knows it
                           */
    ACCEPTANCE_CONFIRMED, /* a packet of it has passed */
};

struct flow_state {
    uint16_t last_seq; /* of its newest request */
    union {
        uint16_t hellos; /* while the action is pass */
        uint16_t hold;
        uint16_t rules_changes; /* the step's, when the flow was let go */
    };
    uint8_t generation : 4; /* a verdict on an earlier generation's packet is not kept */
    uint8_t cause : 4;      /* for which it was blocked or reset */
    uint8_t action : 3;     /* pass, bypass, block, given up or let go */
    enum request_state request : 2;
    enum block_state block : 2;
    bool resumed : 1; /* its engine may pick it up, in any of these states */
    uint8_t worker : 6;
    enum acceptance acceptance : 2;
    uint8_t epoch : 5; /* its channel's, for as long as the engine has seen all of it */

    /* These hold or not in any of the states above. */
    bool checkpointed : 1; /* the chain's checkpoint has it as it is */
    bool reversed : 1;     /* its initiator is the connection's server */
    bool was_let_go : 1;   /* now or earlier */
};
_Static_assert(sizeof(struct flow_state) <= 8, "a step has eight bytes of each flow");

static inline void keep_epoch(struct flow_state *state, const struct tdm_channel *channel)
{
    state->epoch = channel->epoch & TDM_CHANNEL_EPOCHS;
}

static inline struct flow_state *state_of(const struct inspect *inspect,
                                          const struct tdm_buffer *buffer)
{
    struct tdm_flow *flow = tdm_buffer_flow(buffer);
    return flow ? tdm_step_state(&inspect->step, flow) : NULL;
}

static inline bool is_announced(const struct flow_state *state)
{
    return state->request != REQUEST_NONE;
}

static inline bool has_block(const struct flow_state *state)
{
    return state->block == BLOCK_ACTIVE || state->block == BLOCK_REOPENING;
}

static inline bool is_reopening(const struct flow_state *state)
{
    return state->block == BLOCK_REOPENING || state->block == BLOCK_LIFTED;
}

static inline void set_block(struct flow_state *state)
{
    state->block = is_reopening(state) ? BLOCK_REOPENING : BLOCK_ACTIVE;
}

static inline bool is_accepted(const struct flow_state *state)
{
    return state->acceptance != ACCEPTANCE_NONE;
}

/* For a packet that passes with no verdict, which says nothing of what its engine knows. */
static inline void accept_unjudged(struct flow_state *state)
{
    if (state->acceptance == ACCEPTANCE_NONE)
        state->acceptance = ACCEPTANCE_CONFIRMED;
}

/* Whether every engine would put this packet in the same flow as we do, and in no other. */
static inline bool is_flow_cacheable(const struct tdm_buffer *buffer)
{
    return (buffer->packet.flags & (TDM_P_PLAIN | TDM_P_BAD_SUM)) == TDM_P_PLAIN &&
           !(buffer->track.flags & TDM_T_STRAY);
}

static inline bool has_payload(const struct tdm_packet *packet)
{
    return packet->end > packet->payload;
}

/* path.c */

/* Queues a packet for its worker. False if there is no room. */
bool tdm_inspect_submit(struct inspect *inspect, struct tdm_channel *channel,
                        struct tdm_buffer *buffer, struct flow_state *state);

/* For a packet that goes on without a verdict. `state` may be NULL. */
void tdm_inspect_pass_uninspected(struct inspect *inspect, struct flow_state *state);

unsigned tdm_inspect_process(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count);
bool tdm_inspect_receive(struct tdm_step *step, const struct tdm_header *header,
                         struct rte_mbuf *mbuf);
bool tdm_inspect_poll(struct tdm_step *step, uint64_t now_ns);
void tdm_inspect_finish(struct tdm_step *step);
void tdm_inspect_flow_ended(struct tdm_step *step, struct tdm_flow *flow,
                            const struct tdm_flow_key *key);

/* offloading.c */

/* Whether the engine may let the packet's flow go with its verdict. */
static inline bool may_let_go(const struct inspect *inspect, const struct tdm_buffer *buffer)
{
    return inspect->offloads && tdm_packet_is_tcp(&buffer->packet) &&
           buffer->track.flow.flow->state != TDM_FLOW_CLOSED;
}

/* Takes in a verdict with TDM_CAUSE_LET_GO. */
void tdm_inspect_let_go(struct inspect *inspect, const struct tdm_buffer *buffer,
                        struct flow_state *state);

/* For a plain segment of a flow that has been let go. False if its engine is to see this one and
 * the later ones, until it lets the flow go again. */
bool tdm_inspect_stays_let_go(struct inspect *inspect, const struct tdm_buffer *buffer,
                              struct flow_state *state);

/* Takes the edition of a worker's rules from its verdicts, before those. */
void tdm_inspect_note_rules(struct inspect *inspect, unsigned worker, uint32_t edition);

bool tdm_inspect_done_with(struct tdm_step *step, struct tdm_flow *flow);
void tdm_inspect_count_offloaded(struct tdm_step *step, struct tdm_flow *flow, enum tdm_side side,
                                 struct tdm_traffic traffic);

/* tracing.c. Each does nothing for a packet that is not traced. */

/* `handling` is a word for why the channel's worker is not shown the packet. */
void tdm_inspect_note(const struct inspect *inspect, const struct tdm_channel *channel,
                      const struct tdm_buffer *buffer, const char *handling);
void tdm_inspect_note_bypass(const struct inspect *inspect, const struct tdm_buffer *buffer,
                             const struct flow_state *state);
void tdm_inspect_note_shown(const struct inspect *inspect, const struct tdm_channel *channel,
                            const struct tdm_buffer *buffer);

/* Before tdm_channel_take_verdicts(), with the same arguments. */
void tdm_inspect_note_verdicts(const struct inspect *inspect, const struct tdm_channel *channel,
                               uint32_t first_seq, const uint8_t *verdicts, unsigned count);

/* verdicts.c */
struct tdm_channel_owner tdm_inspect_owner(struct inspect *inspect);

/* Drops a packet, in the name of the rule that its engine gave for it or for its blocked flow. */
void tdm_inspect_drop(struct inspect *inspect, struct tdm_buffer *buffer, enum tdm_drop reason);

/* blocks.c */

/* Takes in an ips step's verdict that blocks the packet's flow. */
void tdm_inspect_block(struct inspect *inspect, const struct tdm_buffer *buffer,
                       struct flow_state *state, enum tdm_cause cause);

/* Whether the packet's flow is a TCP connection that the step has blocked. */
static inline bool is_blocked_connection(const struct inspect *inspect,
                                         const struct tdm_buffer *buffer)
{
    const struct tdm_flow *flow = tdm_buffer_flow(buffer);
    return flow && (flow->tcp.blocked >> inspect->step.slot & 1);
}

/* Takes in a packet that starts a handshake or answers one, or whose flow has a block. */
void tdm_inspect_follow_ports(struct inspect *inspect, const struct tdm_buffer *buffer,
                              struct flow_state *state);

/* For a packet of a blocked connection: whether it is a new handshake's SYN, or one of the empty
 * segments by which two hosts clear the old connection out of that handshake's way. */
bool tdm_inspect_reopens(const struct tdm_buffer *buffer, const struct flow_state *state);

/* Whether a drop for this cause cuts a connection that no rule has blocked. */
bool tdm_inspect_cause_resets(enum tdm_cause cause);

/* Resets the connection of a packet that is about to be dropped. Not from within `process`. */
void tdm_inspect_reset(struct inspect *inspect, const struct tdm_buffer *buffer,
                       struct flow_state *state, enum tdm_cause cause);

/* saving.c */

/* Writes a TCP connection into the chain's checkpoint, or with `ended` takes it out. */
void tdm_inspect_checkpoint(const struct inspect *inspect, const struct tdm_flow *flow,
                            struct flow_state *state, bool ended);

/* For a connection that an earlier front end had. True if it is back with its worker. */
bool tdm_inspect_recover(const struct inspect *inspect, const struct tdm_buffer *buffer,
                         struct flow_state *state);

extern const struct tdm_saving tdm_inspect_saving;

/* failover.c */

/* A worker for a flow that has none, or whose own is down. `state` may be NULL. */
unsigned tdm_inspect_choose(struct inspect *inspect, const struct tdm_buffer *buffer,
                            struct flow_state *state);

/* Notes which workers are healthy, and how long each may be silent. */
void tdm_inspect_check_health(struct inspect *inspect, uint64_t now_ns);

/* For a packet whose flow is not of its channel's epoch, when that has room for two requests. Has
 * the engine pick up a connection that it has missed a part of. Returns flags for the packet's
 * header. */
uint16_t tdm_inspect_resync(struct inspect *inspect, struct tdm_channel *channel,
                            const struct tdm_buffer *buffer, struct flow_state *state);

/* For a packet whose engine did not know its connection. True if the engine is to pick that up,
 * with the next segment that it is shown. */
bool tdm_inspect_lost_track(const struct inspect *inspect, const struct tdm_buffer *buffer,
                            struct flow_state *state);

/* Whether a segment that the engine found invalid passes all the same, since the engine may only
 * have missed a part of its connection. */
bool tdm_inspect_tolerates_invalid(const struct tdm_buffer *buffer, struct flow_state *state);
