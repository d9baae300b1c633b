/* The front end as the Click elements see it. The library's own headers are C11 that C++ cannot
 * read, and nothing of its layout is fixed here, so the two are compiled apart.
 *
 * A chain that outlives an upgrade restarts its old package against the new bridge, so every
 * function that has been released keeps its name and its meaning.
 *
 * One thread uses all of this. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif

enum { TDM_BRIDGE_BURST = 32, TDM_BRIDGE_STEPS = 8, TDM_BRIDGE_NO_STEP = -1 };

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

/* DPDK has been started. Returns NULL, or what went wrong. */
const char *tdm_bridge_start(const char *config_path, tdm_bridge_route_fn *route, void *context);

/* As in front.h. */
bool tdm_bridge_turn(void);
bool tdm_bridge_stopped(void);
void tdm_bridge_idle(bool worked);

/* The kind of the step in this slot, or NULL if there is none. */
const char *tdm_bridge_kind(int step);

/* As in chain/chain.h. */
unsigned tdm_bridge_admit(struct tdm_buffer **buffers, unsigned count);
unsigned tdm_bridge_cross(int step, struct tdm_buffer **buffers, unsigned count);
void tdm_bridge_leave(struct tdm_buffer **buffers, unsigned count);

struct tdm_bridge_frame tdm_bridge_frame_of(struct tdm_buffer *buffer);

/* As in steps/click/click.h. */
struct tdm_click_handle *tdm_bridge_handle(int step, const struct tdm_buffer *buffer,
                                           uint64_t *cookie);
void tdm_bridge_release(struct tdm_click_handle *handle);
bool tdm_bridge_reinject(int step, int side, const uint8_t *frame, uint32_t len, uint64_t cookie,
                         struct tdm_click_handle *holder);

/* A field of a step's report, or with TDM_BRIDGE_NO_STEP of the chain's, as JSON for the caller to
 * free. NULL if there is no such field. Without a `field`, all of it. */
char *tdm_bridge_read(int step, const char *field);

/* Gives `found` the name of each field that tdm_bridge_read() knows. */
void tdm_bridge_list_fields(int step, void (*found)(void *context, const char *field),
                            void *context);

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop
