/* The front end as the Click elements see it. The library's own headers are C11 that C++ cannot
 * read, and nothing of its layout is fixed here, so the two are compiled apart.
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

struct tdm_job;
struct tdm_loan;

struct tdm_bridge_frame {
    uint8_t *data;
    uint32_t len, headroom, tailroom;
    uint64_t time_ns;
};

/* Takes jobs from `side` that have crossed the step `after`, or with TDM_BRIDGE_NO_STEP are new. */
typedef void tdm_bridge_route_fn(void *context, int after, int side, struct tdm_job **jobs,
                                 unsigned count);

/* DPDK has been started. Returns NULL, or what went wrong. */
const char *tdm_bridge_start(const char *config_path, tdm_bridge_route_fn *route, void *context);

/* As in front.h and tandem/clock.h. */
bool tdm_bridge_turn(void);
bool tdm_bridge_stopped(void);
void tdm_bridge_idle(bool worked);

/* The kind of the step in this slot, or NULL if there is none. */
const char *tdm_bridge_kind(int step);

/* As in tandem/chain.h. */
unsigned tdm_bridge_admit(struct tdm_job **jobs, unsigned count);
unsigned tdm_bridge_cross(int step, struct tdm_job **jobs, unsigned count);
void tdm_bridge_leave(struct tdm_job **jobs, unsigned count);

struct tdm_bridge_frame tdm_bridge_frame_of(struct tdm_job *job);

/* As in tandem/loan.h. */
struct tdm_loan *tdm_bridge_loan(int step, const struct tdm_job *job, uint64_t *ticket);
void tdm_bridge_release(struct tdm_loan *loan);
bool tdm_bridge_hand_back(int step, int side, const uint8_t *frame, uint32_t len, uint64_t ticket,
                          struct tdm_loan *buffer);

/* A field of a step's report, or with TDM_BRIDGE_NO_STEP of the chain's, as JSON for the caller to
 * free. NULL if there is no such field. Without a `field`, all of it. */
char *tdm_bridge_read(int step, const char *field);

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop
