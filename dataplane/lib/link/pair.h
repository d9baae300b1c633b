/* An engine alone between two DPDK ports, or listening on one: no front end and no header.
 *
 * One thread uses a pair. It takes no frame that it might have no room to send, so under overload
 * frames are lost only at the ports, which count them. */
#pragma once

#include "link/worker.h"

struct tdm_pair;

/* Starts DPDK with a JSON array of arguments, and the named ports. Frames are forwarded only if
 * `in_path`, which needs both. Of `engine`, only `inspect` is used. */
struct tdm_pair *tdm_pair_start(const json_t *arguments, const char *first, const char *second,
                                bool in_path, struct tdm_engine engine, struct tdm_error *error);
void tdm_pair_destroy(struct tdm_pair *pair);

/* Serves one burst from each port. False if there was none. */
bool tdm_pair_poll(struct tdm_pair *pair);

/* From within `inspect`, as tdm_worker_inject(). False if the frame could not be queued. */
bool tdm_pair_inject(struct tdm_pair *pair, const uint8_t *frame, uint32_t len, bool back);

/* Frames that the ports lost, on the way in or out. */
uint64_t tdm_pair_lost(const struct tdm_pair *pair);
