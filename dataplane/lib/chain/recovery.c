#include "chain/recovery.h"

#include <errno.h>

#include "base/clock.h"
#include "chain/copying.h"
#include "chain/flow_record.h"
#include "chain/shard.h"

enum { FLOW = 1, BINDING, BLOCK };

struct saved_block {
    uint64_t run; /* `down` ends a block, even if it had to keep the journal */
    uint64_t since;
    uint32_t seconds;
    struct tdm_prefix address;
};

/* An entry leaves out the start of a record, which every packet would change. */
enum { LEFT_OUT = offsetof(struct tdm_record_head, syn_seq) };

_Static_assert(sizeof(struct tdm_record_preface) <= TDM_JOURNAL_PREFACE &&
                   sizeof(struct tdm_saved_binding) <= TDM_JOURNAL_BODY &&
                   sizeof(struct saved_block) <= TDM_JOURNAL_BODY,
               "a journal has no room for these");

static struct tdm_journal *journal_of(const struct tdm_chain *chain)
{
    return tdm_flow_table_journal(chain->tracker.flows);
}

void tdm_recovery_open(struct tdm_chain *chain, const json_t *config)
{
    const char *path = json_string_value(json_object_get(config, "journal"));
    size_t bytes = (size_t)json_integer_value(json_object_get(config, "journal_bytes"));
    bool opened = !path || tdm_journal_open(journal_of(chain), path, bytes);
    for (unsigned i = 0; i < chain->shard_count; i++) {
        struct tdm_chain *shard = tdm_shard_chain(chain, i);
        shard->run = (uint64_t)json_integer_value(json_object_get(config, "run"));
        if (path && shard != chain)
            opened &= tdm_journal_share(journal_of(shard), journal_of(chain));
    }
    if (!opened)
        fprintf(stderr, "warning: no binding, mark or block will outlast a crash: %s: %s\n", path,
                strerror(errno));
}

/* NULL until the earlier front end's has been read, and in any shard but the first. */
static struct tdm_record_preface *own_preface(const struct tdm_chain *chain)
{
    struct tdm_journal *journal = journal_of(chain);
    return !chain->shard_index && tdm_journal_is_writing(journal) ? tdm_journal_preface(journal)
                                                                  : NULL;
}

void tdm_recovery_note_time(struct tdm_chain *chain)
{
    struct tdm_record_preface *preface = own_preface(chain);
    if (preface)
        preface->alive_at = chain->time_ns / TDM_SECOND;
}

void tdm_recovery_note_mark_names(struct tdm_chain *chain)
{
    struct tdm_record_preface *preface = own_preface(chain);
    for (unsigned i = 0; preface && i < TDM_MARKS_MAX; i++)
        memcpy(preface->mark_names[i], chain->mark_names[i], TDM_MARK_NAME_MAX);
}

void tdm_recovery_note_flow(struct tdm_chain *chain, struct tdm_flow *flow)
{
    struct tdm_journal *journal = journal_of(chain);
    if (chain->copying)
        tdm_copying_note_flow(chain->copying, flow);
    if (!tdm_journal_is_wanted(journal))
        return;
    struct tdm_flow_record record;
    tdm_record_describe(&record, chain, flow);
    if (!flow->marks && !flow->alias_link && !record.head.translation_count)
        return;
    uint8_t bytes[sizeof record];
    memset(bytes, 0, LEFT_OUT + TDM_JOURNAL_BODY);
    bool fits = tdm_record_encode(&record, bytes) <= LEFT_OUT + TDM_JOURNAL_BODY;
    if (!fits) { /* it can do without its ID */
        record.head.has_id = false;
        fits = tdm_record_encode(&record, bytes) <= LEFT_OUT + TDM_JOURNAL_BODY;
    }
    struct tdm_journal_entry entry = {.kind = FLOW, .state = flow->state};
    memcpy(entry.body, bytes + LEFT_OUT, sizeof entry.body);
    uint32_t place = flow->journal_place;
    tdm_journal_write(journal, &place, fits ? &entry : NULL);
    flow->journal_place = place & ((1u << TDM_JOURNAL_PLACE_BITS) - 1);
}

void tdm_recovery_note_binding(struct tdm_chain *chain, uint32_t *place,
                               const struct tdm_saved_binding *binding)
{
    if (chain->copying)
        tdm_copying_note_binding(chain->copying, binding);
    struct tdm_journal_entry entry = {.kind = BINDING};
    memcpy(entry.body, binding, sizeof *binding);
    tdm_journal_write(journal_of(chain), place, &entry);
}

void tdm_recovery_note_block(void *context, const struct tdm_prefix *address, uint32_t seconds,
                             uint32_t *place)
{
    struct tdm_chain *chain = context;
    if (seconds) {
        struct saved_block block = {chain->run, chain->time_ns / TDM_SECOND, seconds, *address};
        struct tdm_journal_entry entry = {.kind = BLOCK};
        memcpy(entry.body, &block, sizeof block);
        tdm_journal_write(journal_of(chain), place, &entry);
    } else if (*place) {
        tdm_journal_erase(journal_of(chain), *place);
    }
}

static void take_block(void *context, const struct tdm_journal_entry *entry)
{
    struct tdm_chain *chain = context;
    struct saved_block block;
    memcpy(&block, entry->body, sizeof block);
    if (entry->kind != BLOCK || block.run != chain->run ||
        (block.address.family != 4 && block.address.family != 6))
        return;
    uint64_t now = chain->time_ns / TDM_SECOND;
    uint64_t passed = now > block.since ? now - block.since : 0; /* the clock may have been set */
    if (passed < block.seconds)
        tdm_chain_block(chain, &block.address, (uint32_t)(block.seconds - passed), true);
}

void tdm_recovery_take_blocks(struct tdm_chain *chain)
{
    tdm_journal_replay(journal_of(chain), take_block, chain);
}

/* Puts right what may have changed since the record was written. */
static void bring_up_to_date(struct tdm_flow_record *record, enum tdm_flow_state state)
{
    struct tdm_record_head *head = &record->head;
    head->state = state & 7;
    head->idle = 0;
    head->verdict = TDM_SAVED_UNACCEPTED; /* the ips steps go by the checkpoint, as for any flow */
    /* An end that the record has not heard stays so. Its next packet shows whether it is a VM. */
    if (record->key.proto != IPPROTO_TCP)
        return;
    head->heard = head->reset = 0; /* so each end's next segment gives its sequence numbers */
    head->fin = state == TDM_FLOW_CLOSED ? 3 : 0;
    if (state != TDM_FLOW_OPENING && head->handshake != TDM_HANDSHAKE_UNSEEN)
        head->handshake = TDM_HANDSHAKE_DONE;
}

static void take_entry(void *context, const struct tdm_journal_entry *entry)
{
    const struct tdm_restorer *restorer = context;
    if (entry->kind == BLOCK) {
        take_block(restorer->sources[0].chain, entry);
        return;
    }
    if (entry->kind == BINDING) {
        struct tdm_saved_binding binding;
        memcpy(&binding, entry->body, sizeof binding);
        tdm_restorer_add_binding(restorer, &binding);
        return;
    }
    uint8_t bytes[LEFT_OUT + TDM_JOURNAL_BODY] = {0};
    memcpy(bytes + LEFT_OUT, entry->body, sizeof entry->body);
    struct tdm_flow_record record;
    if (entry->kind != FLOW || entry->state >= TDM_FLOW_STATES ||
        !tdm_record_decode(&record, bytes, sizeof bytes))
        return;
    bring_up_to_date(&record, entry->state);
    tdm_restorer_add_flow(restorer, &record);
}

void tdm_recovery_start(struct tdm_chain *chain)
{
    const struct tdm_record_preface *written = tdm_journal_preface(journal_of(chain));
    if (!written)
        return;
    struct tdm_record_preface preface = *written;
    struct tdm_restorer restorer;
    tdm_restorer_init(&restorer, chain, &preface);
    tdm_journal_replay(journal_of(chain), take_entry, &restorer);
    tdm_recovery_note_mark_names(chain);
    tdm_recovery_note_time(chain);
}
