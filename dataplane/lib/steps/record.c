/* The record step: gives a copy of each packet to a recorder, which writes pcapng files. */
#include "base/control.h"
#include "chain/recording.h"

struct record {
    struct tdm_step step;
    struct tdm_recording *recording;
};

static struct tdm_recording *recording_of(const struct tdm_step *step)
{
    return ((const struct record *)step)->recording;
}

static bool init(struct tdm_step *step, __rte_unused const json_t *config, struct tdm_error *error)
{
    if (!step->previous)
        ((struct record *)step)->recording = tdm_recording_create(step, error);
    return step->previous || recording_of(step);
}

static void adopt(struct tdm_step *step)
{
    ((struct record *)step)->recording = recording_of(step->previous);
    ((struct record *)step->previous)->recording = NULL;
    tdm_recording_reconfigure(recording_of(step), step);
}

static void cleanup(struct tdm_step *step)
{
    tdm_recording_destroy(recording_of(step));
}

static unsigned process(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        tdm_recording_add(recording_of(step), buffers[i]);
    return count;
}

static bool receive(struct tdm_step *step, const struct tdm_header *header, struct rte_mbuf *mbuf)
{
    return tdm_recording_receive(recording_of(step), header, mbuf);
}

static bool poll_recorder(struct tdm_step *step, uint64_t now_ns)
{
    tdm_channel_poll(&recording_of(step)->channel, now_ns);
    return false;
}

static enum tdm_step_load load(const struct tdm_step *step)
{
    return tdm_channel_load(&recording_of(step)->channel);
}

static void report(const struct tdm_step *step, json_t *out)
{
    tdm_json_set_count(out, "sent", recording_of(step)->recorded);
    tdm_json_set_count(out, "missed", recording_of(step)->missed);
    tdm_recording_report(recording_of(step), out);
}

static const struct tdm_step_kind record_kind = {
    .name = "record",
    .size = sizeof(struct record),
    .lingers = true,
    .mbufs = TDM_QUEUE_MAX,
    .init = init,
    .adopt = adopt,
    .cleanup = cleanup,
    .process = process,
    .receive = receive,
    .poll = poll_recorder,
    .load = load,
    .report = report,
};
TDM_REGISTER_STEP(record_kind)
