/* A chain of steps over one parse and one flow table: the whole front end but for its ports.
 *
 * Every packet given to a chain is later forwarded, or freed and counted under a reason. One thread
 * uses a chain. After its creation, only reports, edits, the first block and monitors take memory
 * from the heap. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "chain/buffer.h"
#include "chain/drop.h"
#include "match/prefix.h"

/* In place of a step's slot: the packets have just arrived. */
enum { TDM_ARRIVED = -1 };

/* Takes 1 to TDM_BURST packets of one side, that have just arrived or crossed the step `after`. */
typedef void tdm_route_fn(void *context, int after, struct tdm_buffer **buffers, unsigned count);

struct tdm_chain;
struct tdm_sleeper;

struct tdm_chain_host {
    struct rte_mempool *pool; /* with a struct tdm_buffer as each mbuf's private area */
    uint16_t worker_port;     /* a started queue that reaches every worker: see link/port.h */
    /* For replays: workers may take any time, and the host heeds tdm_chain_congested(). */
    bool lossless;
    bool one_armed;       /* both directions arrive from inside, and nothing leaves */
    bool skips_checksums; /* of the flows that no step reads: see chain/checksums.h */
    bool sends_only;      /* another shard receives from the worker port */
    void *context;
    /* Takes a packet that has crossed every step, or returns false if it has no room. */
    bool (*forward)(void *context, struct tdm_buffer *buffer);
    /* Optional. The packet with this tag was dropped, or will leave late. */
    void (*settled)(void *context, uint32_t tag);
    /* Optional. True while a step that can hold its packets back should do so. */
    bool (*backpressure)(void *context);
    /* Optional. With it, the host moves packets from step to step itself, until an edit changes the
     * list of steps. It knows each step by its "slot", which is its index unless one is given. */
    tdm_route_fn *route;
    void *route_context;

    /* For one of several shards: see chain/shard_host.h. */
    struct tdm_sleeper *sleeper; /* optional: woken when something is handed to this shard */
    /* Starts the buffers of up to TDM_BURST frames that were steered here, and inputs them. */
    void (*take)(struct tdm_chain *chain, struct rte_mbuf **mbufs, unsigned count,
                 enum tdm_side side);
};

/* How many mbufs the steps in `config` may keep at once. */
unsigned tdm_chain_mbufs_needed(const json_t *config);

struct tdm_chain *tdm_chain_create(const json_t *config, const struct tdm_chain_host *host,
                                   struct tdm_error *error);
void tdm_chain_destroy(struct tdm_chain *chain);

/* Changes to the steps in `config`, or fails and changes nothing. Flows stay. A step with the same
 * "slot", "serial" and kind as before takes over what that one knew. Given the first of
 * several shards, it changes all. */
bool tdm_chain_edit(struct tdm_chain *chain, const json_t *config, struct tdm_error *error);

/* The same in three parts, of which only the second stops packets. Another thread may call the
 * first and the last while the chain runs. A chain has one edit at a time, and that keeps a
 * reference to `config`. tdm_edit_destroy() frees the steps that a commit has replaced, or else
 * the new ones. */
struct tdm_edit;
struct tdm_edit *tdm_edit_prepare(struct tdm_chain *chain, const json_t *config,
                                  struct tdm_error *error);
bool tdm_edit_commit(struct tdm_edit *edit, struct tdm_error *error);
void tdm_edit_destroy(struct tdm_edit *edit);

/* After a commit, call this between bursts until it is false: see chain/sweep.h. */
bool tdm_chain_sweep(struct tdm_chain *chain);

/* Drops all packets from and to an address for so many seconds; 0 lifts that. With `at_least`, a
 * longer block stays. False if too many are blocked. */
bool tdm_chain_block(struct tdm_chain *chain, const struct tdm_prefix *address, uint32_t seconds,
                     bool at_least);

/* Takes up to TDM_BURST new packets, in order of arrival. */
void tdm_chain_input(struct tdm_chain *chain, struct tdm_buffer **buffers, unsigned count);

/* For a host that routes. It takes new packets through tdm_chain_admit(), then tdm_chain_cross()
 * for each step in their side's order, then tdm_chain_leave(). Each takes 1 to TDM_BURST packets
 * from one side. The first two leave those that go on at the front of `buffers`, in order, and
 * return their number. */
unsigned tdm_chain_admit(struct tdm_chain *chain, struct tdm_buffer **buffers, unsigned count);
unsigned tdm_chain_cross(struct tdm_chain *chain, unsigned slot, struct tdm_buffer **buffers,
                         unsigned count);
void tdm_chain_leave(struct tdm_chain *chain, struct tdm_buffer **buffers, unsigned count);

/* Moves the traffic's clock, and ends flows that have timed out. `seconds` drives timeouts and is
 * ignored where it goes back; `time_ns` is the same moment since 1970. Call it on a silent link
 * too. */
void tdm_chain_advance(struct tdm_chain *chain, uint32_t seconds, uint64_t time_ns);

/* Talks to the workers. `now_ns` is the machine's monotonic time. True if any answered. */
bool tdm_chain_poll(struct tdm_chain *chain, uint64_t now_ns);

/* Drops what is waiting for packets that will not come, and takes offloaded flows back. */
void tdm_chain_finish(struct tdm_chain *chain);

/* Returns once every drop so far is in the log, if there is one: see chain/event_log.h. */
void tdm_chain_flush_log(struct tdm_chain *chain);

/* Whether more input might overflow a step, and whether any step is still keeping something. */
bool tdm_chain_congested(const struct tdm_chain *chain);
bool tdm_chain_busy(const struct tdm_chain *chain);

/* Whether a step is keeping packets that are expected to go on within a few polls. */
bool tdm_chain_lagging(const struct tdm_chain *chain);

/* After a poll: what it expects besides new packets, as a set of enum tdm_awaited. */
unsigned tdm_chain_awaited(const struct tdm_chain *chain);

/* New references: the counters, and one page of flows or blocks with the cursor of the next. A
 * request for flows has a `cursor`, and may have a filter: see chain/flow_filter.h. The counters
 * are one shard's: see chain/merging.h. The pages are of the whole chain, given its first. */
json_t *tdm_chain_report(const struct tdm_chain *chain);
json_t *tdm_chain_report_flows(struct tdm_chain *first, const json_t *request);
json_t *tdm_chain_report_blocks(const struct tdm_chain *chain, uint32_t cursor);

/* tdm_chain_report() in two parts. A snapshot is quick to make, since its lists of counts are still
 * packed. Any thread can then make a report of it, in place, in a time that its size tells. */
json_t *tdm_chain_snapshot(const struct tdm_chain *chain);
size_t tdm_snapshot_size(const json_t *snapshot);
json_t *tdm_snapshot_unpack(json_t *snapshot);
