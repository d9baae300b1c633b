#include "tandem/waiting.h"

/* True if the job goes on. */
static bool conclude(struct tdm_chain *chain, struct tdm_job *job, unsigned outcome)
{
    if (outcome < TDM_DROPS)
        tdm_chain_drop(chain, job, outcome);
    return outcome == TDM_GO;
}

bool tdm_waiting_settle(struct tdm_waiting *waiting, struct tdm_step *step, tdm_judge_fn *judge,
                        struct tdm_job *job, unsigned outcome)
{
    if (outcome != TDM_KEEP)
        return conclude(step->chain, job, outcome);
    if (waiting->count == TDM_WAITING_MAX)
        return conclude(step->chain, job, judge(step, job, true));
    job->kept_since = step->chain->tracker.now;
    waiting->jobs[waiting->count++] = job;
    tdm_chain_defer(step->chain, job);
    return false;
}

unsigned tdm_waiting_process(struct tdm_waiting *waiting, struct tdm_step *step,
                             tdm_judge_fn *judge, struct tdm_job **jobs, unsigned count)
{
    unsigned passed = 0;
    for (unsigned i = 0; i < count; i++) {
        struct tdm_job *job = jobs[i];
        waiting->stirred |= !!(job->packet.flags & TDM_P_HEAD);
        unsigned outcome = judge(step, job, false);
        if (outcome == TDM_GO || tdm_waiting_settle(waiting, step, judge, job, outcome))
            jobs[passed++] = job;
    }
    return passed;
}

void tdm_waiting_retry(struct tdm_waiting *waiting, struct tdm_step *step, tdm_judge_fn *judge,
                       bool last_chance)
{
    uint32_t now = step->chain->tracker.now;
    if (!waiting->count || !(last_chance || waiting->stirred || waiting->tried_at != now ||
                             waiting->arp_heard != step->chain->arp_heard))
        return;
    waiting->arp_heard = step->chain->arp_heard;
    waiting->stirred = false;
    waiting->tried_at = now;
    unsigned kept = 0;
    for (unsigned i = 0; i < waiting->count; i++) {
        struct tdm_job *job = waiting->jobs[i];
        unsigned outcome =
            judge(step, job, last_chance || now - job->kept_since > TDM_WAITING_SECONDS);
        if (outcome == TDM_KEEP)
            waiting->jobs[kept++] = job;
        else if (conclude(step->chain, job, outcome))
            tdm_chain_resume(step->chain, job);
    }
    waiting->count = kept;
}

void tdm_waiting_cleanup(struct tdm_waiting *waiting)
{
    while (waiting->count)
        rte_pktmbuf_free(tdm_job_mbuf(waiting->jobs[--waiting->count]));
}

bool tdm_waiting_is_orphan(struct tdm_chain *chain, struct tdm_job *job)
{
    if (job->track.flags & TDM_T_ORPHAN)
        tdm_chain_retrack(chain, job);
    return job->track.flags & TDM_T_ORPHAN;
}
