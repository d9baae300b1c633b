/* Logs each flow as an EVE flow record, when it ends. */
#include "tandem/eve.h"

static const char *state_of(const struct tdm_connection *flow)
{
    enum tdm_tcp_state client = flow->peers[TDM_CLIENT].state;
    if (flow->proto == IPPROTO_TCP && (client == TDM_CLOSED || client == TDM_TIME_WAIT))
        return "closed";
    return flow->peers[TDM_SERVER].packets ? "established" : "new";
}

static void log_flow(struct tdm_monitor *monitor, const struct tdm_event *event)
{
    const struct tdm_connection *flow = event->connection;
    tdm_monitor_log(monitor,
                    "{%s,\"flow\":{\"pkts_toserver\":%" PRIu64 ",\"pkts_toclient\":%" PRIu64
                    ",\"bytes_toserver\":%" PRIu64 ",\"bytes_toclient\":%" PRIu64
                    ",\"start\":\"%s\",\"end\":\"%s\",\"age\":%" PRIu64 ",\"state\":\"%s\"}}",
                    tdm_eve_head(event, "flow", TDM_CLIENT).text, flow->peers[TDM_CLIENT].packets,
                    flow->peers[TDM_SERVER].packets, flow->peers[TDM_CLIENT].bytes,
                    flow->peers[TDM_SERVER].bytes, tdm_eve_time(flow->first_ns).text,
                    tdm_eve_time(flow->last_ns).text, (flow->last_ns - flow->first_ns) / 1000000000,
                    state_of(flow));
}

static const char *start(struct tdm_monitor *monitor)
{
    tdm_monitor_on(monitor, TDM_EVENT_END, log_flow);
    return NULL;
}

const struct tdm_module tdm_module = {TDM_MONITOR_VERSION, 0, start, NULL};
const bool tdm_module_per_shard = true;
