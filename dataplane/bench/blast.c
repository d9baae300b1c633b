/* tandem-blast CONFIG: for each line `PACKETS FLOWS` on standard input, sends 64-byte UDP packets
 * into one port, as fast as they come out of another. Prints {"delivered": N, "seconds": S} for
 * each.
 *
 * No more than a window is ever on its way, so the device between the two ports is kept busy and
 * loses nothing to overload. */
#include "tandem/bytes.h"
#include "tandem/checksum.h"
#include "tandem/clock.h"
#include "tandem/port.h"
#include "wire.h"

enum { WINDOW = TDM_RING_SIZE, FLOWS_MAX = 1 << 20 };

#define GIVE_UP_NS (2 * TDM_SECOND)

static uint8_t frames[FLOWS_MAX][TDM_BLAST_LEN];
static uint64_t flows; /* of this line */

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

/* Sends packets from number `next` up to `end`, or until the port is full. Returns the new next. */
static uint64_t send_until(const struct tdm_wire *wire, uint64_t next, uint64_t end)
{
    for (unsigned sent = 1; sent && next < end; next += sent) {
        uint8_t *batch[TDM_BLAST_BATCH];
        unsigned count = (unsigned)RTE_MIN(end - next, (uint64_t)TDM_BLAST_BATCH);
        for (unsigned i = 0; i < count; i++)
            batch[i] = frames[(next + i) % flows];
        sent = wire->send(batch, count);
    }
    return next;
}

static void blast(const struct tdm_wire *wire, uint64_t count)
{
    struct tdm_idle idle = {0};
    uint64_t base = wire->arrived();
    uint64_t start_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    uint64_t arrival_ns = start_ns;
    uint64_t sent = 0;
    uint64_t delivered = 0;
    while (delivered < count && tdm_clock_ns(CLOCK_MONOTONIC) - arrival_ns < GIVE_UP_NS) {
        uint64_t before = sent + delivered;
        sent = send_until(wire, sent, RTE_MIN(count, delivered + WINDOW));
        uint64_t arrived = wire->arrived() - base;
        if (arrived > delivered)
            arrival_ns = tdm_clock_ns(CLOCK_MONOTONIC);
        delivered = arrived;
        tdm_idle_turn(&idle, sent + delivered > before);
    }
    printf("{\"delivered\": %" PRIu64 ", \"seconds\": %.6f}\n", delivered,
           (double)(arrival_ns - start_ns) / TDM_SECOND);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    struct tdm_error error = {"usage: tandem-blast CONFIG, with 1 to 1048576 flows"};
    json_t *config = argc == 2 ? tdm_config_load(argv[1], &error) : NULL;
    const struct tdm_wire *wire =
        json_object_get(config, "dpdk") ? &tdm_wire_dpdk : &tdm_wire_kernel;
    uint64_t most = (uint64_t)json_integer_value(json_object_get(config, "flows"));
    if (most < 1 || most > FLOWS_MAX || !wire->open(config, &error)) {
        fprintf(stderr, "error: %s\n", error.text);
        return 1;
    }
    for (uint32_t flow = 0; flow < most; flow++)
        build(frames[flow], flow);
    for (char line[64], *rest; fgets(line, sizeof line, stdin);) {
        uint64_t count = strtoull(line, &rest, 10);
        uint64_t asked = strtoull(rest, NULL, 10);
        flows = asked >= 1 && asked < most ? asked : most;
        blast(wire, count);
    }
    return 0;
}
