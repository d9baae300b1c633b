/* What the files of the nat step share. */
#pragma once

#include "base/bytes.h"
#include "chain/waiting.h"
#include "steps/nat/bindings.h"
#include "steps/nat/links.h"

enum { FORWARDS_MAX = 256, SOURCES_MAX = 128 };

struct forward {
    uint8_t proto;
    uint16_t port, vlan;
    struct tdm_endpoint to;
};

struct counters {
    uint64_t outbound, inbound, hairpinned, bound, exhausted;
};

struct nat {
    struct tdm_step step;
    uint32_t address, via; /* the second may be 0 */
    struct tdm_links links;
    uint8_t mac[TDM_MAC_LEN];
    uint16_t range[2];
    bool open; /* endpoint-independent filtering */
    struct tdm_prefix sources[SOURCES_MAX];
    uint32_t exempt[TDM_STEPS_MAX];  /* the addresses of other steps */
    uint32_t routers[TDM_STEPS_MAX]; /* those of them that are nat steps */
    struct forward forwards[FORWARDS_MAX];
    size_t source_count, exempt_count, router_count, forward_count;
    bool removed; /* by an edit */
    struct tdm_bindings *bindings;
    struct tdm_binding foreseen; /* in a rehearsal, which changes none of those */
    struct tdm_waiting waiting;
    struct counters counted;
};

struct flow_state {
    uint16_t port; /* of its binding, or 0 */
    uint16_t generation;
    uint16_t hairpin_port; /* the other end's binding, for later fragments */
    uint8_t refreshed;     /* the low bits of the second when it last was */
    bool registered;
};
_Static_assert(sizeof(struct flow_state) <= 8, "a step has eight bytes of each flow");

/* How long a binding outlasts its last outbound packet. A flow that lives keeps it too. */
static inline uint32_t lifetime(uint8_t proto)
{
    return proto == IPPROTO_UDP ? TDM_BINDING_SECONDS_MAX : proto == IPPROTO_TCP ? 240 : 60;
}

static inline bool is_among(uint32_t address, const uint32_t *list, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (list[i] == address)
            return true;
    }
    return false;
}

static inline bool is_exempt(const struct nat *nat, uint32_t address)
{
    return is_among(address, nat->exempt, nat->exempt_count);
}

static inline bool is_sent_to(const struct nat *nat, const struct tdm_packet *packet)
{
    return memcmp(packet->data, nat->mac, TDM_MAC_LEN) == 0;
}

static inline bool is_inside(const struct nat *nat, const uint8_t *address)
{
    if (is_exempt(nat, tdm_get32(address)))
        return false;
    for (size_t i = 0; i < nat->source_count; i++) {
        if (tdm_prefix_holds(&nat->sources[i], 4, address))
            return true;
    }
    return false;
}

static inline struct tdm_binding *
binding_of_flow(const struct nat *nat, const struct flow_state *state, uint8_t proto, uint32_t now)
{
    struct tdm_binding *binding =
        state && state->port ? tdm_bindings_by_port(nat->bindings, proto, state->port, now) : NULL;
    return binding && binding->generation == state->generation ? binding : NULL;
}

/* What is known of one packet while it is translated. */
struct context {
    struct nat *nat;
    struct tdm_buffer *buffer;
    struct tdm_flow *flow;
    struct flow_state *state; /* NULL without a flow */
    struct tdm_tuple tuple;   /* of a later fragment, only the addresses and the protocol */
    bool may_bind; /* it may make and refresh a binding: no error, tail or reset of ours */
    bool last_chance;
    uint32_t now;
};

static inline unsigned refuse(const struct context *at, enum tdm_drop reason)
{
    tdm_chain_refuse(at->nat->step.chain, at->buffer, reason);
    return TDM_TAKEN;
}

static inline unsigned await(const struct context *at, enum tdm_drop reason)
{
    return at->last_chance ? reason : TDM_KEEP;
}

/* routing.c. What returns `unsigned` says what becomes of the packet: see chain/waiting.h. */

bool tdm_nat_claim(struct tdm_step *step, const struct tdm_buffer *buffer);
void tdm_nat_announce(struct tdm_step *step);

/* TDM_KEEP if the packet is to be translated, TDM_GO if it keeps its addresses, or why it is to be
 * dropped. */
unsigned tdm_nat_classify(struct nat *nat, struct tdm_buffer *buffer);

/* For a packet that keeps its addresses. It needs a next hop only if it was sent to the step. */
unsigned tdm_nat_pass(struct context *at);

/* For a packet from inside. */
bool tdm_nat_is_between_vlans(const struct nat *nat, const struct tdm_packet *packet);

/* Drops a packet whose TTL has run out, and tells the sender unless RFC 1812 forbids that. */
unsigned tdm_nat_expire(const struct context *at);

/* A neighbour's MAC address, and that of the next hop outside; NULL while it is being asked for. In
 * a replay, whatever the frame has will do. `vlan` matters only where the step changes tags. */
const uint8_t *tdm_nat_neighbour(const struct context *at, enum tdm_side side, uint16_t vlan,
                                 uint32_t address);
const uint8_t *tdm_nat_next_hop(const struct context *at);

struct hop {
    const uint8_t *mac;
    uint16_t vlan;
    bool from_us; /* the frame gets the step's MAC address as its source */
    bool routed;  /* it costs one of the TTL */
};

/* False if a tag would make the frame too long. */
bool tdm_nat_address_frame(const struct context *at, struct hop hop);

/* Has answers find the packet's flow as it is addressed now. */
unsigned tdm_nat_register(const struct context *at);

/* translate.c */

unsigned tdm_nat_process(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count);

/* Tries again with the packets that wait for a neighbour, or for their first fragment. */
void tdm_nat_retry(struct nat *nat, bool last_chance);

/* sharding.c */

unsigned tdm_nat_place(const struct tdm_step *step, const struct tdm_packet *packet,
                       enum tdm_side side);

/* For a packet from inside whose sender needs a binding. If only another shard may make that, this
 * ends the flow, gives the packet to that shard, and is true. */
bool tdm_nat_send_home(const struct context *at);

/* Turns a packet round, from the binding `sender` to the host of `target`, in the shard that has
 * the flow that it then belongs to. */
void tdm_nat_turn_round(const struct context *at, const struct tdm_binding *sender,
                        const struct tdm_binding *target);

/* saving.c */

extern const struct tdm_saving tdm_nat_saving;

/* For a flow that is ending. If its binding is to last longer, that gets an entry of its own in the
 * journal. */
void tdm_nat_note_outlasting(struct nat *nat, struct tdm_binding *binding,
                             const struct tdm_flow *flow, const struct tdm_flow_key *key);

/* Erases those entries, for a step that is being removed. */
void tdm_nat_leave_journal(struct nat *nat);
