#include "base/packing.h"

void tdm_packing_init(struct tdm_packing *packing, int cpu, const cpu_set_t *anywhere,
                      unsigned limit)
{
    *packing = (struct tdm_packing){.away_ns = TDM_PACKING_AWAY_MIN_NS, .anywhere = *anywhere};
    if (cpu < 0 || !CPU_ISSET(cpu, anywhere) || CPU_COUNT(anywhere) < 2)
        return;
    CPU_SET(cpu, &packing->home);
    packing->limit = limit;
}

/* If those CPUs have since gone offline or left its cpuset, the thread stays where it is. */
static void run_on(const cpu_set_t *cpus)
{
    sched_setaffinity(0, sizeof *cpus, cpus);
}

static void leave(struct tdm_packing *packing, uint64_t now_ns)
{
    /* Left to itself, Linux could take a tick to move it, and a ring can fill in less. */
    cpu_set_t elsewhere;
    CPU_XOR(&elsewhere, &packing->anywhere, &packing->home);
    run_on(&elsewhere);
    run_on(&packing->anywhere);
    packing->packed = false;
    packing->departures++;
    bool stayed = now_ns >= packing->packed_ns + TDM_PACKING_STAY_NS;
    if (stayed && packing->away_ns > TDM_PACKING_AWAY_MIN_NS)
        packing->away_ns /= 2;
    else if (!stayed && packing->away_ns < TDM_PACKING_AWAY_MAX_NS)
        packing->away_ns *= 2;
}

static void follow_clock(struct tdm_packing *packing, uint64_t now_ns)
{
    if (now_ns < packing->period_ends_ns)
        return;
    packing->too_fast = packing->packets >= TDM_PACKING_PERIOD_PACKETS;
    packing->packets = 0;
    packing->period_ends_ns = now_ns + TDM_PACKING_PERIOD_NS;
}

void tdm_packing_note_packets(struct tdm_packing *packing, unsigned count, uint64_t now_ns)
{
    follow_clock(packing, now_ns);
    packing->packets += count;
    packing->too_fast |= packing->packets >= TDM_PACKING_PERIOD_PACKETS;
    if (packing->packed && packing->too_fast)
        leave(packing, now_ns);
}

void tdm_packing_note_work(struct tdm_packing *packing, unsigned amount, uint64_t now_ns)
{
    if (!packing->limit)
        return;
    packing->work += amount;
    if (packing->work < packing->limit)
        return;
    packing->work = 0;
    packing->crowded_ns = now_ns;
    if (packing->packed)
        leave(packing, now_ns);
}

void tdm_packing_note_idle(struct tdm_packing *packing, uint64_t now_ns)
{
    packing->work = 0;
    follow_clock(packing, now_ns);
    if (!packing->limit || packing->packed || packing->too_fast ||
        now_ns < packing->crowded_ns + packing->away_ns)
        return;
    run_on(&packing->home);
    packing->packed = true;
    packing->packed_ns = now_ns;
}
