/* What the files of the nat step share. */
#pragma once

#include "base/bytes.h"
#include "chain/waiting.h"
#include "steps/nat/bindings.h"

enum { FORWARDS_MAX = 256, SOURCES_MAX = 128 };

struct forward {
    uint8_t proto;
    uint16_t port;
    struct tdm_endpoint to;
};

struct counters {
    uint64_t outbound, inbound, hairpinned, bound, exhausted;
};

struct nat {
    struct tdm_step step;
    uint32_t address, gateway, via; /* the last two may be 0 */
    uint8_t mac[TDM_MAC_LEN];
    uint16_t range[2];
    bool open; /* endpoint-independent filtering */
    struct tdm_prefix sources[SOURCES_MAX];
    uint32_t exempt[TDM_STEPS_MAX]; /* the addresses of other steps */
    struct forward forwards[FORWARDS_MAX];
    size_t source_count, exempt_count, forward_count;
    bool removed; /* by an edit */
    struct tdm_bindings *bindings;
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
    return proto == IPPROTO_UDP ? 300 : proto == IPPROTO_TCP ? 240 : 60;
}

static inline bool is_inside(const struct nat *nat, const uint8_t *address)
{
    for (size_t i = 0; i < nat->exempt_count; i++) {
        if (nat->exempt[i] == tdm_get32(address))
            return false;
    }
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

/* translate.c */

unsigned tdm_nat_process(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count);

/* Tries again with the packets that wait for a neighbour, or for their first fragment. */
void tdm_nat_retry(struct nat *nat, bool last_chance);

/* saving.c */

extern const struct tdm_saving tdm_nat_saving;

/* For a flow that is ending. If its binding is to last longer, that gets an entry of its own in the
 * journal. */
void tdm_nat_note_outlasting(struct nat *nat, struct tdm_binding *binding,
                             const struct tdm_flow *flow, const struct tdm_flow_key *key);

/* Erases those entries, for a step that is being removed. */
void tdm_nat_leave_journal(struct nat *nat);
