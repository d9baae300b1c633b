/* The mirror and divert steps: send a copy of each packet, or the packet itself, to another port of
 * the switch. It goes behind a chain header, which the switch takes off. */
#include "base/control.h"
#include "chain/step.h"
#include "link/port.h"

TDM_REGISTER_DROP(drop_diverted, "diverted")

struct mirror {
    struct tdm_step step;
    struct tdm_outbox outbox;
    uint64_t sent, missed;
};

static bool has_room(const struct mirror *mirror)
{
    return tdm_outbox_count(&mirror->outbox) < mirror->step.chain->queue_limit;
}

static struct tdm_header header_for(const struct tdm_step *step, const struct tdm_buffer *buffer)
{
    return (struct tdm_header){.path = tdm_header_path(step->slot, 0),
                               .shard = (uint8_t)step->chain->shard_index,
                               .index = TDM_INDEX_REQUEST,
                               .kind = TDM_KIND_FRAME,
                               .flags = buffer->side == TDM_OUTSIDE ? TDM_H_OUTSIDE : 0,
                               .time_ns = buffer->time_ns};
}

static unsigned copy(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count)
{
    struct mirror *mirror = (struct mirror *)step;
    for (unsigned i = 0; i < count; i++) {
        const struct tdm_packet *packet = &buffers[i]->packet;
        struct tdm_header header = header_for(step, buffers[i]);
        struct rte_mbuf *mbuf =
            has_room(mirror)
                ? tdm_message_create(step->chain->host.pool, &header, packet->data, packet->len)
                : NULL;
        ++*(mbuf && tdm_outbox_push(&mirror->outbox, mbuf) ? &mirror->sent : &mirror->missed);
    }
    return count;
}

static unsigned divert(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count)
{
    struct mirror *mirror = (struct mirror *)step;
    unsigned passed = 0;
    for (unsigned i = 0; i < count; i++) {
        struct tdm_buffer *buffer = buffers[i];
        if (buffer->flags & TDM_B_MADE) {
            buffers[passed++] = buffer;
            continue;
        }
        /* Its buffer may still be in the hands of a worker on rings, so a copy goes. */
        uint64_t missed = mirror->missed;
        copy(step, &buffer, 1);
        tdm_chain_drop(step->chain, buffer,
                       mirror->missed == missed ? drop_diverted : TDM_DROP_OUTPUT_FULL);
    }
    return passed;
}

static unsigned rehearse_divert(struct tdm_step *step, struct tdm_buffer **buffers,
                                __rte_unused unsigned count)
{
    tdm_chain_drop(step->chain, *buffers,
                   has_room((struct mirror *)step) ? drop_diverted : TDM_DROP_OUTPUT_FULL);
    return 0;
}

static void flush(struct tdm_step *step)
{
    tdm_outbox_flush(&((struct mirror *)step)->outbox);
}

static bool poll_outbox(struct tdm_step *step, __rte_unused uint64_t now_ns)
{
    flush(step);
    return false;
}

static enum tdm_step_load load(const struct tdm_step *step)
{
    uint32_t count = tdm_outbox_count(&((const struct mirror *)step)->outbox);
    return count > TDM_QUEUE_MAX / 2 ? TDM_STEP_CONGESTED : count ? TDM_STEP_BUSY : TDM_STEP_EMPTY;
}

static void report(const struct tdm_step *step, json_t *out)
{
    tdm_json_set_count(out, "sent", ((const struct mirror *)step)->sent);
    tdm_json_set_count(out, "missed", ((const struct mirror *)step)->missed);
}

static bool init(struct tdm_step *step, __rte_unused const json_t *config,
                 __rte_unused struct tdm_error *error)
{
    ((struct mirror *)step)->outbox.port = step->chain->host.worker_port;
    return true;
}

static void cleanup(struct tdm_step *step)
{
    struct tdm_outbox *outbox = &((struct mirror *)step)->outbox;
    while (tdm_outbox_count(outbox))
        rte_pktmbuf_free(outbox->mbufs[outbox->head++ % TDM_OUTBOX_SIZE]);
}

#define KIND(kind_name, function, rehearsal)                                                       \
    {                                                                                              \
        .name = (kind_name), .size = sizeof(struct mirror), .mbufs = TDM_QUEUE_MAX, .init = init,  \
        .cleanup = cleanup, .process = (function), .poll = poll_outbox, .load = load,              \
        .report = report, .release = flush, .rehearse = (rehearsal),                               \
    }

static const struct tdm_step_kind mirror_kind = KIND("mirror", copy, NULL);
TDM_REGISTER_STEP(mirror_kind)

static const struct tdm_step_kind divert_kind = KIND("divert", divert, rehearse_divert);
TDM_REGISTER_STEP(divert_kind)
