/* A monitor that logs every event. With the option `ignore`, the data "quiet" switches off those
 * senders. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tandem/monitor.h"

static unsigned senders;

static void tell(struct tdm_monitor *monitor, const struct tdm_event *event)
{
    char peer = "cs"[event->peer];
    unsigned *events = event->connection->state;
    ++*events;
    if (event->type == TDM_EVENT_START)
        tdm_monitor_log(monitor, "start %u", event->connection->peers[TDM_SERVER].port);
    else if (event->type == TDM_EVENT_STATE)
        tdm_monitor_log(monitor, "%c%d", peer, event->connection->peers[event->peer].state);
    else if (event->type == TDM_EVENT_DATA)
        tdm_monitor_log(monitor, "%c@%" PRIu64 "-%" PRIu64 ":%.*s", peer, event->offset,
                        event->missing, (int)event->len, event->data);
    else if (event->type == TDM_EVENT_RETRANSMISSION)
        tdm_monitor_log(monitor, "%c again %u", peer, event->len);
    else if (event->type == TDM_EVENT_END)
        tdm_monitor_log(monitor, "end %u", *events);
}

static bool says_quiet(const struct tdm_event *event)
{
    return event->len == 5 && memcmp(event->data, "quiet", 5) == 0;
}

static void hush(struct tdm_monitor *monitor, const struct tdm_event *event)
{
    (void)event;
    tdm_monitor_ignore(monitor, senders);
}

static const char *start(struct tdm_monitor *monitor)
{
    const char *ignore = tdm_monitor_option(monitor, "ignore");
    senders = ignore ? (unsigned)strtoul(ignore, NULL, 10) : 0;
    for (int type = 0; type < TDM_EVENTS_BUILT_IN; type++)
        tdm_monitor_on(monitor, type, tell);
    tdm_monitor_on(monitor, tdm_monitor_define(monitor, TDM_EVENT_DATA, says_quiet), hush);
    if (tdm_monitor_option(monitor, "misuse"))
        tdm_monitor_counter(monitor, "Not A Name");
    return tdm_monitor_option(monitor, "refuse");
}

const struct tdm_module tdm_module = {TDM_MONITOR_VERSION, sizeof(unsigned), start, NULL};
