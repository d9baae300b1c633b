/* Addresses that are blocked for a time. Times are as in the flow table.
 *
 * One thread changes and walks a list. Any other may look addresses up and read its counts. */
#pragma once

#include "match/prefix.h"
#include "packet/packet.h"

enum { TDM_BLOCKS_MAX = 65536 };

struct tdm_blocklist;

/* Told of each block that begins or changes, and with 0 seconds of one that has ended. `*note` is
 * the watcher's own, and starts as 0. */
typedef void tdm_block_watcher_fn(void *context, const struct tdm_prefix *address, uint32_t seconds,
                                  uint32_t *note);

/* NULL if DPDK's heap is too small. */
struct tdm_blocklist *tdm_blocklist_create(tdm_block_watcher_fn *watcher, void *context);
void tdm_blocklist_destroy(struct tdm_blocklist *list);

/* For at least so many seconds from now, and less than one more; 0 lifts the block. With
 * `at_least`, a longer block stays. The prefix's length is ignored. False if the list is full. */
bool tdm_blocklist_set(struct tdm_blocklist *list, const struct tdm_prefix *address, uint32_t now,
                       uint32_t seconds, bool at_least);

/* `family` is 4 or 6. */
bool tdm_blocklist_holds(const struct tdm_blocklist *list, uint8_t family, const uint8_t *address,
                         uint32_t now);

/* Whether the packet is from or to a blocked address. */
bool tdm_blocklist_stops(const struct tdm_blocklist *list, const struct tdm_packet *packet,
                         uint32_t now);

/* Frees the places of some blocks that have ended. Cheap enough for every turn of the loop. */
void tdm_blocklist_sweep(struct tdm_blocklist *list, uint32_t now);

/* Includes those that have ended since the last second began. */
uint32_t tdm_blocklist_count(const struct tdm_blocklist *list);

/* Changes once an address is blocked that may not have been. */
uint32_t tdm_blocklist_additions(const struct tdm_blocklist *list);

/* For walks, from a cursor of 0: the seconds left of the next block, or 0 at the end. */
uint32_t tdm_blocklist_next(const struct tdm_blocklist *list, uint32_t *cursor, uint32_t now,
                            struct tdm_prefix *address);
