#include "tandem/step.h"

#include <rte_ethdev.h>

#include "tandem/checksum.h"
#include "tandem/clock.h"
#include "tandem/port.h"

/* Ending flows shares the loop with packets, so each call does a bounded amount. */
enum { EXPIRY_BATCH = 256 };

static const struct tdm_step_kind *const kinds[] = {&tdm_step_click, &tdm_step_firewall,
                                                    &tdm_step_inspect};

static const struct tdm_step_kind *kind_of(const json_t *config)
{
    const char *name = json_string_value(json_object_get(config, "kind"));
    for (size_t i = 0; name && i < RTE_DIM(kinds); i++) {
        if (strcmp(kinds[i]->name, name) == 0)
            return kinds[i];
    }
    return NULL;
}

unsigned tdm_chain_mbufs_needed(const json_t *config)
{
    const json_t *steps = json_object_get(config, "steps");
    unsigned count = 0;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const struct tdm_step_kind *kind = kind_of(json_array_get(steps, i));
        count += kind ? kind->mbufs_needed(json_array_get(steps, i)) : 0;
    }
    return count;
}

static void flow_ended(void *context, struct tdm_flow *flow, const struct tdm_flow_key *key)
{
    struct tdm_chain *chain = context;
    for (unsigned i = 0; i < chain->step_count; i++) {
        struct tdm_step *step = chain->steps[i];
        if (step->kind->flow_ended)
            step->kind->flow_ended(step, flow, key);
    }
}

static bool add_step(struct tdm_chain *chain, const json_t *config, struct tdm_error *error)
{
    const struct tdm_step_kind *kind = kind_of(config);
    if (!kind)
        return tdm_fail(error, "step %u is of an unknown kind", chain->step_count + 1);
    if (chain->step_count == TDM_STEPS_MAX)
        return tdm_fail(error, "more than %d steps", TDM_STEPS_MAX);
    struct tdm_step *step = calloc(1, kind->size);
    if (!step)
        return tdm_fail(error, "out of memory");
    *step = (struct tdm_step){.kind = kind, .chain = chain, .index = chain->step_count};
    chain->steps[chain->step_count++] = step;
    return kind->init(step, config, error);
}

static bool init(struct tdm_chain *chain, const json_t *config, struct tdm_error *error)
{
    /* Fewer than one flow starts each nanosecond, so no earlier run has reached this ID. */
    struct tdm_flow_table_config flows = {
        .capacity = (uint32_t)json_integer_value(json_object_get(config, "max_flows")),
        .first_id = tdm_clock_ns(CLOCK_REALTIME),
        .ended = flow_ended,
        .context = chain,
    };
    if (!tdm_tracker_init(&chain->tracker, &flows))
        return tdm_fail(error, "cannot make a table of %u flows", flows.capacity);
    const json_t *steps = json_object_get(config, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        if (!add_step(chain, json_array_get(steps, i), error))
            return false;
    }
    return true;
}

struct tdm_chain *tdm_chain_create(const json_t *config, const struct tdm_chain_host *host,
                                   struct tdm_error *error)
{
    struct tdm_chain *chain = calloc(1, sizeof *chain);
    if (!chain) {
        tdm_fail(error, "out of memory");
        return NULL;
    }
    chain->host = *host;
    if (!init(chain, config, error)) {
        tdm_chain_destroy(chain);
        return NULL;
    }
    return chain;
}

void tdm_chain_destroy(struct tdm_chain *chain)
{
    for (unsigned i = 0; i < chain->step_count; i++) {
        chain->steps[i]->kind->cleanup(chain->steps[i]);
        free(chain->steps[i]);
    }
    tdm_tracker_cleanup(&chain->tracker);
    free(chain);
}

void tdm_chain_defer(struct tdm_chain *chain, struct tdm_job *job)
{
    if (chain->host.settled && !(job->flags & (TDM_J_MADE | TDM_J_LATE)))
        chain->host.settled(chain->host.context, job->tag);
    job->flags |= TDM_J_LATE;
}

void tdm_chain_drop(struct tdm_chain *chain, struct tdm_job *job, enum tdm_drop reason)
{
    chain->dropped[reason]++;
    tdm_chain_defer(chain, job);
    rte_pktmbuf_free(tdm_job_mbuf(job));
}

/* How many of the first jobs come from the same side and stand at the same step. */
static unsigned leading_run(struct tdm_job *const *jobs, unsigned count)
{
    unsigned run = 1;
    while (run < count && jobs[run]->side == jobs[0]->side &&
           jobs[run]->steps_done == jobs[0]->steps_done)
        run++;
    return run;
}

unsigned tdm_chain_cross(struct tdm_chain *chain, unsigned index, struct tdm_job **jobs,
                         unsigned count)
{
    struct tdm_step *step = chain->steps[index];
    uint8_t rank = tdm_step_rank(step, jobs[0]->side);
    for (unsigned i = 0; i < count; i++)
        jobs[i]->steps_done = rank;
    return step->kind->process(step, jobs, count);
}

void tdm_chain_leave(struct tdm_chain *chain, struct tdm_job **jobs, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        if (chain->host.forward(chain->host.context, jobs[i]))
            chain->packets_out++;
        else
            tdm_chain_drop(chain, jobs[i], TDM_DROP_OUTPUT_FULL);
    }
}

/* The index of the step that comes after `done` others, from this side. */
static unsigned step_after(const struct tdm_chain *chain, enum tdm_side side, unsigned done)
{
    return side == TDM_INSIDE ? done : chain->step_count - 1 - done;
}

static void run_steps(struct tdm_chain *chain, struct tdm_job **jobs, unsigned count)
{
    enum tdm_side side = jobs[0]->side;
    for (unsigned done = jobs[0]->steps_done; done < chain->step_count && count; done++)
        count = tdm_chain_cross(chain, step_after(chain, side, done), jobs, count);
    tdm_chain_leave(chain, jobs, count);
}

unsigned tdm_chain_admit(struct tdm_chain *chain, struct tdm_job **jobs, unsigned count)
{
    const struct tdm_packet *packets[TDM_BURST];
    struct tdm_track *tracks[TDM_BURST];
    enum tdm_side side = jobs[0]->side;
    unsigned kept = 0;
    chain->packets_in[side] += count;
    for (unsigned i = 0; i < count; i++) {
        struct tdm_job *job = jobs[i];
        uint32_t len = tdm_job_mbuf(job)->pkt_len;
        chain->bytes_in += len;
        if (len < TDM_FRAME_MIN || len > TDM_FRAME_MAX) {
            tdm_chain_drop(chain, job,
                           len < TDM_FRAME_MIN ? TDM_DROP_TOO_SHORT : TDM_DROP_TOO_LONG);
            continue;
        }
        tdm_checksum_verify(&job->packet);
        chain->bad_checksums += !!(job->packet.flags & TDM_P_BAD_SUM);
        packets[kept] = &job->packet;
        tracks[kept] = &job->track;
        jobs[kept++] = job;
    }
    if (kept)
        tdm_tracker_track(&chain->tracker, packets, tracks, kept, side);
    return kept;
}

void tdm_chain_input(struct tdm_chain *chain, struct tdm_job **jobs, unsigned count)
{
    for (unsigned at = 0, run; at < count; at += run) {
        run = leading_run(jobs + at, count - at);
        if (chain->host.route) {
            chain->host.route(chain->host.route_context, TDM_ARRIVED, jobs + at, run);
            continue;
        }
        unsigned admitted = tdm_chain_admit(chain, jobs + at, run);
        if (admitted)
            run_steps(chain, jobs + at, admitted);
    }
}

static void run_resumed(struct tdm_chain *chain)
{
    unsigned count = chain->resumed_count;
    for (unsigned at = 0, run; at < count; at += run) {
        struct tdm_job **jobs = chain->resumed + at;
        run = leading_run(jobs, count - at);
        if (chain->host.route) {
            unsigned last = step_after(chain, jobs[0]->side, jobs[0]->steps_done - 1u);
            chain->host.route(chain->host.route_context, (int)last, jobs, run);
        } else {
            run_steps(chain, jobs, run);
        }
    }
    chain->resumed_count = 0;
}

void tdm_chain_resume(struct tdm_chain *chain, struct tdm_job *job)
{
    chain->resumed[chain->resumed_count++] = job;
    if (chain->resumed_count == TDM_BURST)
        run_resumed(chain);
}

void tdm_chain_inject(struct tdm_step *step, struct rte_mbuf *frame, enum tdm_side side,
                      const struct tdm_job *cause)
{
    struct tdm_chain *chain = step->chain;
    struct tdm_job *job = tdm_job_start(frame, side, cause->time_ns, cause->tag);
    job->flags = TDM_J_MADE;
    job->steps_done = tdm_step_rank(step, side);
    chain->packets_made++;
    tdm_chain_resume(chain, job);
}

void tdm_chain_advance(struct tdm_chain *chain, uint32_t seconds, uint64_t time_ns)
{
    chain->time_ns = time_ns;
    if (seconds > chain->tracker.now)
        chain->tracker.now = seconds;
    tdm_flow_table_expire(chain->tracker.flows, chain->tracker.now, EXPIRY_BATCH);
}

static bool deliver(struct tdm_chain *chain, struct rte_mbuf *mbuf)
{
    struct tdm_header header;
    if (!tdm_message_read(mbuf, &header) || header.index != TDM_INDEX_ANSWER)
        return false;
    uint32_t index = (header.path >> 8) - 1;
    if (index >= chain->step_count)
        return false;
    struct tdm_step *step = chain->steps[index];
    return step->kind->receive && step->kind->receive(step, &header, mbuf);
}

bool tdm_chain_poll(struct tdm_chain *chain, uint64_t now_ns)
{
    struct rte_mbuf *mbufs[TDM_BURST];
    uint16_t count = rte_eth_rx_burst(chain->host.worker_port, 0, mbufs, TDM_BURST);
    for (unsigned i = 0; i < count; i++) {
        if (!deliver(chain, mbufs[i])) {
            chain->bad_messages++;
            rte_pktmbuf_free(mbufs[i]);
        }
        run_resumed(chain); /* or one step's packet could overtake those of the next */
    }
    bool answered = count > 0;
    for (unsigned i = 0; i < chain->step_count; i++) {
        answered |= chain->steps[i]->kind->poll(chain->steps[i], now_ns);
        run_resumed(chain);
    }
    return answered;
}

void tdm_chain_finish(struct tdm_chain *chain)
{
    for (unsigned i = 0; i < chain->step_count; i++) {
        if (chain->steps[i]->kind->finish)
            chain->steps[i]->kind->finish(chain->steps[i]);
    }
    run_resumed(chain);
}

static enum tdm_step_load heaviest_load(const struct tdm_chain *chain)
{
    enum tdm_step_load heaviest = TDM_STEP_EMPTY;
    for (unsigned i = 0; i < chain->step_count; i++)
        heaviest = RTE_MAX(heaviest, chain->steps[i]->kind->load(chain->steps[i]));
    return heaviest;
}

bool tdm_chain_congested(const struct tdm_chain *chain)
{
    return heaviest_load(chain) == TDM_STEP_CONGESTED;
}

bool tdm_chain_busy(const struct tdm_chain *chain)
{
    return heaviest_load(chain) != TDM_STEP_EMPTY;
}

bool tdm_chain_lagging(const struct tdm_chain *chain)
{
    for (unsigned i = 0; i < chain->step_count; i++) {
        if (chain->steps[i]->kind->lagging && chain->steps[i]->kind->lagging(chain->steps[i]))
            return true;
    }
    return false;
}
