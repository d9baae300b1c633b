#include "chain/flow_record.h"

#include "base/clock.h"
#include "chain/placement.h"
#include "chain/recovery.h"
#include "chain/shard.h"

/* A key is written from its ports on, and then only as much of each address as its family has. */
enum { KEY_HEAD = offsetof(struct tdm_flow_key, port) };
enum { KEY_TAIL = sizeof(struct tdm_flow_key) - KEY_HEAD };

_Static_assert(sizeof(struct tdm_record_head) == 28 && KEY_TAIL == 12 &&
                   sizeof(struct tdm_translation) == 20 && sizeof(struct tdm_saved_binding) == 44,
               "another layout needs another version of both files");

void tdm_record_describe(struct tdm_flow_record *record, struct tdm_chain *chain,
                         struct tdm_flow *flow)
{
    const struct tdm_flow_table *table = chain->tracker.flows;
    bool swapped = false;
    record->key = *tdm_flow_table_key(table, flow);
    if (flow->alias_link)
        record->alias = *tdm_flow_table_alias_key(table, flow, &swapped);
    struct tdm_saved_flow saved = {.translations = record->translations};
    for (unsigned i = 0; i < chain->step_count; i++) {
        const struct tdm_saving *saving = tdm_saving_of(chain->steps[i]);
        if (saving->save)
            saving->save(chain->steps[i], flow, &saved);
    }
    struct tdm_record_head *head = &record->head;
    memset(head, 0, sizeof *head);
    memcpy(head->next_seq, flow->tcp.next_seq, sizeof head->next_seq);
    memcpy(head->acknowledged, flow->tcp.acknowledged, sizeof head->acknowledged);
    head->idle = (uint16_t)RTE_MIN(chain->tracker.now - flow->last_seen, (uint32_t)UINT16_MAX);
    head->marks = flow->marks;
    head->state = flow->state;
    head->verdict = saved.verdict;
    head->alias = !flow->alias_link ? TDM_NO_ALIAS : swapped ? TDM_SWAPPED_ALIAS : TDM_ALIAS;
    head->initiator = flow->initiator;
    head->heard = flow->heard;
    head->syn_seq = flow->tcp.syn_seq;
    head->handshake = flow->tcp.handshake;
    head->opener = flow->tcp.opener;
    head->unsure = flow->tcp.unsure;
    head->fin = flow->tcp.fin;
    head->reset = flow->tcp.reset;
    head->initiator_side = flow->initiator_side;
    head->local = flow->local;
    head->has_id = true;
    record->id = flow->id;
    head->translation_count = (uint8_t)saved.translation_count;
}

static uint8_t *put(uint8_t *at, const void *bytes, size_t len)
{
    memcpy(at, bytes, len);
    return at + len;
}

static uint8_t *put_key(uint8_t *at, const struct tdm_flow_key *key)
{
    at = put(at, (const uint8_t *)key + KEY_HEAD, KEY_TAIL);
    if (key->flags & TDM_KEY_IPV6)
        return put(at, key->address, sizeof key->address);
    return put(put(at, key->address[0], 4), key->address[1], 4);
}

size_t tdm_record_encode(const struct tdm_flow_record *record, uint8_t *bytes)
{
    uint8_t *at = put_key(put(bytes, &record->head, sizeof record->head), &record->key);
    if (record->head.alias != TDM_NO_ALIAS)
        at = put_key(at, &record->alias);
    for (unsigned i = 0; i < record->head.translation_count; i++)
        at = put(at, &record->translations[i], sizeof *record->translations);
    if (record->head.has_id)
        at = put(at, &record->id, sizeof record->id);
    return (size_t)(at - bytes);
}

struct reader {
    const uint8_t *at, *end;
};

static bool take(struct reader *reader, void *bytes, size_t len)
{
    if (len > (size_t)(reader->end - reader->at))
        return false;
    memcpy(bytes, reader->at, len);
    reader->at += len;
    return true;
}

static bool take_key(struct reader *reader, struct tdm_flow_key *key)
{
    *key = (struct tdm_flow_key){0};
    if (!take(reader, (uint8_t *)key + KEY_HEAD, KEY_TAIL))
        return false;
    size_t len = key->flags & TDM_KEY_IPV6 ? 16 : 4;
    return take(reader, key->address[0], len) && take(reader, key->address[1], len);
}

size_t tdm_record_decode(struct tdm_flow_record *record, const uint8_t *bytes, size_t len)
{
    struct reader reader = {bytes, bytes + len};
    record->id = 0;
    const struct tdm_record_head *head = &record->head;
    bool sound = take(&reader, &record->head, sizeof *head) && head->state < TDM_FLOW_STATES &&
                 head->translation_count <= TDM_STEPS_MAX && take_key(&reader, &record->key) &&
                 (head->alias == TDM_NO_ALIAS || (take_key(&reader, &record->alias) &&
                                                  record->alias.proto == record->key.proto)) &&
                 take(&reader, record->translations,
                      head->translation_count * sizeof *record->translations) &&
                 (!head->has_id || take(&reader, &record->id, sizeof record->id));
    return sound ? (size_t)(reader.at - bytes) : 0;
}

struct tdm_record_source tdm_record_source(struct tdm_chain *chain,
                                           const struct tdm_record_preface *preface)
{
    uint64_t now = chain->time_ns / TDM_SECOND;
    struct tdm_record_source source = {.chain = chain,
                                       .first_id = tdm_flow_table_next_id(chain->tracker.flows),
                                       .downtime =
                                           now > preface->alive_at ? now - preface->alive_at : 0};
    for (unsigned was = 0; was < TDM_MARKS_MAX; was++) {
        for (unsigned bit = 0; bit < TDM_MARKS_MAX; bit++) {
            const char *name = chain->mark_names[bit];
            if (*name && strncmp(name, preface->mark_names[was], TDM_MARK_NAME_MAX) == 0)
                source.marks[was] = (uint16_t)(1u << bit);
        }
    }
    return source;
}

uint16_t tdm_record_marks(const struct tdm_record_source *source, uint16_t marks)
{
    uint16_t own = 0;
    for (unsigned i = 0; marks >> i; i++)
        own |= marks >> i & 1 ? source->marks[i] : 0;
    return own;
}

static uint8_t swap_ends(uint8_t bits, bool swap)
{
    return swap ? (uint8_t)(bits >> 1 | (bits & 1) << 1) : bits;
}

/* With `swap`, the key's end 0 is the head's end 1. NULL if there is no room. */
static struct tdm_flow *add(const struct tdm_record_source *source,
                            const struct tdm_record_head *head, const struct tdm_flow_key *key,
                            bool swap, uint32_t last_seen)
{
    struct tdm_flow_table *table = source->chain->tracker.flows;
    struct tdm_flow *flow = tdm_flow_table_find(table, key)
                                ? NULL
                                : tdm_flow_table_add(table, key, head->state, last_seen);
    if (!flow)
        return NULL;
    for (unsigned end = 0; end < 2; end++) {
        flow->tcp.next_seq[end] = head->next_seq[end ^ swap];
        flow->tcp.acknowledged[end] = head->acknowledged[end ^ swap];
    }
    flow->tcp.syn_seq = head->syn_seq;
    flow->tcp.handshake = head->handshake;
    flow->tcp.opener = head->opener ^ swap;
    flow->tcp.unsure = swap_ends(head->unsure, swap);
    flow->tcp.fin = swap_ends(head->fin, swap);
    flow->tcp.reset = swap_ends(head->reset, swap);
    flow->heard = swap_ends(head->heard, swap);
    flow->initiator = head->initiator ^ swap;
    flow->initiator_side = head->initiator_side;
    flow->local = head->local;
    flow->marks = tdm_record_marks(source, head->marks);
    return flow;
}

static bool translate(struct tdm_chain *chain, struct tdm_flow *flow,
                      const struct tdm_translation *translation)
{
    for (unsigned i = 0; i < chain->step_count; i++) {
        const struct tdm_saving *saving = tdm_saving_of(chain->steps[i]);
        if (saving->translate && saving->translate(chain->steps[i], flow, translation))
            return true;
    }
    return false;
}

static bool restore_translations(struct tdm_chain *chain, struct tdm_flow *flow,
                                 const struct tdm_flow_record *record)
{
    const struct tdm_record_head *head = &record->head;
    bool whole = head->alias == TDM_NO_ALIAS ||
                 tdm_flow_table_alias(chain->tracker.flows, flow, &record->alias,
                                      head->alias == TDM_SWAPPED_ALIAS, flow->last_seen);
    for (unsigned i = 0; whole && i < head->translation_count; i++)
        whole = translate(chain, flow, &record->translations[i]);
    return whole;
}

/* Whether the inside host knows the flow by its second key. */
static bool is_alias_inside(const struct tdm_record_head *head)
{
    return head->alias != TDM_NO_ALIAS && head->initiator_side == TDM_OUTSIDE;
}

static unsigned home_of(const struct tdm_chain *chain, const struct tdm_translation *translation)
{
    return tdm_placement_home(
        chain, (struct tdm_endpoint){translation->host_address, translation->host_port});
}

unsigned tdm_record_shard(const struct tdm_chain *chain, const struct tdm_flow_record *record)
{
    unsigned listed = tdm_placement_find(chain, &record->key);
    if (listed != TDM_NO_SHARD)
        return listed;
    for (unsigned i = 0; chain->directory && i < record->head.translation_count; i++) {
        const struct tdm_translation *each = &record->translations[i];
        if (each->kind == TDM_SAVED_NAT && !(each->flags & TDM_SAVED_FORWARDED))
            return home_of(chain, each);
    }
    /* That key is what is left of it, if the chain translates no more. */
    return tdm_steer_key(is_alias_inside(&record->head) ? &record->alias : &record->key,
                         chain->shard_count);
}

unsigned tdm_record_binding_shard(const struct tdm_chain *chain,
                                  const struct tdm_saved_binding *binding)
{
    return home_of(chain, &binding->translation);
}

void tdm_record_restore(const struct tdm_record_source *source,
                        const struct tdm_flow_record *record)
{
    struct tdm_chain *chain = source->chain;
    const struct tdm_record_head *head = &record->head;
    uint64_t idle = head->idle + source->downtime;
    /* One that has timed out may still leave a binding behind, as it ends. */
    if (idle > tdm_flow_state_timeout(head->state) &&
        (!head->translation_count || idle > TDM_BINDING_SECONDS_MAX))
        return;
    uint32_t last_seen = chain->tracker.now - (uint32_t)idle;
    struct tdm_flow *flow = add(source, head, &record->key, false, last_seen);
    if (!flow)
        return;
    if (record->id && record->id < source->first_id) /* or another flow may be given it */
        flow->id = record->id;
    if (restore_translations(chain, flow, record)) {
        for (unsigned i = 0; i < chain->step_count; i++) {
            const struct tdm_saving *saving = tdm_saving_of(chain->steps[i]);
            if (saving->restore)
                saving->restore(chain->steps[i], flow, head->verdict);
        }
        tdm_recovery_note_flow(chain, flow);
        return;
    }
    /* It cannot go on. It stays as the inside host knows it, for the steps to reset it. */
    if (flow->id)
        tdm_flow_table_remove(chain->tracker.flows, flow);
    bool by_alias = is_alias_inside(head);
    if (record->key.proto != IPPROTO_TCP)
        return;
    flow = add(source, head, by_alias ? &record->alias : &record->key,
               by_alias && head->alias == TDM_SWAPPED_ALIAS, last_seen);
    if (flow && head->state == TDM_FLOW_ESTABLISHED)
        flow->heard = 3; /* which a journal does not say */
}

struct tdm_flow *tdm_record_copy(const struct tdm_record_source *source,
                                 const struct tdm_flow_record *record, uint32_t last_seen)
{
    struct tdm_flow_table *table = source->chain->tracker.flows;
    struct tdm_flow *flow = add(source, &record->head, &record->key, false, last_seen);
    if (!flow)
        return NULL;
    tdm_flow_table_take_as_copy(table, flow, record->id);
    if (restore_translations(source->chain, flow, record))
        return flow;
    if (flow->id)
        tdm_flow_table_remove(table, flow);
    return NULL;
}

void tdm_record_restore_binding(struct tdm_chain *chain, const struct tdm_saved_binding *binding)
{
    for (unsigned i = 0; i < chain->step_count; i++) {
        const struct tdm_saving *saving = tdm_saving_of(chain->steps[i]);
        if (saving->restore_binding)
            saving->restore_binding(chain->steps[i], binding);
    }
}

void tdm_restorer_init(struct tdm_restorer *restorer, struct tdm_chain *first,
                       const struct tdm_record_preface *preface)
{
    for (unsigned i = 0; i < first->shard_count; i++)
        restorer->sources[i] = tdm_record_source(tdm_shard_chain(first, i), preface);
}

void tdm_restorer_add_flow(const struct tdm_restorer *restorer,
                           const struct tdm_flow_record *record)
{
    unsigned shard = tdm_record_shard(restorer->sources[0].chain, record);
    tdm_record_restore(&restorer->sources[shard], record);
}

void tdm_restorer_add_binding(const struct tdm_restorer *restorer,
                              const struct tdm_saved_binding *binding)
{
    unsigned shard = tdm_record_binding_shard(restorer->sources[0].chain, binding);
    tdm_record_restore_binding(restorer->sources[shard].chain, binding);
}
