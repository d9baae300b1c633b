/* The blocklist step: drops everything from and to the networks in an operator's lists. */
#include <errno.h>

#include "base/control.h"
#include "chain/step.h"
#include "match/prefix_index.h"

TDM_REGISTER_DROP(drop_blocklist, "blocklist")

struct blocklist {
    struct tdm_step step;
    struct tdm_prefix_index *index;
    uint64_t networks, dropped;
};

struct flow_state {
    bool clear; /* so that a flow costs one look, and not each packet */
};

/* The file is written by appliance/chain/steps/blocklist_table.py. */
struct record {
    uint8_t address[16], len;
};

static bool compile(struct tdm_step *step, const json_t *config, struct tdm_error *error)
{
    struct blocklist *list = (struct blocklist *)step;
    const char *path = json_string_value(json_object_get(config, "table"));
    if (!path)
        return tdm_step_invalid(step, error);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return tdm_fail(error, "%s: %s", path, strerror(errno));
    list->index = tdm_prefix_index_create();
    bool valid = list->index != NULL;
    struct record record;
    for (size_t len; valid && (len = fread(&record, 1, sizeof record, file)); list->networks++)
        valid = len == sizeof record &&
                tdm_prefix_index_add(list->index, record.address, record.len, 0) == 0;
    valid = valid && !ferror(file);
    fclose(file);
    if (!valid)
        return tdm_fail(error, "%s is damaged, or there is no memory for it", path);
    tdm_prefix_index_seal(list->index);
    return true;
}

static void discard(struct tdm_step *step)
{
    tdm_prefix_index_destroy(((struct blocklist *)step)->index);
}

static bool is_listed(const struct blocklist *list, const struct tdm_packet *packet,
                      const uint8_t *address)
{
    uint8_t mapped[16] = {[10] = 0xff, [11] = 0xff};
    if (packet->family == 4)
        memcpy(mapped + 12, address, 4);
    return tdm_prefix_index_find(list->index, packet->family == 4 ? mapped : address, NULL, NULL);
}

static bool stops(struct blocklist *list, const struct tdm_buffer *buffer)
{
    const struct tdm_packet *packet = &buffer->packet;
    if (!(packet->flags & TDM_P_IP) || (buffer->flags & TDM_B_MADE))
        return false;
    /* An ICMP error has other addresses than its flow. */
    struct tdm_flow *flow =
        buffer->track.flags & (TDM_T_RELATED | TDM_T_STRAY) ? NULL : tdm_buffer_flow(buffer);
    struct flow_state *state = flow ? tdm_step_state(&list->step, flow) : NULL;
    if (state && state->clear)
        return false;
    bool listed = is_listed(list, packet, tdm_packet_src(packet)) ||
                  is_listed(list, packet, tdm_packet_dst(packet));
    if (state)
        state->clear = !listed;
    return listed;
}

static unsigned process(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count)
{
    struct blocklist *list = (struct blocklist *)step;
    unsigned passed = 0;
    for (unsigned i = 0; i < count; i++) {
        if (stops(list, buffers[i]))
            tdm_chain_refuse(step->chain, buffers[i], drop_blocklist);
        else
            buffers[passed++] = buffers[i];
    }
    list->dropped += count - passed;
    return passed;
}

static bool done_with(struct tdm_step *step, struct tdm_flow *flow)
{
    return ((const struct flow_state *)tdm_step_state(step, flow))->clear;
}

static void report(const struct tdm_step *step, json_t *out)
{
    const struct blocklist *list = (const struct blocklist *)step;
    tdm_json_set_count(out, "networks", list->networks);
    tdm_json_set_count(out, "dropped", list->dropped);
}

static const struct tdm_step_kind blocklist_kind = {
    .name = "blocklist",
    .size = sizeof(struct blocklist),
    .guards = true,
    .compile = compile,
    .discard = discard,
    .process = process,
    .rehearse = process,
    .done_with = done_with,
    .report = report,
};
TDM_REGISTER_STEP(blocklist_kind)
