/* SPDX-License-Identifier: GPL-2.0-only */
#include "matches.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { GENERATOR, RULE, SOURCE, DESTINATION, SOURCE_PORT, DESTINATION_PORT, FIELDS };
enum { TEXT_MAX = 1 << 14 };

int tdm_matches_open(const char *path)
{
    return open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
}

static bool is_end(const struct tdm_packet *packet, bool source, const char *address,
                   const char *port)
{
    uint8_t bytes[16];
    bool has_ports = *port && (packet->flags & TDM_P_TRANSPORT) && !tdm_packet_is_icmp(packet);
    return inet_pton(packet->family == 4 ? AF_INET : AF_INET6, address, bytes) == 1 &&
           memcmp(bytes, source ? tdm_packet_src(packet) : tdm_packet_dst(packet),
                  tdm_packet_address_len(packet)) == 0 &&
           (!has_ports || strtoul(port, NULL, 10) == (source ? packet->sport : packet->dport));
}

static void take_line(char *line, struct tdm_worker *worker, const struct tdm_packet *packet)
{
    const char *fields[FIELDS];
    for (unsigned i = 0; i < FIELDS; i++) {
        if (!(fields[i] = strsep(&line, ",")))
            return;
    }
    for (unsigned same_way = 0; same_way < 2; same_way++) {
        if (tdm_is_ordinary_rule((uint32_t)strtoul(fields[GENERATOR], NULL, 10)) &&
            is_end(packet, same_way, fields[SOURCE], fields[SOURCE_PORT]) &&
            is_end(packet, !same_way, fields[DESTINATION], fields[DESTINATION_PORT])) {
            tdm_worker_matched(worker, (uint32_t)strtoul(fields[RULE], NULL, 10));
            return;
        }
    }
}

void tdm_matches_collect(int file, struct tdm_worker *worker, uint8_t *frame, uint32_t len)
{
    char text[TEXT_MAX + 1], *rest = text;
    ssize_t size = pread(file, text, TEXT_MAX, 0);
    if (size <= 0 || ftruncate(file, 0) != 0)
        return;
    text[size] = 0;
    struct tdm_packet packet;
    tdm_packet_parse(&packet, frame, len);
    while (rest && (packet.flags & TDM_P_IP))
        take_line(strsep(&rest, "\n"), worker, &packet);
}
