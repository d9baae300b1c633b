/* One flow as a front end writes it down for the next: in the saved flows, and in the journal. */
#pragma once

#include "chain/saved_flows.h"

enum tdm_record_alias { TDM_NO_ALIAS, TDM_ALIAS, TDM_SWAPPED_ALIAS };

/* appliance/runtime/saved_flows.py knows how large a flow can be. */
struct tdm_record_head {
    uint32_t next_seq[2], acknowledged[2], syn_seq;
    uint16_t idle, marks;
    uint8_t state : 3, verdict : 2, alias : 2, initiator : 1;
    uint8_t heard : 2, fin : 2, reset : 2, initiator_side : 1, local : 1;
    uint8_t handshake : 2, opener : 1, unsure : 2, has_id : 1;
    uint8_t translation_count;
};

struct tdm_flow_record {
    struct tdm_record_head head;
    struct tdm_flow_key key, alias;
    struct tdm_translation translations[TDM_STEPS_MAX];
    uint64_t id; /* or 0 */
};

void tdm_record_describe(struct tdm_flow_record *record, struct tdm_chain *chain,
                         struct tdm_flow *flow);

/* Writes the head, the key, the second key if there is one, the translations and the ID, in no more
 * bytes than the structure has. Returns how many. */
size_t tdm_record_encode(const struct tdm_flow_record *record, uint8_t *bytes);

/* Returns how many bytes it has read, or 0 if they make no sense. */
size_t tdm_record_decode(struct tdm_flow_record *record, const uint8_t *bytes, size_t len);

/* What is known of the front end that wrote some records. */
struct tdm_record_source {
    struct tdm_chain *chain;       /* that reads them */
    uint64_t first_id;             /* of the flows that start there */
    uint64_t downtime;             /* in seconds */
    uint16_t marks[TDM_MARKS_MAX]; /* the bit that each has now, or 0 */
};

/* What both kinds of file say of it. */
struct tdm_record_preface {
    uint64_t alive_at; /* seconds since 1970 */
    char mark_names[TDM_MARKS_MAX][TDM_MARK_NAME_MAX];
};

struct tdm_record_source tdm_record_source(struct tdm_chain *chain,
                                           const struct tdm_record_preface *preface);

/* The shard in which a flow or a binding is to be restored. Any shard may ask, and it does not
 * matter how many the writer had. */
unsigned tdm_record_shard(const struct tdm_chain *chain, const struct tdm_flow_record *record);
unsigned tdm_record_binding_shard(const struct tdm_chain *chain,
                                  const struct tdm_saved_binding *binding);

/* Makes the flow again, unless it has timed out. Records must come from the longest idle on. */
void tdm_record_restore(const struct tdm_record_source *source,
                        const struct tdm_flow_record *record);

/* Makes a copy of another host's flow, with its ID and translations. NULL if its keys are taken, or
 * no step goes on with a translation. */
struct tdm_flow *tdm_record_copy(const struct tdm_record_source *source,
                                 const struct tdm_flow_record *record, uint32_t last_seen);

/* The writer's marks, as the reader has them. */
uint16_t tdm_record_marks(const struct tdm_record_source *source, uint16_t marks);

/* Offers a binding to each step. */
void tdm_record_restore_binding(struct tdm_chain *chain, const struct tdm_saved_binding *binding);

static inline const struct tdm_saving *tdm_saving_of(const struct tdm_step *step)
{
    static const struct tdm_saving none;
    return step->kind->saving ? step->kind->saving : &none;
}

/* Restores records in whichever shards they belong to, before those have their threads. */
struct tdm_restorer {
    struct tdm_record_source sources[TDM_SHARDS_MAX];
};

void tdm_restorer_init(struct tdm_restorer *restorer, struct tdm_chain *first,
                       const struct tdm_record_preface *preface);
void tdm_restorer_add_flow(const struct tdm_restorer *restorer,
                           const struct tdm_flow_record *record);
void tdm_restorer_add_binding(const struct tdm_restorer *restorer,
                              const struct tdm_saved_binding *binding);
