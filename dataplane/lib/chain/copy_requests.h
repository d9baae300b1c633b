/* The member daemon's requests to a front end. Batches are in base64, one for each shard that has
 * something. Every reply but the last has `run`, which changes when the front end is started again.
 *
 *   copies_take {peers}    what has changed: {serial, overflows, more, batches}
 *   copies_page {cursors}  a page of a full copy, from no cursors on: {batches, next}
 *   copies_give {batch}    takes in a peer's: {refused}
 *   copies_wait            closes the connection once there is something to take */
#pragma once

#include "base/control.h"
#include "chain/chain.h"

/* For the first shard. As a tdm_control_fn, it returns NULL for any other command. */
json_t *tdm_copy_requests_answer(struct tdm_chain *first, struct tdm_control *control,
                                 const char *command, const json_t *request);
