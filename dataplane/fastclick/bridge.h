/* The front end as the Click elements see it. The library's own headers are C11 that C++ cannot
 * read, and nothing of its layout is fixed here, so the two are compiled apart.
 *
 * A chain that outlives an upgrade restarts its old package against the new bridge, so every
 * function that has been released keeps its name and its meaning.
 *
 * A function that names a shard is for that shard's thread. The others are for the first shard's,
 * which starts the front end. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif

enum {
    TDM_BRIDGE_BURST = 32,
    TDM_BRIDGE_STEPS = 8,
    TDM_BRIDGE_SHARDS = 32,
    TDM_BRIDGE_NO_STEP = -1
};

struct tdm_buffer;
struct tdm_click_handle;

struct tdm_bridge_frame {
    uint8_t *data;
    uint32_t len, headroom, tailroom;
    uint64_t time_ns;
};

/* Takes packets from `side` that have crossed the step `after`, or new ones: TDM_BRIDGE_NO_STEP. */
typedef void tdm_bridge_route_fn(void *context, int after, int side, struct tdm_buffer **buffers,
                                 unsigned count);

/* DPDK has been started. The caller has so many shards, each with a context for `route`, and so
 * many threads. Returns NULL, or what went wrong. */
const char *tdm_bridge_start_shards(const char *config_path, tdm_bridge_route_fn *route,
                                    void *const *contexts, unsigned shards, unsigned threads);

/* As in front.h. With one thread, the turns of shard 0 are those of all. */
void tdm_bridge_shard_enter(unsigned shard);
bool tdm_bridge_shard_turn(unsigned shard);
void tdm_bridge_shard_idle(unsigned shard, bool worked);
bool tdm_bridge_stopped(void); /* for any thread */

/* The kind of the step in this slot, or NULL if there is none. */
const char *tdm_bridge_kind(int step);

/* As in chain/chain.h. */
unsigned tdm_bridge_shard_admit(unsigned shard, struct tdm_buffer **buffers, unsigned count);
unsigned tdm_bridge_shard_cross(unsigned shard, int step, struct tdm_buffer **buffers,
                                unsigned count);
void tdm_bridge_shard_leave(unsigned shard, struct tdm_buffer **buffers, unsigned count);

/* For the thread that has the buffer. */
struct tdm_bridge_frame tdm_bridge_frame_of(struct tdm_buffer *buffer);

/* As in steps/click/click.h. A handle is released by the thread of its shard. */
struct tdm_click_handle *tdm_bridge_shard_handle(unsigned shard, int step,
                                                 const struct tdm_buffer *buffer, uint64_t *cookie);
void tdm_bridge_release(struct tdm_click_handle *handle);
bool tdm_bridge_shard_reinject(unsigned shard, int step, int side, const uint8_t *frame,
                               uint32_t len, uint64_t cookie, struct tdm_click_handle *holder);

/* A field of a step's report, or with TDM_BRIDGE_NO_STEP of the chain's, as JSON for the caller to
 * free. NULL if there is no such field. Without a `field`, all of it. Between its turns, shard 0
 * reports for all shards. */
char *tdm_bridge_shard_read(unsigned shard, int step, const char *field);

/* Gives `found` the name of each field that tdm_bridge_shard_read() knows. */
void tdm_bridge_list_fields(int step, void (*found)(void *context, const char *field),
                            void *context);

/* Has another shard's thread call `run`, and waits for that. False from within a turn. */
bool tdm_bridge_call(unsigned other, void (*run)(void *argument), void *argument);

/* The same for a front end with one shard, as packages of earlier releases call them. */
const char *tdm_bridge_start(const char *config_path, tdm_bridge_route_fn *route, void *context);
bool tdm_bridge_turn(void);
void tdm_bridge_idle(bool worked);
unsigned tdm_bridge_admit(struct tdm_buffer **buffers, unsigned count);
unsigned tdm_bridge_cross(int step, struct tdm_buffer **buffers, unsigned count);
void tdm_bridge_leave(struct tdm_buffer **buffers, unsigned count);
struct tdm_click_handle *tdm_bridge_handle(int step, const struct tdm_buffer *buffer,
                                           uint64_t *cookie);
bool tdm_bridge_reinject(int step, int side, const uint8_t *frame, uint32_t len, uint64_t cookie,
                         struct tdm_click_handle *holder);
char *tdm_bridge_read(int step, const char *field);

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop
