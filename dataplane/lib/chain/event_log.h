/* A front end's own EVE records: drops, flows that a firewall's `log` rule allows, and
 * translations. docs/reference/drops.md describes them.
 *
 * The packet thread gathers entries for a second, and a background job then writes them. While a
 * disk holds that job up, the gathering goes on within the same limits. So memory is bounded, no
 * packet waits, and every drop is in some record's count. A replay has no limits: it writes a
 * record for each drop, with the frame, and may wait.
 *
 * Each shard has a log. They share the file and the rates. */
#pragma once

#include "chain/step.h"

enum {
    TDM_DROP_LOG_RATE_MAX = 5000, /* records a second for each reason */
    TDM_FLOW_LOG_RATE = 10000,    /* `firewall` records a second, and as many `nat` records */
};

/* `config` has the path "events". It may have "spare_cpus" for the job, and "events_unread_max" as
 * in chain/log_file.h. NULL on failure. */
struct tdm_event_log *tdm_event_log_create(struct tdm_chain *chain, const json_t *config,
                                           struct tdm_error *error);

/* Writes what is left. Takes NULL. */
void tdm_event_log_destroy(struct tdm_event_log *log);

/* Takes the "drop_log_rate" of a chain's configuration. Without one, no drop is logged. */
void tdm_event_log_configure(struct tdm_event_log *log, const json_t *config);

/* For a packet that has its step and rule: see chain/attribution.h. Of the buffer, only its own
 * members are read, so it need not be in an mbuf. */
void tdm_event_log_drop(struct tdm_event_log *log, const struct tdm_buffer *buffer,
                        enum tdm_drop reason);

/* Likewise, for the packet by which a firewall has admitted its flow. */
void tdm_event_log_allow(struct tdm_event_log *log, const struct tdm_buffer *buffer);

/* For a packet whose step has just given its flow a second key, if that step has "log". */
void tdm_event_log_translation(struct tdm_event_log *log, const struct tdm_buffer *buffer);

/* Starts a job for what has been gathered, when that is due. `now_ns` is monotonic. */
void tdm_event_log_poll(struct tdm_event_log *log, uint64_t now_ns);

/* Returns once all that has been gathered is in the file. Takes NULL. */
void tdm_event_log_flush(struct tdm_event_log *log);

json_t *tdm_event_log_report(const struct tdm_event_log *log);
