#include "blast.h"

#include <signal.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "link/port.h"
#include "marker.h"
#include "packet/checksum.h"

enum { WINDOW = TDM_RING_SIZE };

#define GIVE_UP_NS (2 * TDM_SECOND)
#define LINGER_NS (200 * TDM_MILLISECOND)
#define TURN_NS_MAX TDM_MILLISECOND /* in a longer turn, the generator was kept from running */

static uint8_t frames[TDM_BLAST_FLOWS_MAX][TDM_BLAST_LEN];

static void build(uint8_t *frame, uint32_t flow)
{
    static const uint8_t start[] = {2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, 8, 0, 0x45};
    memcpy(frame, start, sizeof start);
    uint8_t *ip = frame + TDM_FRAME_MIN;
    tdm_put16(ip + 2, TDM_BLAST_LEN - TDM_FRAME_MIN);
    ip[8] = 64;
    ip[9] = IPPROTO_UDP;
    tdm_put32(ip + 12, 0x0a000001 + flow); /* 10.0.0.1 and up */
    tdm_put32(ip + 16, 0xc6120001);        /* 198.18.0.1, set aside for benchmarks */
    tdm_put16(ip + 20, 40000);
    tdm_put16(ip + 22, 9);
    tdm_put16(ip + 24, TDM_BLAST_LEN - TDM_FRAME_MIN - 20);
    tdm_put16(ip + 26, 1);
    struct tdm_packet packet;
    tdm_packet_parse(&packet, frame, TDM_BLAST_LEN);
    tdm_checksum_fix(&packet);
}

static volatile sig_atomic_t cut_short;

static void on_signal(__rte_unused int number)
{
    cut_short = 1;
}

void tdm_blast_prepare(uint32_t flows)
{
    signal(SIGUSR1, on_signal);
    for (uint32_t flow = 0; flow < flows; flow++)
        build(frames[flow], flow);
}

/* Sends packets from number `next` up to `end`, or until the port is full. Returns the new next. */
static uint64_t send_until(const struct tdm_wire *wire, uint32_t flows, uint64_t next, uint64_t end)
{
    for (unsigned sent = 1; sent && next < end; next += sent) {
        struct iovec batch[TDM_BLAST_BATCH];
        unsigned count = (unsigned)RTE_MIN(end - next, (uint64_t)TDM_BLAST_BATCH);
        for (unsigned i = 0; i < count; i++)
            batch[i] = (struct iovec){frames[(next + i) % flows], TDM_BLAST_LEN};
        sent = wire->send(TDM_INSIDE, batch, count);
    }
    return next;
}

struct tdm_outcome tdm_blast(const struct tdm_wire *wire, uint64_t count, uint32_t flows)
{
    struct tdm_idle idle = {0};
    uint64_t base = wire->arrived();
    uint64_t start_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    uint64_t arrival_ns = start_ns;
    uint64_t sent = 0;
    uint64_t delivered = 0;
    while (delivered < count && tdm_clock_ns(CLOCK_MONOTONIC) - arrival_ns < GIVE_UP_NS) {
        uint64_t before = sent + delivered;
        sent = send_until(wire, flows, sent, RTE_MIN(count, delivered + WINDOW));
        uint64_t arrived = wire->arrived() - base;
        if (arrived > delivered)
            arrival_ns = tdm_clock_ns(CLOCK_MONOTONIC);
        delivered = arrived;
        tdm_idle_turn(&idle, sent + delivered > before);
    }
    return (struct tdm_outcome){.sent = sent,
                                .delivered = delivered,
                                .duration_ns = arrival_ns - start_ns,
                                .stalled = delivered != count};
}

/* A port that is full, or a generator that was kept from running, shows as a longer duration. */
struct tdm_outcome tdm_blast_paced(const struct tdm_wire *wire, uint64_t count, uint32_t flows,
                                   uint64_t rate)
{
    struct tdm_outcome outcome = {0};
    uint64_t base = wire->arrived();
    uint64_t start_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    uint64_t marked_ns = 0, elapsed_ns = 0, heard_ns = 0, unanswered_ns = 0;
    while (elapsed_ns - outcome.duration_ns < LINGER_NS) {
        if (cut_short)
            count = outcome.sent;
        uint64_t turn_ns = tdm_clock_ns(CLOCK_MONOTONIC) - start_ns - elapsed_ns;
        elapsed_ns += turn_ns;
        unanswered_ns += RTE_MIN(turn_ns, TURN_NS_MAX);
        uint64_t due = RTE_MIN(count, elapsed_ns / 1000 * rate / 1000000);
        uint64_t before = outcome.sent;
        outcome.sent = send_until(wire, flows, before, RTE_MIN(due, before + WINDOW / 4));
        if (outcome.sent > before)
            outcome.duration_ns = elapsed_ns;
        if (outcome.sent < count && elapsed_ns - marked_ns >= TDM_MILLISECOND) {
            uint8_t marker[TDM_BLAST_LEN];
            tdm_marker_write(marker, TDM_INSIDE, 0);
            wire->send(TDM_INSIDE, &(struct iovec){marker, sizeof marker}, 1);
            marked_ns = elapsed_ns;
        }
        uint64_t arrived = wire->arrived() - base;
        if (outcome.sent < count) {
            outcome.silence_ns = RTE_MAX(outcome.silence_ns, elapsed_ns - heard_ns);
            outcome.unanswered_ns = RTE_MAX(outcome.unanswered_ns, unanswered_ns);
        }
        if (arrived > outcome.delivered) {
            heard_ns = elapsed_ns;
            unanswered_ns = 0;
        }
        outcome.delivered = arrived;
        tdm_idle_turn(&(struct tdm_idle){0}, outcome.sent > before && outcome.sent < due);
    }
    cut_short = 0;
    outcome.delivered = wire->arrived() - base;
    return outcome;
}
