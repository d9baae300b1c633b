/* For monitors that log EVE records. */
#pragma once

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "tandem/monitor.h"

struct tdm_eve_text {
    char text[464];
};

/* A flow's `flow_id`. Many JSON readers round integers above 2^53, so it is cut as Suricata's is.
 */
static inline uint64_t tdm_eve_flow_id(uint64_t id)
{
    return id & ((UINT64_C(1) << 51) - 1);
}

static inline struct tdm_eve_text tdm_eve_time(uint64_t time_ns)
{
    struct tdm_eve_text out;
    struct tm parts;
    time_t seconds = (time_t)(time_ns / 1000000000);
    size_t len =
        strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    snprintf(out.text + len, sizeof out.text - len, ".%06u+0000",
             (unsigned)(time_ns % 1000000000 / 1000));
    return out;
}

/* The members that every record starts with, with no braces. `source` is the end to name first. */
static inline struct tdm_eve_text tdm_eve_head(const struct tdm_event *event, const char *type,
                                               enum tdm_peer source)
{
    const struct tdm_connection *flow = event->connection;
    char address[2][INET6_ADDRSTRLEN], number[4], vlan[24] = "", ports[48] = "", community[56] = "";
    for (int i = 0; i < 2; i++)
        inet_ntop(flow->family == 4 ? AF_INET : AF_INET6, flow->peers[i].address, address[i],
                  sizeof address[i]);
    snprintf(number, sizeof number, "%03u", flow->proto);
    const char *proto = flow->proto == IPPROTO_TCP      ? "TCP"
                        : flow->proto == IPPROTO_UDP    ? "UDP"
                        : flow->proto == IPPROTO_ICMP   ? "ICMP"
                        : flow->proto == IPPROTO_ICMPV6 ? "IPv6-ICMP"
                                                        : number;
    if (flow->vlan)
        snprintf(vlan, sizeof vlan, "\"vlan\":[%u],", flow->vlan);
    if (flow->proto == IPPROTO_TCP || flow->proto == IPPROTO_UDP)
        snprintf(ports, sizeof ports, "\"src_port\":%u,\"dest_port\":%u,", flow->peers[source].port,
                 flow->peers[!source].port);
    if (flow->has_community_id)
        snprintf(community, sizeof community, ",\"community_id\":\"%.30s\"", flow->community_id);
    struct tdm_eve_text out;
    snprintf(out.text, sizeof out.text,
             "\"timestamp\":\"%.31s\",\"flow_id\":%" PRIu64 ",\"event_type\":\"%.32s\",%s"
             "\"src_ip\":\"%s\",\"dest_ip\":\"%s\",%s\"proto\":\"%s\"%s",
             tdm_eve_time(event->time_ns).text, tdm_eve_flow_id(flow->id), type, vlan,
             address[source], address[!source], ports, proto, community);
    return out;
}
