/* Kernel interfaces. Arrivals are read from a counter: a socket would have its copying charged to
 * the device under test. */
#include "wire.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int sender, counter;

static bool open_wire(const json_t *config, struct tdm_error *error)
{
    const char *from, *to;
    if (json_unpack((json_t *)config, "{ss ss}", "from", &from, "to", &to) != 0)
        return tdm_fail(error, "two interfaces are needed");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/sys/class/net/%s/statistics/rx_packets", to);
    struct sockaddr_ll address = {.sll_family = AF_PACKET,
                                  .sll_ifindex = (int)if_nametoindex(from)};
    counter = open(path, O_RDONLY);
    sender = socket(AF_PACKET, SOCK_RAW, 0);
    return (counter >= 0 && sender >= 0 && address.sll_ifindex != 0 &&
            bind(sender, (struct sockaddr *)&address, sizeof address) == 0) ||
           tdm_fail(error, "%s to %s: %s", from, to, strerror(errno));
}

static unsigned send_frames(uint8_t *const *frames, unsigned count)
{
    struct iovec parts[TDM_BLAST_BATCH];
    struct mmsghdr messages[TDM_BLAST_BATCH];
    for (unsigned i = 0; i < count; i++) {
        parts[i] = (struct iovec){frames[i], TDM_BLAST_LEN};
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1}};
    }
    int sent = sendmmsg(sender, messages, count, 0);
    return sent > 0 ? (unsigned)sent : 0;
}

static uint64_t arrived(void)
{
    char text[32] = "";
    return pread(counter, text, sizeof text - 1, 0) > 0 ? strtoull(text, NULL, 10) : 0;
}

const struct tdm_wire tdm_wire_kernel = {open_wire, send_frames, arrived};
