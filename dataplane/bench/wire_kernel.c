/* Kernel interfaces. Arrivals are read from counters: a socket would have its copying charged to
 * the device under test. Only markers are received. */
#include "wire.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "marker.h"

static int senders[2], counters[2], listener;

static bool open_side(enum tdm_side side, const char *name, struct tdm_error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/sys/class/net/%s/statistics/rx_packets", name);
    struct sockaddr_ll address = {.sll_family = AF_PACKET,
                                  .sll_ifindex = (int)if_nametoindex(name)};
    counters[side] = open(path, O_RDONLY);
    senders[side] = socket(AF_PACKET, SOCK_RAW, 0);
    return (counters[side] >= 0 && senders[side] >= 0 && address.sll_ifindex != 0 &&
            bind(senders[side], (struct sockaddr *)&address, sizeof address) == 0) ||
           tdm_fail(error, "%s: %s", name, strerror(errno));
}

static bool open_wire(const json_t *config, struct tdm_error *error)
{
    const char *from, *to;
    if (json_unpack((json_t *)config, "{ss ss}", "from", &from, "to", &to) != 0)
        return tdm_fail(error, "two interfaces are needed");
    listener = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, htons(TDM_ETHER_MARKER));
    if (listener < 0 ||
        setsockopt(listener, SOL_SOCKET, SO_RCVBUFFORCE, &(int){8 << 20}, sizeof(int)) != 0)
        return tdm_fail(error, "no socket for markers: %s", strerror(errno));
    return open_side(TDM_INSIDE, from, error) && open_side(TDM_OUTSIDE, to, error);
}

static unsigned send_frames(enum tdm_side side, const struct iovec *frames, unsigned count)
{
    struct mmsghdr messages[TDM_BLAST_BATCH];
    for (unsigned i = 0; i < count; i++)
        messages[i] =
            (struct mmsghdr){.msg_hdr = {.msg_iov = (struct iovec *)&frames[i], .msg_iovlen = 1}};
    int sent = sendmmsg(senders[side], messages, count, 0);
    return sent > 0 ? (unsigned)sent : 0;
}

static uint64_t read_counter(int file)
{
    char text[32] = "";
    return pread(file, text, sizeof text - 1, 0) > 0 ? strtoull(text, NULL, 10) : 0;
}

static uint64_t arrived(void)
{
    static uint64_t markers;
    uint8_t frame[TDM_BLAST_LEN + 1];
    for (ssize_t len; (len = recv(listener, frame, sizeof frame, 0)) > 0;)
        markers += tdm_marker_take(frame, (size_t)len);
    return read_counter(counters[0]) + read_counter(counters[1]) - markers;
}

const struct tdm_wire tdm_wire_kernel = {open_wire, send_frames, arrived};
