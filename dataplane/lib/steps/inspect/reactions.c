#include "steps/inspect/reactions.h"

#include "chain/recovery.h"

struct tdm_reaction {
    uint32_t first, last; /* rule IDs */
    uint32_t seconds;     /* 0 if it blocks nobody */
    uint16_t mark;
    bool server;
};

bool tdm_reactions_init(struct tdm_reactions *reactions, struct tdm_step *step, const json_t *list,
                        struct tdm_error *error)
{
    reactions->each = calloc(json_array_size(list) + 1, sizeof *reactions->each);
    if (!reactions->each)
        return tdm_fail(error, "out of memory");
    for (; reactions->count < json_array_size(list); reactions->count++) {
        json_int_t first, last, seconds = 0;
        const char *mark = NULL, *block = NULL;
        if (json_unpack(json_array_get(list, reactions->count), "{s[II] s?s s?s s?I}", "sids",
                        &first, &last, "mark", &mark, "block", &block, "seconds", &seconds) != 0)
            return tdm_step_invalid(step, error);
        uint16_t bit = mark ? tdm_chain_mark(step->chain, mark, error) : 0;
        if (mark && !bit)
            return false;
        reactions->each[reactions->count] =
            (struct tdm_reaction){(uint32_t)first, (uint32_t)last, block ? (uint32_t)seconds : 0,
                                  bit, block && strcmp(block, "server") == 0};
    }
    return true;
}

void tdm_reactions_cleanup(struct tdm_reactions *reactions)
{
    free(reactions->each);
}

/* Never a NAT's or a balancer's own address, which would cut off everyone behind it. */
static bool find_host(const struct tdm_chain *chain, const struct tdm_buffer *buffer, bool server,
                      struct tdm_prefix *host)
{
    const struct tdm_packet *packet = &buffer->packet;
    const struct tdm_flow *flow = tdm_buffer_flow(buffer);
    if (flow && !(buffer->track.flags & TDM_T_RELATED))
        return tdm_rewrite_find_host(chain, flow, server, host);
    bool from_server = flow && buffer->track.sender != flow->initiator;
    *host = (struct tdm_prefix){.family = packet->family};
    memcpy(host->address, from_server == server ? tdm_packet_src(packet) : tdm_packet_dst(packet),
           tdm_packet_address_len(packet));
    return tdm_rewrite_resolve(chain, 0, 0, host);
}

static bool block(struct tdm_chain *chain, const struct tdm_buffer *buffer,
                  const struct tdm_reaction *reaction)
{
    struct tdm_prefix host;
    return find_host(chain, buffer, reaction->server, &host) &&
           tdm_chain_block(chain, &host, reaction->seconds, true);
}

void tdm_reactions_apply(struct tdm_reactions *reactions, struct tdm_chain *chain,
                         const struct tdm_buffer *buffer, uint32_t rule)
{
    struct tdm_flow *flow = tdm_buffer_flow(buffer);
    for (size_t i = 0; i < reactions->count; i++) {
        const struct tdm_reaction *reaction = &reactions->each[i];
        if (rule < reaction->first || rule > reaction->last)
            continue;
        if (flow && (reaction->mark & ~flow->marks)) {
            flow->marks |= reaction->mark;
            reactions->flows_marked++;
            tdm_recovery_note_flow(chain, flow);
        }
        if (reaction->seconds && (buffer->packet.flags & TDM_P_IP))
            ++*(block(chain, buffer, reaction) ? &reactions->blocks : &reactions->blocks_refused);
    }
}
