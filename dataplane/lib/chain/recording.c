#include "chain/recording.h"

#include "base/clock.h"
#include "link/port.h"

static void answered(void *context, struct tdm_buffer *buffer, __rte_unused uint32_t seq,
                     struct tdm_verdict verdict)
{
    struct tdm_recording *recording = context;
    ++*(verdict.action == TDM_PASS ? &recording->recorded : &recording->missed);
    rte_pktmbuf_free(tdm_buffer_mbuf(buffer));
}

static void failed(void *context, struct tdm_buffer *buffer, uint32_t seq,
                   __rte_unused enum tdm_drop reason)
{
    answered(context, buffer, seq, (struct tdm_verdict){.action = TDM_DROP});
}

static uint32_t setting(const struct tdm_step *step, const char *name)
{
    return (uint32_t)json_integer_value(json_object_get(step->config, name));
}

struct tdm_recording *tdm_recording_create(struct tdm_step *step, struct tdm_error *error)
{
    uint32_t window = setting(step, "window"), timeout_ms = setting(step, "timeout_ms");
    if (window < 1 || window > TDM_RING_SIZE || timeout_ms < 1) {
        tdm_step_invalid(step, error);
        return NULL;
    }
    struct tdm_recording *recording = calloc(1, sizeof *recording);
    if (!recording) {
        tdm_fail(error, "out of memory");
        return NULL;
    }
    tdm_channel_init(&recording->channel, step->chain, tdm_header_path(step->slot, 0), window,
                     step->chain->host.lossless ? 0 : timeout_ms * TDM_MILLISECOND,
                     (struct tdm_channel_owner){recording, answered, failed});
    tdm_channel_configure(&recording->channel, step->config);
    return recording;
}

void tdm_recording_destroy(struct tdm_recording *recording)
{
    if (recording)
        tdm_channel_cleanup(&recording->channel);
    free(recording);
}

void tdm_recording_reconfigure(struct tdm_recording *recording, const struct tdm_step *step)
{
    tdm_channel_configure(&recording->channel, step->config);
}

void tdm_recording_add(struct tdm_recording *recording, struct tdm_buffer *buffer)
{
    struct tdm_channel *channel = &recording->channel;
    struct tdm_buffer *copy =
        channel->up ? tdm_buffer_copy(buffer, channel->chain->host.pool) : NULL;
    struct tdm_header header = {.time_ns = buffer->time_ns,
                                .flags = buffer->side == TDM_OUTSIDE ? TDM_H_OUTSIDE : 0};
    if (copy && tdm_channel_submit(channel, copy, &header))
        return;
    if (copy)
        rte_pktmbuf_free(tdm_buffer_mbuf(copy));
    recording->missed++;
}

bool tdm_recording_receive(struct tdm_recording *recording, const struct tdm_header *header,
                           struct rte_mbuf *mbuf)
{
    if (header->path != recording->channel.path || !tdm_channel_hear(&recording->channel, header) ||
        header->kind != TDM_KIND_VERDICTS)
        return false;
    tdm_channel_take_verdicts(&recording->channel, header->seq, tdm_message_body(mbuf),
                              tdm_message_body_len(mbuf) / TDM_VERDICT_LEN);
    rte_pktmbuf_free(mbuf);
    return true;
}

void tdm_recording_report(const struct tdm_recording *recording, json_t *out)
{
    json_object_set_new(out, "workers", json_pack("[o]", tdm_channel_report(&recording->channel)));
}
