/* Counts SYNs that had to be sent again, and the connections that needed that. */
#include <netinet/tcp.h>

#include "tandem/monitor.h"

static uint64_t *retransmissions, *connections;

static bool is_syn(const struct tdm_event *event)
{
    return (event->tcp_flags & (TH_SYN | TH_ACK)) == TH_SYN && event->len == 0;
}

static bool is_open(const struct tdm_event *event)
{
    return event->connection->peers[TDM_SERVER].state == TDM_ESTABLISHED;
}

static void count(struct tdm_monitor *monitor, const struct tdm_event *event)
{
    (void)monitor;
    bool *counted = event->connection->state;
    *retransmissions += 1;
    *connections += !*counted;
    *counted = true;
}

static void lose_interest(struct tdm_monitor *monitor, const struct tdm_event *event)
{
    (void)event;
    tdm_monitor_ignore(monitor, TDM_WHOLE_FLOW);
}

static const char *start(struct tdm_monitor *monitor)
{
    retransmissions = tdm_monitor_counter(monitor, "syn_retransmissions");
    connections = tdm_monitor_counter(monitor, "connections");
    tdm_monitor_on(monitor, tdm_monitor_define(monitor, TDM_EVENT_RETRANSMISSION, is_syn), count);
    tdm_monitor_on(monitor, tdm_monitor_define(monitor, TDM_EVENT_STATE, is_open), lose_interest);
    return NULL;
}

const struct tdm_module tdm_module = {TDM_MONITOR_VERSION, sizeof(bool), start, NULL};
const bool tdm_module_per_shard = true;
