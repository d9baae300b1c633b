/* Records what each step does to some chosen packets. docs/reference/trace.md is for its users.
 *
 * `chain->trace` is NULL unless a trace is on. The chain tests that once for each burst, and only
 * then calls the functions here. A chain has one trace at a time, for all of its shards. */
#pragma once

#include "chain/step.h"

enum {
    TDM_TRACE_PACKETS_MAX = 250, /* a buffer has one byte for its number */
    TDM_TRACE_LEASE_SECONDS = 10 /* a trace that nobody reads for so long is discarded */
};

/* For steps. Adds facts to what the trace says of this step and this packet. The arguments are
 * those of json_pack() for an object, whose values are numbers, truth values, words, or lists of
 * numbers. A list is added to an earlier one. It tests each packet, so keep it off the path that
 * most packets take. */
#define tdm_trace_note(step, buffer, ...)                                                          \
    do {                                                                                           \
        if (unlikely((buffer)->traced))                                                            \
            tdm_trace_add_notes(step, buffer, json_pack(__VA_ARGS__));                             \
    } while (0)

/* Takes the reference to `notes`. */
void tdm_trace_add_notes(const struct tdm_step *step, const struct tdm_buffer *buffer,
                         json_t *notes);

/* For a step that has more to note once the packet has gone on: `true` before, and `false` when it
 * has done so. The packet's report waits for that, for a second at most. */
void tdm_trace_await(const struct tdm_step *step, const struct tdm_buffer *buffer, bool awaits);

/* For the control socket, with the first shard. Each returns a new reference. `now_ns` is
 * monotonic.
 *
 * A request to start has an "id", a "count", its "seconds", and may have the entries of a "match".
 * One to read has that "id" and a "cursor", and with "stop" no more packets are chosen. The trace
 * is gone once it has given a reply in which "more" is false. */
json_t *tdm_trace_start(struct tdm_chain *chain, const json_t *request, uint64_t now_ns);
json_t *tdm_trace_read(struct tdm_chain *chain, const json_t *request, uint64_t now_ns);

/* For the chain, while `chain->trace` is set. */

/* Chooses among packets that have been given their flows, or are to be dropped without. */
void tdm_trace_arrived(struct tdm_chain *chain, struct tdm_buffer *const *buffers, unsigned count);

/* Before they cross the step, while each still has the rule of the last one. */
void tdm_trace_reached(const struct tdm_step *step, struct tdm_buffer *const *buffers,
                       unsigned count);

/* `seen` says which of those the step is shown. */
void tdm_trace_sorted(const struct tdm_step *step, struct tdm_buffer *const *buffers,
                      const bool *seen, unsigned count);
void tdm_trace_leaving(struct tdm_chain *chain, struct tdm_buffer *const *buffers, unsigned count);
void tdm_trace_dropped(struct tdm_chain *chain, const struct tdm_buffer *buffer,
                       enum tdm_drop reason);

/* The packet's report goes with it to another shard. */
void tdm_trace_hand_over(const struct tdm_chain *chain, const struct tdm_buffer *buffer,
                         unsigned shard);

/* Whether the flow must cross the front end, for the trace to see it. `path` is its present one. */
bool tdm_trace_wants(struct tdm_chain *chain, const struct tdm_flow *flow, enum tdm_path path);

/* Ends the trace and discards what is unread, whose steps and rules no longer have those numbers.
 */
void tdm_trace_edited(struct tdm_chain *chain);

void tdm_trace_poll(struct tdm_chain *chain, uint64_t now_ns);

/* For chain/rehearsal.c: a trace of the next packet, whatever it is, and its report. */
bool tdm_trace_create_for_one(struct tdm_chain *chain);
bool tdm_trace_first_has_ended(const struct tdm_chain *chain);
json_t *tdm_trace_first_report(const struct tdm_chain *chain);

/* This shard lets go of its trace, if it has one. The last one frees it. */
void tdm_trace_destroy(struct tdm_chain *chain);
