/* The blocklist step: drops everything from and to the networks in an operator's lists. */
#include <errno.h>

#include "base/control.h"
#include "chain/step.h"
#include "match/prefix_index.h"

TDM_REGISTER_DROP(drop_blocklist, "blocklist")

/* The step's lists and files are its sources, which are numbered from 1. Only the first so many,
 * which are the lists, can have exempt hosts. */
enum { EXEMPTING_SOURCES_MAX = 64 };

struct blocklist {
    struct tdm_step step;
    struct tdm_prefix_index *listed, *exempt; /* each network has its source for a value */
    uint64_t networks, dropped;
};

struct flow_state {
    bool clear; /* so that a flow costs one look, and not each packet */
};

/* The files are written by appliance/chain/steps/blocklist_table.py. A table has these records, and
 * a file beside it has a byte for each, with its source. The first release wrote only a table. */
struct record {
    uint8_t address[16], len;
};

static bool read_records(struct tdm_prefix_index *index, FILE *table, FILE *sources,
                         uint64_t *count)
{
    struct record record;
    while (!feof(table) && !ferror(table)) {
        size_t len = fread(&record, 1, sizeof record, table);
        if (len == 0)
            break;
        int source = sources ? fgetc(sources) : 1;
        if (len != sizeof record || source < 1 ||
            tdm_prefix_index_add(index, record.address, record.len, (uint32_t)source) != 0)
            return false;
        ++*count;
    }
    tdm_prefix_index_seal(index);
    return !ferror(table);
}

/* `sources_path` may be NULL. `*index` is to be destroyed also after a failure. */
static bool load(struct tdm_prefix_index **index, const char *path, const char *sources_path,
                 uint64_t *count, struct tdm_error *error)
{
    FILE *table = fopen(path, "rbe");
    if (!table)
        return tdm_fail(error, "%s: %s", path, strerror(errno));
    FILE *sources = sources_path ? fopen(sources_path, "rbe") : NULL;
    bool valid = (sources || !sources_path) && (*index = tdm_prefix_index_create()) &&
                 read_records(*index, table, sources, count);
    fclose(table);
    if (sources)
        fclose(sources);
    return valid || tdm_fail(error, "%s is damaged, or there is no memory for it", path);
}

static const char *path_of(const json_t *config, const char *key)
{
    return json_string_value(json_object_get(config, key));
}

static bool compile(struct tdm_step *step, const json_t *config, struct tdm_error *error)
{
    struct blocklist *list = (struct blocklist *)step;
    const struct blocklist *model = (const struct blocklist *)step->model;
    if (model) {
        list->listed = model->listed;
        list->exempt = model->exempt;
        list->networks = model->networks;
        return true;
    }
    const char *table = path_of(config, "table"), *exempt = path_of(config, "exempt");
    if (!table)
        return tdm_step_invalid(step, error);
    uint64_t exempt_count = 0;
    return load(&list->listed, table, path_of(config, "sources"), &list->networks, error) &&
           (!exempt ||
            load(&list->exempt, exempt, path_of(config, "exempt_sources"), &exempt_count, error));
}

static bool init(struct tdm_step *step, __rte_unused const json_t *config,
                 __rte_unused struct tdm_error *error)
{
    if (step->replaced)
        ((struct blocklist *)step)->dropped = ((const struct blocklist *)step->replaced)->dropped;
    return true;
}

static void discard(struct tdm_step *step)
{
    if (step->model)
        return;
    tdm_prefix_index_destroy(((struct blocklist *)step)->listed);
    tdm_prefix_index_destroy(((struct blocklist *)step)->exempt);
}

/* What the sources say of a packet. */
struct finding {
    uint64_t exempting; /* a bit for each that has exempted one of its ends */
    uint32_t source;    /* the first of the others that lists one, or TDM_NO_RULE */
};

static uint64_t bit_of(uint32_t source)
{
    return source <= EXEMPTING_SOURCES_MAX ? UINT64_C(1) << (source - 1) : 0;
}

static void note_exempt(void *context, uint32_t source)
{
    ((struct finding *)context)->exempting |= bit_of(source);
}

static void note_listed(void *context, uint32_t source)
{
    struct finding *finding = context;
    if (!(finding->exempting & bit_of(source)) &&
        (finding->source == TDM_NO_RULE || source < finding->source))
        finding->source = source;
}

static void look_up(const struct tdm_prefix_index *index, const struct tdm_packet *packet,
                    tdm_prefix_found_fn *note, struct finding *finding)
{
    const uint8_t *ends[] = {tdm_packet_src(packet), tdm_packet_dst(packet)};
    for (unsigned i = 0; i < RTE_DIM(ends); i++) {
        uint8_t mapped[16] = {[10] = 0xff, [11] = 0xff};
        if (packet->family == 4)
            memcpy(mapped + 12, ends[i], 4);
        tdm_prefix_index_find(index, packet->family == 4 ? mapped : ends[i], note, finding);
    }
}

/* The source that stops the packet, or TDM_NO_RULE. */
static uint32_t stopping_source(struct blocklist *list, const struct tdm_buffer *buffer)
{
    const struct tdm_packet *packet = &buffer->packet;
    if (!(packet->flags & TDM_P_IP) || (buffer->flags & TDM_B_MADE))
        return TDM_NO_RULE;
    /* An ICMP error has other addresses than its flow. */
    struct tdm_flow *flow =
        buffer->track.flags & (TDM_T_RELATED | TDM_T_STRAY) ? NULL : tdm_buffer_flow(buffer);
    struct flow_state *state = flow ? tdm_step_state(&list->step, flow) : NULL;
    if (state && state->clear)
        return TDM_NO_RULE;
    struct finding finding = {.source = TDM_NO_RULE};
    if (list->exempt)
        look_up(list->exempt, packet, note_exempt, &finding);
    look_up(list->listed, packet, note_listed, &finding);
    if (state)
        state->clear = finding.source == TDM_NO_RULE;
    return finding.source;
}

static unsigned process(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count)
{
    struct blocklist *list = (struct blocklist *)step;
    unsigned passed = 0;
    for (unsigned i = 0; i < count; i++) {
        uint32_t source = stopping_source(list, buffers[i]);
        if (source == TDM_NO_RULE) {
            buffers[passed++] = buffers[i];
        } else {
            buffers[i]->rule = source;
            tdm_chain_refuse(step->chain, buffers[i], drop_blocklist);
        }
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
    .init = init,
    .discard = discard,
    .process = process,
    .rehearse = process,
    .done_with = done_with,
    .report = report,
    .common_counts = (const char *const[]){"networks", NULL},
};
TDM_REGISTER_STEP(blocklist_kind)
