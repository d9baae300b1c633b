/* The click step: lends packets to the user's own elements, and accounts for what comes back. */
#include "tandem/checksum.h"
#include "tandem/clock.h"
#include "tandem/control.h"
#include "tandem/loan.h"

enum { LOANS_MAX = 2048, LOANS_MANY = LOANS_MAX / 4, RETURNED_MAX = 4096 };

/* A replay waits this many polls for the elements' own tasks to pass a packet on. */
enum { QUIET_POLLS = 16 };

/* In a replay, each packet that enters lets the elements make some, so that a source of packets
 * cannot keep the capture out for ever. */
enum { MADE_FOR_EACH = 256, ALLOWANCE_MAX = 256 * MADE_FOR_EACH };

/* Elements that have given nothing back for so long are taken to be keeping the rest for good. */
#define PATIENCE_NS TDM_SECOND

struct tdm_loan {
    struct click *click;
    struct tdm_job *job;   /* whose buffer is lent; NULL if the loan is free */
    struct tdm_loan *next; /* among the free, or the released */
    uint64_t ticket;       /* its index, plus LOANS_MAX for each use */
    bool deferred;
    bool owed; /* the job has neither come back nor been dropped */
    /* For packets that are made from the job, so these outlast it. */
    uint32_t tag;
    uint64_t time_ns;
};

struct click {
    struct tdm_step step;
    struct tdm_loan loans[LOANS_MAX];
    struct tdm_loan *free, *released, *newest;
    unsigned owed;

    /* Jobs go on only from poll_loans(), because one that the elements have turned round would
     * otherwise enter the step that is still sending it. */
    struct tdm_job *returned[RETURNED_MAX];
    uint32_t head, tail;
    uint32_t due; /* how many of them reach to the last that was lent, and not made */

    unsigned fresh;       /* owed, and not deferred */
    unsigned quiet_polls; /* since one of those was last lent or accounted for */
    uint64_t now_ns;
    uint64_t progress_ns; /* when a deferred job was last accounted for, or few were owed */
    unsigned allowance;
    bool closed; /* before a replay's first packet, or after the last: nothing can leave */

    uint64_t entered, passed, dropped, made, retracked;
};

static bool init(struct tdm_step *step, __rte_unused const json_t *config, struct tdm_error *error)
{
    struct click *click = (struct click *)step;
    if (!step->chain->host.route)
        return tdm_fail(error, "step %u (click) needs a front end that runs Click elements",
                        step->index + 1);
    for (unsigned i = 0; i < LOANS_MAX; i++) {
        click->loans[i] = (struct tdm_loan){.click = click, .next = click->free, .ticket = i};
        click->free = &click->loans[i];
    }
    click->newest = click->free;
    click->closed = step->chain->host.lossless;
    return true;
}

static void cleanup(struct tdm_step *step)
{
    struct click *click = (struct click *)step;
    for (unsigned i = 0; i < LOANS_MAX; i++) {
        if (click->loans[i].job)
            rte_pktmbuf_free(tdm_job_mbuf(click->loans[i].job));
    }
    while (click->head != click->tail)
        rte_pktmbuf_free(tdm_job_mbuf(click->returned[click->head++ % RETURNED_MAX]));
}

static bool patient(const struct click *click)
{
    return click->now_ns - click->progress_ns < PATIENCE_NS;
}

static unsigned process(struct tdm_step *step, struct tdm_job **jobs, unsigned count)
{
    struct click *click = (struct click *)step;
    unsigned lent = 0;
    for (; lent < count && click->free; lent++) {
        struct tdm_job *job = jobs[lent];
        struct tdm_loan *loan = click->newest = click->free;
        click->free = loan->next;
        loan->job = job;
        loan->ticket += LOANS_MAX;
        loan->owed = true;
        loan->deferred = false;
        loan->tag = job->tag;
        loan->time_ns = job->time_ns;
        job->kept_since = (uint32_t)(loan - click->loans);
        job->generation = tdm_packet_tcp_flags(&job->packet);
    }
    for (unsigned i = lent; i < count; i++)
        tdm_chain_drop(step->chain, jobs[i], TDM_DROP_CLICK_FULL);
    if (click->owed <= LOANS_MANY)
        click->progress_ns = click->now_ns;
    click->owed += lent;
    click->fresh += lent;
    if (lent)
        click->quiet_polls = 0;
    click->entered += lent;
    click->allowance = RTE_MIN(click->allowance + lent * MADE_FOR_EACH, (unsigned)ALLOWANCE_MAX);
    click->closed = false;
    return lent;
}

struct tdm_loan *tdm_loan_of(struct tdm_step *step, const struct tdm_job *job)
{
    return &((struct click *)step)->loans[job->kept_since];
}

uint64_t tdm_loan_ticket(const struct tdm_loan *loan)
{
    return loan->ticket;
}

void tdm_loan_release(struct tdm_loan *loan)
{
    loan->next = loan->click->released;
    loan->click->released = loan;
}

static void discharge(struct tdm_loan *loan)
{
    struct click *click = loan->click;
    loan->owed = false;
    click->owed--;
    if (loan->deferred || !click->step.chain->host.settled)
        click->progress_ns = click->now_ns;
    if (!loan->deferred) {
        click->fresh--;
        click->quiet_polls = 0;
    }
}

static void free_loan(struct tdm_loan *loan)
{
    loan->job = NULL;
    loan->next = loan->click->free;
    loan->click->free = loan;
}

/* Drops the job, and keeps its buffer until that is released. */
static void write_off(struct tdm_loan *loan, enum tdm_drop reason)
{
    discharge(loan);
    rte_mbuf_refcnt_update(tdm_job_mbuf(loan->job), 1);
    tdm_chain_drop(loan->click->step.chain, loan->job, reason);
}

/* TDM_DROPS if a frame of this length can go on. */
static enum tdm_drop objection(const struct click *click, uint32_t len)
{
    if (len < TDM_FRAME_MIN || len > TDM_FRAME_MAX)
        return len < TDM_FRAME_MIN ? TDM_DROP_TOO_SHORT : TDM_DROP_TOO_LONG;
    if (click->closed)
        return TDM_DROP_CLICK_ENDED;
    return click->tail - click->head == RETURNED_MAX ? TDM_DROP_CLICK_FULL : TDM_DROPS;
}

/* The frame goes where the mbuf's began, which leaves room for the chain header. */
static void queue(struct click *click, struct rte_mbuf *mbuf, enum tdm_side side,
                  const uint8_t *frame, uint32_t len)
{
    uint8_t *data = rte_pktmbuf_mtod(mbuf, uint8_t *);
    if (data != frame)
        memmove(data, frame, len);
    mbuf->pkt_len = mbuf->data_len = (uint16_t)len;
    struct tdm_job *job = tdm_job_of(mbuf);
    if (job->side != side) {
        job->side = (uint8_t)side;
        job->track = (struct tdm_track){0};
        if (job->flags & TDM_J_MADE)
            job->flags = TDM_J_LATE; /* no longer the engine's own packet, so steps judge it */
    }
    job->slot = (uint8_t)click->step.slot;
    click->returned[click->tail++ % RETURNED_MAX] = job;
}

/* `cause` gives the packet its place and time in a replay. */
static void take_made(struct click *click, enum tdm_side side, const uint8_t *frame, uint32_t len,
                      const struct tdm_loan *cause)
{
    struct tdm_chain *chain = click->step.chain;
    click->made++;
    chain->packets_made++;
    enum tdm_drop reason = objection(click, len);
    bool allowed = reason == TDM_DROPS && (click->allowance || !chain->host.lossless);
    struct rte_mbuf *mbuf = allowed ? rte_pktmbuf_alloc(chain->host.pool) : NULL;
    if (!mbuf) {
        chain->dropped[reason == TDM_DROPS ? TDM_DROP_CLICK_FULL : reason]++;
        return;
    }
    click->allowance -= click->allowance > 0;
    *tdm_job_of(mbuf) =
        (struct tdm_job){.time_ns = chain->host.lossless ? cause->time_ns : chain->time_ns,
                         .tag = cause->tag,
                         .side = (uint8_t)side,
                         .flags = TDM_J_LATE};
    queue(click, mbuf, side, frame, len);
}

bool tdm_loan_hand_back(struct tdm_step *step, enum tdm_side side, const uint8_t *frame,
                        uint32_t len, uint64_t ticket, struct tdm_loan *buffer)
{
    struct click *click = (struct click *)step;
    struct tdm_loan *loan = buffer ? buffer : &click->loans[ticket % LOANS_MAX];
    bool known = buffer ? buffer->click == click : ticket && loan->ticket == ticket;
    if (!known || !loan->owed) {
        take_made(click, side, frame, len, known ? loan : click->newest);
        return false;
    }

    enum tdm_drop reason = objection(click, len);
    struct rte_mbuf *mbuf = NULL;
    if (reason == TDM_DROPS)
        mbuf = buffer ? tdm_job_mbuf(loan->job) : rte_pktmbuf_alloc(step->chain->host.pool);
    if (!mbuf) {
        write_off(loan, reason == TDM_DROPS ? TDM_DROP_CLICK_FULL : reason);
        return false;
    }
    discharge(loan);
    if (buffer)
        free_loan(loan);
    else
        *tdm_job_of(mbuf) = *loan->job;
    click->passed++;
    queue(click, mbuf, side, frame, len);
    click->due = click->tail - click->head;
    return buffer != NULL;
}

/* Whether the flow table would learn nothing from the packet that it did not when that was
 * `before`. Showing it a packet twice does harm: a second SYN would replace a flow that has closed
 * meanwhile. */
static bool tracked_already(const struct tdm_tracker *tracker, const struct tdm_job *job,
                            const struct tdm_packet *before)
{
    const struct tdm_packet *packet = &job->packet;
    const struct tdm_flow *flow = tdm_job_flow(job);
    if (!flow || packet->flags != before->flags || (packet->flags & TDM_P_TAIL) ||
        (job->track.flags & TDM_T_RELATED) || packet->fragment_id != before->fragment_id ||
        packet->fragment_offset != before->fragment_offset ||
        tdm_packet_tcp_flags(packet) != job->generation)
        return false;
    struct tdm_flow_key key;
    return tdm_flow_key_make(&key, packet) == job->track.sender &&
           memcmp(&key, tdm_flow_table_key(tracker->flows, flow), sizeof key) == 0;
}

/* Replaces all that is known of a job with what its frame says now. */
static void examine(struct click *click, struct tdm_job *job)
{
    struct tdm_tracker *tracker = &click->step.chain->tracker;
    struct rte_mbuf *mbuf = tdm_job_mbuf(job);
    struct tdm_packet before = job->packet;
    tdm_packet_parse(&job->packet, rte_pktmbuf_mtod(mbuf, uint8_t *), mbuf->data_len);
    if (job->flags & TDM_J_MADE)
        return;
    tdm_checksum_verify(&job->packet);
    if (tracked_already(tracker, job, &before))
        return;

    struct tdm_track earlier = job->track;
    tdm_tracker_track_one(tracker, &job->packet, &job->track, job->side);
    struct tdm_flow *flow = tdm_job_flow(job);
    if (flow && flow == tdm_flow_deref(earlier.flow)) {
        flow->packets--;
        flow->bytes -= before.len;
        job->track.idle = earlier.idle;
        job->track.flags |= earlier.flags & TDM_T_NEW;
    } else {
        click->retracked += flow && earlier.flow.flow;
    }
}

static void collect_released(struct click *click)
{
    while (click->released) {
        struct tdm_loan *loan = click->released;
        click->released = loan->next;
        if (loan->owed) {
            click->dropped++;
            write_off(loan, TDM_DROP_CLICK);
        }
        rte_pktmbuf_free(tdm_job_mbuf(loan->job));
        free_loan(loan);
    }
}

/* Lets a replay go on without the jobs that the elements are keeping, which may be waiting for
 * later ones. While many are kept and some still come back, it waits instead. */
static void defer_kept(struct click *click)
{
    if (!click->fresh || (click->owed > LOANS_MANY && patient(click)) ||
        click->quiet_polls++ < QUIET_POLLS)
        return;
    for (struct tdm_loan *loan = click->loans; loan < click->loans + LOANS_MAX; loan++) {
        if (loan->owed) {
            loan->deferred = true;
            tdm_chain_defer(click->step.chain, loan->job);
        }
    }
    click->fresh = 0;
}

static bool must_hold_back(const struct tdm_chain *chain)
{
    return chain->host.crowded &&
           (chain->host.crowded(chain->host.context) || tdm_chain_congested(chain));
}

static bool poll_loans(struct tdm_step *step, uint64_t now_ns)
{
    struct click *click = (struct click *)step;
    click->now_ns = now_ns;
    bool worked = false;
    for (; click->head != click->tail && !must_hold_back(step->chain); worked = true) {
        struct tdm_job *job = click->returned[click->head++ % RETURNED_MAX];
        click->due -= click->due > 0;
        examine(click, job);
        tdm_chain_resume(step->chain, job);
    }
    collect_released(click);
    if (step->chain->host.settled)
        defer_kept(click);
    return worked;
}

static void finish(struct tdm_step *step)
{
    struct click *click = (struct click *)step;
    collect_released(click);
    if (click->owed && !patient(click)) {
        for (unsigned i = 0; i < LOANS_MAX; i++) {
            if (click->loans[i].owed)
                write_off(&click->loans[i], TDM_DROP_CLICK_ENDED);
        }
    }
    click->closed = !click->owed;
}

static bool lagging(const struct tdm_step *step)
{
    const struct click *click = (const struct click *)step;
    return click->fresh || click->due;
}

static enum tdm_step_load load(const struct tdm_step *step)
{
    const struct click *click = (const struct click *)step;
    return click->owed || click->head != click->tail ? TDM_STEP_BUSY : TDM_STEP_EMPTY;
}

static void report(const struct tdm_step *step, json_t *out)
{
    const struct click *click = (const struct click *)step;
    tdm_json_set_count(out, "entered", click->entered);
    tdm_json_set_count(out, "passed", click->passed);
    tdm_json_set_count(out, "dropped", click->dropped);
    tdm_json_set_count(out, "made", click->made);
    tdm_json_set_count(out, "held", click->owed);
    tdm_json_set_count(out, "retracked", click->retracked);
}

const struct tdm_step_kind tdm_step_click = {
    .name = "click",
    .size = sizeof(struct click),
    .mbufs = LOANS_MAX + RETURNED_MAX,
    .init = init,
    .cleanup = cleanup,
    .process = process,
    .poll = poll_loans,
    .load = load,
    .report = report,
    .finish = finish,
    .lagging = lagging,
};
