/* The drain on SIGTERM, and the flows that one front end leaves to the next. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "chain/recovery.h"
#include "edges.h"
#include "parts.h"

/* The drain ends after so long without work. Work, such as a monitor's many flows to log, prolongs
 * it up to the limit. */
#define QUIET_NS (500 * TDM_MILLISECOND)
#define DRAIN_LIMIT_NS (4 * QUIET_NS)

atomic_bool tdm_front_stopping;

static void stop(__rte_unused int signal_number)
{
    tdm_front_stopping = true;
}

void tdm_front_catch_sigterm(void)
{
    signal(SIGTERM, stop);
}

bool tdm_front_open_flows_file(struct tdm_front *front, const char *path, struct tdm_error *error)
{
    front->flows_file = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    return !path || front->flows_file >= 0 ||
           tdm_fail(error, "cannot open %s: %s", path, strerror(errno));
}

/* Only once: after a crash they would be out of date, and could set a blocked connection free. */
bool tdm_front_restore_flows(struct tdm_front *front, struct tdm_error *error)
{
    if (front->flows_file < 0)
        return true;
    for (unsigned i = 0; i < front->shard_count; i++)
        tdm_chain_advance(front->shards[i].chain,
                          (uint32_t)(tdm_clock_ns(CLOCK_MONOTONIC) / TDM_SECOND),
                          tdm_clock_ns(CLOCK_REALTIME));
    if (!tdm_flows_restore(front->chain, front->flows_file))
        fputs("warning: the saved flows are damaged or of another version\n", stderr);
    tdm_recovery_start(front->chain);
    return ftruncate(front->flows_file, 0) == 0 ||
           tdm_fail(error, "cannot empty the file of saved flows: %s", strerror(errno));
}

static void save_flows(struct tdm_front *front)
{
    if (front->flows_file < 0 || tdm_flows_save(front->chain, front->flows_file))
        return;
    perror("warning: cannot save the flows");
    if (ftruncate(front->flows_file, 0) != 0)
        perror("warning: cannot empty the file of saved flows");
}

static bool is_overdue(const struct tdm_front *front, uint64_t now_ns)
{
    uint64_t worked_ns = front->drain_began_ns;
    for (unsigned i = 0; i < front->shard_count; i++)
        worked_ns = RTE_MAX(worked_ns, (uint64_t)front->shards[i].worked_ns);
    return now_ns >= RTE_MIN(worked_ns + QUIET_NS, front->drain_began_ns + DRAIN_LIMIT_NS);
}

static bool all_seem_empty(const struct tdm_front *front)
{
    bool all = true;
    for (unsigned i = 0; i < front->shard_count; i++)
        all &= front->shards[i].is_empty;
    return all;
}

/* Only while they are held, since one may have handed another something since that last looked. */
static bool all_are_empty(struct tdm_front *front)
{
    bool all = true;
    for (unsigned i = front->shard_count; i-- > 0;) {
        struct tdm_front_shard *shard = &front->shards[i];
        all &= front->edges->flush(shard) && tdm_front_has_passed_all_on(shard) &&
               !tdm_chain_busy(shard->chain);
    }
    return all;
}

void tdm_front_watch_drain(struct tdm_front *front, uint64_t now_ns)
{
    if (!front->drain_began_ns)
        front->drain_began_ns = now_ns;
    bool overdue = is_overdue(front, now_ns);
    if (!overdue && !all_seem_empty(front))
        return;
    tdm_shards_hold(front->chain);
    if (all_are_empty(front) || overdue) {
        /* The other threads touch nothing any more. */
        front->stopped = true;
        tdm_shards_use_threads(front->chain, NULL, NULL);
        tdm_control_close(&front->control);
        for (unsigned i = front->shard_count; i-- > 0;)
            tdm_chain_flush_log(front->shards[i].chain);
        save_flows(front);
        tdm_background_wait(&front->editor.background);
        tdm_background_wait(&front->long_status.background);
    }
    tdm_shards_release(front->chain);
}
