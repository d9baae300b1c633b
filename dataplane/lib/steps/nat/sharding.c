/* The nat step in a chain with several shards. A flow that uses a binding is in the shard that has
 * that, which is the inside endpoint's home. A forward is in all shards, so its flows may be too.
 */
#include "chain/placement.h"
#include "chain/shard.h"
#include "steps/nat/nat.h"

unsigned tdm_nat_place(const struct tdm_step *step, const struct tdm_packet *packet,
                       enum tdm_side side)
{
    const struct nat *nat = (const struct nat *)step;
    struct tdm_tuple tuple;
    if (!tdm_tuple_read(&tuple, packet))
        return TDM_NO_SHARD;
    if (side == TDM_INSIDE)
        return is_inside(nat, tdm_packet_src(packet))
                   ? tdm_placement_home(step->chain, tuple.ends[TDM_SOURCE])
                   : TDM_NO_SHARD;
    struct tdm_endpoint to = tuple.ends[TDM_DESTINATION];
    return to.address == nat->address ? tdm_bindings_shard_of(nat->bindings, tuple.proto, to.port)
                                      : TDM_NO_SHARD;
}

/* A flow is away from home if it began before the step, or under a forward that has gone. Its
 * packet starts again from the first step, or those before this one would not know its answers.
 * That cannot be if one of them has rewritten it, and then the binding is made here. */
bool tdm_nat_send_home(const struct context *at)
{
    struct nat *nat = at->nat;
    struct tdm_chain *chain = nat->step.chain;
    struct tdm_endpoint sender = at->tuple.ends[TDM_SOURCE];
    if (!at->may_bind || binding_of_flow(nat, at->state, at->tuple.proto, at->now) ||
        (at->buffer->flags & TDM_B_ADDRESSED))
        return false;
    unsigned home = tdm_placement_home(chain, sender);
    if (home == chain->shard_index || tdm_bindings_by_inside(nat->bindings, at->tuple.proto, sender,
                                                             at->buffer->packet.vlan[0], at->now))
        return false;
    tdm_flow_table_remove(chain->tracker.flows, at->flow);
    tdm_shard_hand_over(chain->steps[0], at->buffer, home, tdm_shard_enter_step, 0);
    return true;
}

/* The flow of a packet that has been rewritten for a forward's server, which may have opened it. */
static unsigned find_turned_flow(const struct context *at, const struct tdm_binding *sender,
                                 const struct tdm_binding *target)
{
    struct tdm_packet packet = at->buffer->packet;
    if (packet.flags & TDM_P_TAIL) {
        packet.sport = sender->port;
        packet.dport = target->inside.port;
    }
    struct tdm_flow_key key;
    tdm_tracker_key(&packet, &key);
    return tdm_placement_find(at->nat->step.chain, &key);
}

static void turn_round_here(struct tdm_step *twin, struct tdm_buffer *buffer,
                            __rte_unused uintptr_t argument)
{
    tdm_chain_turn_round(twin->chain, buffer);
}

void tdm_nat_turn_round(const struct context *at, const struct tdm_binding *sender,
                        const struct tdm_binding *target)
{
    struct tdm_step *step = &at->nat->step;
    struct tdm_chain *chain = step->chain;
    /* A rehearsal has no directory. A packet that a step has made needs no flow. */
    bool stays = !chain->directory || (at->buffer->flags & TDM_B_MADE);
    unsigned shard = stays               ? TDM_NO_SHARD
                     : target->forwarded ? find_turned_flow(at, sender, target)
                                         : target->shard;
    if (shard == TDM_NO_SHARD || shard == chain->shard_index)
        tdm_chain_turn_round(chain, at->buffer);
    else
        tdm_shard_hand_over(step, at->buffer, shard, turn_round_here, 0);
}
