#include "link/sleeper.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#include <rte_ethdev.h>
#include <rte_pause.h>

#include "link/interrupt.h"
#include "link/port.h"

enum { LONG_WAIT_MS = 9, TIMER_WAIT_MS = 1 };

/* A yield that lasts this long has given a whole time slice to a program that is not one of ours.
 */
#define SLOW_YIELD_NS TDM_MILLISECOND
#define CROWDED_NS TDM_SECOND

enum { LINGER_NS = 300000 };

void tdm_sleeper_init(struct tdm_sleeper *sleeper, bool spins)
{
    *sleeper = (struct tdm_sleeper){
        .spins = spins, .doorbell = -1, .rested_ns = tdm_clock_ns(CLOCK_MONOTONIC)};
}

void tdm_sleeper_pack(struct tdm_sleeper *sleeper, const json_t *config, unsigned limit)
{
    const json_t *cpu = json_object_get(config, "packing_cpu");
    cpu_set_t anywhere;
    if (json_is_integer(cpu) && sched_getaffinity(0, sizeof anywhere, &anywhere) == 0)
        tdm_packing_init(&sleeper->packing, (int)json_integer_value(cpu), &anywhere, limit);
}

void tdm_sleeper_watch(struct tdm_sleeper *sleeper, uint16_t port)
{
    int interrupt = tdm_port_interrupt(tdm_queue_port(port), tdm_queue_index(port));
    if (interrupt < 0 || sleeper->port_count == TDM_SLEEPER_PORTS) {
        sleeper->naps_only = true;
        return;
    }
    sleeper->ports[sleeper->port_count] = port;
    sleeper->interrupts[sleeper->port_count++] = interrupt;
}

bool tdm_sleeper_add_doorbell(struct tdm_sleeper *sleeper, struct tdm_error *error)
{
    sleeper->doorbell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    return sleeper->doorbell >= 0 || tdm_fail(error, "cannot make an eventfd: %s", strerror(errno));
}

/* Either this sees that the sleeper is armed, or the sleeper's last turn sees the work. */
void tdm_sleeper_wake(struct tdm_sleeper *sleeper)
{
    if (sleeper->spins)
        return;
    atomic_thread_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&sleeper->armed, memory_order_relaxed))
        eventfd_write(sleeper->doorbell, 1);
}

static void arm(struct tdm_sleeper *sleeper)
{
    for (unsigned i = 0; i < sleeper->port_count; i++)
        rte_eth_dev_rx_intr_enable(tdm_queue_port(sleeper->ports[i]),
                                   tdm_queue_index(sleeper->ports[i]));
    sleeper->armed = true;
    atomic_thread_fence(memory_order_seq_cst);
}

static void disarm(struct tdm_sleeper *sleeper)
{
    if (!sleeper->armed)
        return;
    for (unsigned i = 0; i < sleeper->port_count; i++)
        rte_eth_dev_rx_intr_disable(tdm_queue_port(sleeper->ports[i]),
                                    tdm_queue_index(sleeper->ports[i]));
    sleeper->armed = false;
}

static void wait_for_interrupt(struct tdm_sleeper *sleeper, int timeout_ms)
{
    enum { CONTROL, DOORBELL, FIRST_PORT };
    struct pollfd sources[FIRST_PORT + TDM_SLEEPER_PORTS] = {
        [CONTROL] = {.fd = sleeper->control ? tdm_control_awaited(sleeper->control) : -1,
                     .events = POLLIN},
        [DOORBELL] = {.fd = sleeper->doorbell, .events = POLLIN},
    };
    unsigned count = FIRST_PORT;
    for (unsigned i = 0; i < sleeper->port_count; i++)
        sources[count++] = (struct pollfd){.fd = sleeper->interrupts[i], .events = POLLIN};
    sleeper->waits++;
    poll(sources, count, timeout_ms); /* after a signal, none has an event */
    uint64_t now_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    tdm_moderation_note_idle(&sleeper->moderation, now_ns);
    if (sleeper->control)
        tdm_control_woke(sleeper->control, sources[CONTROL].revents, now_ns);
    bool interrupted = false;
    for (unsigned i = DOORBELL; i < count; i++) {
        eventfd_t signals;
        interrupted |= sources[i].revents && eventfd_read(sources[i].fd, &signals) == 0;
    }
    sleeper->interrupted += interrupted;
}

static void nap(struct tdm_sleeper *sleeper, unsigned awaited)
{
    disarm(sleeper);
    if (awaited & TDM_AWAITS_VERDICT)
        sleeper->idle = (struct tdm_idle){0};
    sleeper->naps++;
    tdm_idle_turn(&sleeper->idle, false);
}

/* Stays awake for a moment after work, since a verdict or an answer often follows a packet at
 * once. Another function may need this core for that. False if it should sleep instead. */
static bool linger(struct tdm_sleeper *sleeper, uint64_t now_ns)
{
    if (!sleeper->lingers || now_ns >= sleeper->linger_until_ns ||
        now_ns < sleeper->crowded_until_ns)
        return false;
    sleeper->yields++;
    sched_yield();
    if (tdm_clock_ns(CLOCK_MONOTONIC) - now_ns >= SLOW_YIELD_NS)
        sleeper->crowded_until_ns = now_ns + CROWDED_NS;
    return true;
}

void tdm_sleeper_worked(struct tdm_sleeper *sleeper)
{
    disarm(sleeper);
    sleeper->has_worked = true;
    tdm_load_note_work(&sleeper->load, sleeper->rested_ns);
    tdm_moderation_note_work(&sleeper->moderation);
    tdm_idle_turn(&sleeper->idle, true);
}

static void give_way(struct tdm_sleeper *sleeper, unsigned awaited, uint64_t now_ns)
{
    if (sleeper->has_worked)
        sleeper->linger_until_ns = now_ns + LINGER_NS;
    sleeper->has_worked = false;
    tdm_packing_note_idle(&sleeper->packing, now_ns);
    tdm_moderation_note_idle(&sleeper->moderation, now_ns);
    if (sleeper->naps_only || (awaited & TDM_AWAITS_SILENT) ||
        !tdm_moderation_allows_interrupts(&sleeper->moderation)) {
        nap(sleeper, awaited);
        return;
    }
    if (linger(sleeper, now_ns))
        return;
    /* What came just before it was armed has sent no interrupt, so it takes one more turn first.
     * It is armed again each time, since a port forgets that when a new switch connects. */
    bool has_looked_again = sleeper->armed;
    arm(sleeper);
    if (has_looked_again)
        wait_for_interrupt(sleeper, awaited & TDM_AWAITS_TIMER ? TIMER_WAIT_MS : LONG_WAIT_MS);
}

void tdm_sleeper_idle(struct tdm_sleeper *sleeper, unsigned awaited)
{
    sleeper->rested_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    tdm_load_note_rest(&sleeper->load, sleeper->rested_ns);
    if (sleeper->spins) {
        rte_pause();
        return;
    }
    give_way(sleeper, awaited, sleeper->rested_ns);
    sleeper->rested_ns = tdm_clock_ns(CLOCK_MONOTONIC);
}

json_t *tdm_sleeper_report_load(const struct tdm_sleeper *sleeper)
{
    struct tdm_load_shares shares = tdm_load_read(&sleeper->load, tdm_clock_ns(CLOCK_MONOTONIC));
    return json_pack("{sisi}", "busy_percent", (int)shares.busy_percent, "backlog_percent",
                     (int)shares.backlog_percent);
}

json_t *tdm_sleeper_report(const struct tdm_sleeper *sleeper)
{
    const char *mode = sleeper->naps_only ? "naps" : "interrupts";
    json_t *out = json_pack("{ss}", "mode", sleeper->spins ? "spins" : mode);
    tdm_json_set_count(out, "naps", sleeper->naps);
    tdm_json_set_count(out, "yields", sleeper->yields);
    tdm_json_set_count(out, "waits", sleeper->waits);
    tdm_json_set_count(out, "interrupts", sleeper->interrupted);
    if (sleeper->packing.limit)
        tdm_json_set_count(out, "departures", sleeper->packing.departures);
    return out;
}
