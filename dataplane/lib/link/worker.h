/* An IDS worker's end of the chain: all that an engine's adapter needs besides its engine.
 *
 * One thread uses a worker. It serves every shard of the front end, each in the order of its
 * requests. So a flow's requests are in order, but times and flow IDs do not only rise. Every
 * request that the engine is given is answered before tdm_worker_poll() returns. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "link/engine_stats.h"
#include "link/header.h"
#include "packet/reject.h"

struct rte_mempool;

struct tdm_engine {
    void *context;
    bool logs_flow_ids; /* so it wants them even without metadata: see tdm_header_logged_id() */
    /* Optional. This request is a few places away: the moment to prefetch its flow. */
    void (*expect)(void *context, const struct tdm_header *header);
    /* Judges a frame. For TDM_REPLACE it changes the frame in place. */
    struct tdm_verdict (*inspect)(void *context, const struct tdm_header *header, uint8_t *frame,
                                  uint32_t len);
    /* True if the engine released something. */
    bool (*flow_ended)(void *context, const struct tdm_flow_end *end, uint64_t time_ns);
    /* Optional. Takes the lines that a monitor has logged. */
    void (*text)(void *context, const struct tdm_header *header, const uint8_t *lines,
                 uint32_t len);
    /* Optional. Takes packets for the rolling capture. False if they are lost. */
    bool (*captured)(void *context, const uint8_t *body, uint32_t len);
    /* For an engine that lets flows go. It is never 0, and changes with the rules, but not during
     * tdm_worker_poll(). The front end then shows it those flows again. */
    uint32_t (*rules_edition)(void *context);
    /* Optional. Adds the engine's own counters. */
    void (*report)(void *context, json_t *out);
    /* Optional. Fills in zeroed statistics, once a second and for each report. */
    void (*stats)(void *context, struct tdm_engine_stats *stats);
};

struct tdm_worker;

/* Starts DPDK, the port or rings, and the control socket that the JSON file at `path` describes. */
struct tdm_worker *tdm_worker_start(const char *path, struct tdm_engine engine,
                                    struct tdm_error *error);

/* Uses a port that is already started. */
struct tdm_worker *tdm_worker_create(uint16_t port, struct rte_mempool *pool,
                                     struct tdm_engine engine);
/* Uses the rings that the shards of a front end have made for this path. */
struct tdm_worker *tdm_worker_attach(uint32_t path, struct tdm_engine engine,
                                     struct tdm_error *error);
void tdm_worker_destroy(struct tdm_worker *worker);

/* In place of CLOCK_MONOTONIC, for a front end whose time is simulated. */
void tdm_worker_use_clock(struct tdm_worker *worker, uint64_t (*now_ns)(void));

/* Serves requests until none is waiting or a batch is due (link/batch.h). False if there was no
 * traffic. */
bool tdm_worker_poll(struct tdm_worker *worker);

/* Call after each poll, with its result. Without traffic, it may sleep for up to 10 ms. */
void tdm_worker_rest(struct tdm_worker *worker, bool worked);

/* From within `inspect`: sends a frame of the engine's own, the way that the inspected frame was
 * going or back to where it came from. */
void tdm_worker_inject(struct tdm_worker *worker, const uint8_t *frame, uint32_t len, bool back);

/* From within `inspect`: tells one end that the inspected frame was refused. */
void tdm_worker_reject(struct tdm_worker *worker, enum tdm_reject_target target);

/* Whether a rule with this generator ID is an ordinary one, or a copy that an exception has made of
 * one. Only those are known by their rule ID alone. */
static inline bool tdm_is_ordinary_rule(uint32_t generator)
{
    return generator % 1000 == 1 && generator < 9000;
}

/* From within `inspect`: the frame has matched the rule with this ID. Only the first 64 count, and
 * only in a request with TDM_H_WANT_MATCHES. */
void tdm_worker_matched(struct tdm_worker *worker, uint32_t rule);

/* From within `inspect`: if the verdict drops the frame, that is for the rule with this ID. */
void tdm_worker_dropped_by(struct tdm_worker *worker, uint32_t rule);

json_t *tdm_worker_report(struct tdm_worker *worker);
