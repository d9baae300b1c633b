/* How a function's poller gives its core away: it sleeps until one of its ports interrupts it.
 *
 * It naps instead while traffic is dense (base/moderation.h), and if it has a source of work that
 * cannot interrupt. Either way it gets a turn at least every 10 ms. One thread uses a sleeper, and
 * others may only wake it. */
#pragma once

#include <stdatomic.h>

#include <rte_config.h>

#include "base/control.h"
#include "base/load.h"
#include "base/moderation.h"
#include "base/packing.h"

enum { TDM_SLEEPER_PORTS = 3 };

/* What a poller expects, besides new input. */
enum tdm_awaited {
    TDM_AWAITS_TIMER = 1,   /* it should have a turn each millisecond */
    TDM_AWAITS_VERDICT = 2, /* its naps must not grow */
    TDM_AWAITS_SILENT = 4,  /* something that will not interrupt it, so it must nap */
};

struct tdm_sleeper {
    bool spins;
    bool naps_only;              /* its owner sets this if none of its work can interrupt it */
    struct tdm_control *control; /* and this, for a request to wake it */
    bool lingers;                /* and this, to stay awake for a moment after work */

    uint16_t ports[TDM_SLEEPER_PORTS];
    int interrupts[TDM_SLEEPER_PORTS];
    unsigned port_count;
    int doorbell;      /* an eventfd for other threads, or -1 */
    atomic_bool armed; /* it has asked for interrupts */

    /* Other threads read the members above in each turn, so these stay out of their cache line. */
    char apart[RTE_CACHE_LINE_SIZE];
    struct tdm_packing packing; /* its owner notes the work */
    struct tdm_moderation moderation;
    struct tdm_idle idle;
    struct tdm_load load;
    uint64_t rested_ns; /* when its last rest ended */
    bool has_worked;    /* since its last turn without work */
    uint64_t linger_until_ns;
    uint64_t crowded_until_ns; /* it does not linger on a core that others keep busy */
    uint64_t naps, yields, waits, interrupted;
};

/* One that `spins` never sleeps: for a poller with a core of its own. */
void tdm_sleeper_init(struct tdm_sleeper *sleeper, bool spins);

/* Has the calling thread share the CPU that `config` names as "packing_cpu", if it names one. */
void tdm_sleeper_pack(struct tdm_sleeper *sleeper, const json_t *config, unsigned limit);

/* For each started queue from which the poller receives. */
void tdm_sleeper_watch(struct tdm_sleeper *sleeper, uint16_t port);

/* Lets other threads call tdm_sleeper_wake(), each time that they have handed it work. */
bool tdm_sleeper_add_doorbell(struct tdm_sleeper *sleeper, struct tdm_error *error);
void tdm_sleeper_wake(struct tdm_sleeper *sleeper);

/* One of these follows each turn of the loop. `awaited` is a set of enum tdm_awaited. */
void tdm_sleeper_worked(struct tdm_sleeper *sleeper);
void tdm_sleeper_idle(struct tdm_sleeper *sleeper, unsigned awaited);

/* A new reference: how it waits, and how often it has. */
json_t *tdm_sleeper_report(const struct tdm_sleeper *sleeper);

/* A new reference: how busy it has been lately. */
json_t *tdm_sleeper_report_load(const struct tdm_sleeper *sleeper);
