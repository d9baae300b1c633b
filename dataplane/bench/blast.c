/* tandem-blast FROM TO COUNT FLOWS: sends COUNT 64-byte UDP packets out of interface FROM, as fast
 * as they arrive at interface TO. Prints {"sent": N, "delivered": N, "seconds": S}.
 *
 * No more than a window is ever on its way, so the device between the two is kept busy and loses
 * nothing to overload. Arrivals are read from TO's counters, which costs that device no CPU. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tandem/bytes.h"
#include "tandem/checksum.h"
#include "tandem/clock.h"

/* 64 bytes on the wire, of which the last four are the frame check sequence. */
enum { FRAME_LEN = 60, BATCH = 64, WINDOW = 1024, FLOWS_MAX = 1 << 20 };

#define GIVE_UP_NS (2 * TDM_SECOND)

static void build(uint8_t *frame, uint32_t flow)
{
    static const uint8_t start[] = {2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, 8, 0, 0x45};
    memcpy(frame, start, sizeof start);
    uint8_t *ip = frame + TDM_FRAME_MIN;
    tdm_put16(ip + 2, FRAME_LEN - TDM_FRAME_MIN);
    ip[8] = 64;
    ip[9] = IPPROTO_UDP;
    tdm_put32(ip + 12, 0x0a000001 + flow); /* 10.0.0.1 and up */
    tdm_put32(ip + 16, 0xc6120001);        /* 198.18.0.1, set aside for benchmarks */
    tdm_put16(ip + 20, 40000);
    tdm_put16(ip + 22, 9);
    tdm_put16(ip + 24, FRAME_LEN - TDM_FRAME_MIN - 20);
    tdm_put16(ip + 26, 1);
    struct tdm_packet packet;
    tdm_packet_parse(&packet, frame, FRAME_LEN);
    tdm_checksum_fix(&packet);
}

static uint64_t read_counter(int fd)
{
    char text[32] = "";
    return pread(fd, text, sizeof text - 1, 0) > 0 ? strtoull(text, NULL, 10) : 0;
}

static uint64_t send_batch(int fd, uint8_t *frames, uint64_t flows, uint64_t first, uint64_t left)
{
    struct iovec parts[BATCH];
    struct mmsghdr messages[BATCH];
    unsigned count = left < BATCH ? (unsigned)left : BATCH;
    for (unsigned i = 0; i < count; i++) {
        parts[i] = (struct iovec){frames + (first + i) % flows * FRAME_LEN, FRAME_LEN};
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1}};
    }
    int sent = sendmmsg(fd, messages, count, 0);
    return sent > 0 ? (uint64_t)sent : 0;
}

static void blast(int sender, int counter, uint8_t *frames, uint64_t flows, uint64_t count)
{
    struct tdm_idle idle = {0};
    uint64_t base = read_counter(counter);
    uint64_t start_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    uint64_t arrival_ns = start_ns;
    uint64_t sent = 0;
    uint64_t delivered = 0;
    while (delivered < count && tdm_clock_ns(CLOCK_MONOTONIC) - arrival_ns < GIVE_UP_NS) {
        uint64_t before = sent;
        for (uint64_t more = 1; more && sent < count && sent + BATCH <= delivered + WINDOW;) {
            more = send_batch(sender, frames, flows, sent, count - sent);
            sent += more;
        }
        uint64_t arrived = read_counter(counter) - base;
        if (arrived > delivered)
            arrival_ns = tdm_clock_ns(CLOCK_MONOTONIC);
        delivered = arrived;
        tdm_idle_turn(&idle, sent > before);
    }
    printf("{\"sent\": %" PRIu64 ", \"delivered\": %" PRIu64 ", \"seconds\": %.6f}\n", sent,
           delivered, (double)(arrival_ns - start_ns) / TDM_SECOND);
}

int main(int argc, char **argv)
{
    uint64_t flows = argc == 5 ? strtoull(argv[4], NULL, 10) : 0;
    if (flows < 1 || flows > FLOWS_MAX) {
        fprintf(stderr, "usage: tandem-blast FROM TO COUNT FLOWS (1 to %d)\n", FLOWS_MAX);
        return 2;
    }
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/sys/class/net/%s/statistics/rx_packets", argv[2]);
    struct sockaddr_ll address = {.sll_family = AF_PACKET,
                                  .sll_ifindex = (int)if_nametoindex(argv[1])};
    int counter = open(path, O_RDONLY);
    int sender = socket(AF_PACKET, SOCK_RAW, 0);
    uint8_t *frames = calloc(flows, FRAME_LEN);
    if (counter < 0 || sender < 0 || !frames || address.sll_ifindex == 0 ||
        bind(sender, (struct sockaddr *)&address, sizeof address) != 0) {
        perror("tandem-blast");
        free(frames);
        return 1;
    }
    for (uint64_t flow = 0; flow < flows; flow++)
        build(frames + flow * FRAME_LEN, (uint32_t)flow);
    blast(sender, counter, frames, flows, strtoull(argv[3], NULL, 10));
    free(frames);
    return 0;
}
