#include "chain/rehearsal.h"

#include <ctype.h>

#include "chain/neighbours.h"
#include "chain/shard.h"
#include "chain/sweep.h"
#include "chain/trace.h"
#include "packet/checksum.h"

static bool discard_frame(__rte_unused void *context, struct tdm_buffer *buffer)
{
    rte_pktmbuf_free(tdm_buffer_mbuf(buffer));
    return true;
}

static bool copy_steps(struct tdm_chain *copy, const struct tdm_chain *chain)
{
    for (unsigned i = 0; i < chain->step_count; i++) {
        struct tdm_step *step = malloc(chain->steps[i]->kind->size);
        if (!step)
            return false;
        memcpy(step, chain->steps[i], chain->steps[i]->kind->size);
        step->chain = copy;
        copy->steps[i] = copy->slots[step->slot] = step;
    }
    return true;
}

/* It names what it takes, so whatever a chain gains later is absent from the copy. */
static bool copy_chain(struct tdm_chain *copy, const struct tdm_chain *chain)
{
    *copy = (struct tdm_chain){
        .host = {.pool = chain->host.pool,
                 .one_armed = chain->host.one_armed,
                 .forward = discard_frame},
        .tracker = {.flows = tdm_flow_table_create_view(chain->tracker.flows, chain->tracker.now),
                    .now = chain->tracker.now},
        .real = chain,
        .shard_index = chain->shard_index,
        .shard_count = chain->shard_count,
        .time_ns = chain->time_ns,
        .screens = chain->screens,
        .running = true,
        .shares_uplink = chain->shares_uplink,
        .queue_limit = chain->queue_limit,
        .sweep = chain->sweep,
        .blocklist = chain->blocklist, /* only engines' matches add to it */
        .neighbours = chain->neighbours ? tdm_neighbours_copy(chain->neighbours) : NULL,
    };
    memcpy(copy->mark_names, chain->mark_names, sizeof copy->mark_names);
    return copy->tracker.flows && (copy->neighbours || !chain->neighbours) &&
           copy_steps(copy, chain) && tdm_trace_create_for_one(copy);
}

static void discard_copy(struct tdm_chain *copy)
{
    tdm_trace_destroy(copy);
    for (unsigned i = 0; i < TDM_STEPS_MAX; i++)
        free(copy->steps[i]);
    tdm_neighbours_destroy(copy->neighbours);
    tdm_flow_table_destroy(copy->tracker.flows);
}

/* Frees the answers that a step has made. The packet itself may be among them, turned round. */
static void discard_answers(struct tdm_chain *copy)
{
    for (struct tdm_buffer *each = copy->turned, *next; each; each = next) {
        next = each->next_follower;
        each->next_follower = NULL;
        if (each != copy->rehearsed)
            rte_pktmbuf_free(tdm_buffer_mbuf(each));
    }
    copy->turned = NULL;
}

/* False if the step has dropped the packet. One that it keeps goes on at once. */
static bool cross(struct tdm_step *step, struct tdm_buffer *buffer)
{
    struct tdm_chain *copy = step->chain;
    if (copy->sweep.running)
        tdm_sweep_packets(copy, &buffer, 1);
    tdm_trace_reached(step, &buffer, 1);
    buffer->slot = (uint8_t)step->slot;
    buffer->rule = TDM_NO_RULE;
    bool seen = tdm_step_sees(step, buffer);
    tdm_trace_sorted(step, &buffer, &seen, 1);
    if (seen && step->kind->rehearse)
        step->kind->rehearse(step, &buffer, 1);
    else if (seen)
        tdm_trace_note(step, buffer, "{sb}", "unasked", true);
    discard_answers(copy);
    return !tdm_trace_first_has_ended(copy);
}

static void run(struct tdm_chain *copy, unsigned step_count, struct tdm_buffer *buffer)
{
    copy->rehearsed = buffer;
    /* Steps claim only ARP and the answers to their own probes, so none is asked to. */
    if (!tdm_chain_admit(copy, &buffer, 1))
        return;
    copy->step_count = step_count;
    unsigned index = buffer->side == TDM_INSIDE ? 0 : step_count - 1;
    for (; index < step_count; index = buffer->side == TDM_INSIDE ? index + 1 : index - 1) {
        if (!cross(copy->steps[index], buffer))
            return;
    }
    tdm_chain_leave(copy, &buffer, 1);
}

static bool read_hex(uint8_t *bytes, size_t room, const char *text)
{
    size_t len = strlen(text) / 2;
    for (size_t i = 0; i < len && len <= room; i++) {
        char digits[] = {text[2 * i], text[2 * i + 1], 0};
        if (!isxdigit((unsigned char)digits[0]) || !isxdigit((unsigned char)digits[1]))
            return false;
        bytes[i] = (uint8_t)strtoul(digits, NULL, 16);
    }
    return len <= room;
}

/* NULL if the request is not valid. */
static struct tdm_buffer *describe(const struct tdm_chain *chain, const json_t *request,
                                   struct rte_mbuf *mbuf)
{
    const char *side, *head;
    int len;
    if (json_unpack((json_t *)request, "{ss ss si}", "side", &side, "head", &head, "length",
                    &len) != 0 ||
        len < TDM_FRAME_MIN || len > TDM_FRAME_MAX)
        return NULL;
    uint8_t *frame = memset(rte_pktmbuf_append(mbuf, (uint16_t)len), 0, (size_t)len);
    if (!read_hex(frame, (size_t)len, head))
        return NULL;
    struct tdm_buffer *buffer = tdm_buffer_start(
        mbuf, strcmp(side, "outside") == 0 ? TDM_OUTSIDE : TDM_INSIDE, chain->time_ns, 0);
    uint16_t telling = TDM_P_IP | TDM_P_HEAD | TDM_P_TAIL | TDM_P_TRUNCATED | TDM_P_MALFORMED;
    if ((buffer->packet.flags & telling) != TDM_P_IP)
        return NULL;
    tdm_checksum_fix(&buffer->packet);
    return buffer;
}

/* NULL, leaving the packet, if memory is short. */
static json_t *rehearse_here(struct tdm_chain *chain, void *buffer)
{
    struct tdm_chain copy = {0};
    json_t *report = NULL;
    if (copy_chain(&copy, chain)) {
        run(&copy, chain->step_count, buffer);
        report = tdm_trace_first_report(&copy);
    }
    discard_copy(&copy);
    return report;
}

json_t *tdm_rehearse(struct tdm_chain *first, const json_t *request)
{
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(first->host.pool);
    struct tdm_buffer *buffer = mbuf ? describe(first, request, mbuf) : NULL;
    json_t *report = NULL;
    if (buffer)
        report = tdm_shard_call(first, tdm_shard_of(first, &buffer->packet, buffer->side),
                                rehearse_here, buffer);
    if (report)
        return json_pack("{sn so}", "refused", "packet", report);
    rte_pktmbuf_free(mbuf);
    return json_pack("{ss}", "refused", mbuf && !buffer ? "invalid" : "memory");
}
