/* Flags a retransmission whose content differs from the first copy: a way to show an IDS one thing
 * and a host another. */
#include <string.h>

#include "tandem/eve.h"

static uint64_t *changed;

static bool differs(const struct tdm_event *event)
{
    return event->earlier && memcmp(event->earlier, event->data, event->len) != 0;
}

static void flag(struct tdm_monitor *monitor, const struct tdm_event *event)
{
    *changed += 1;
    tdm_monitor_log(monitor,
                    "{%s,\"anomaly\":{\"type\":\"stream\",\"event\":\"retransmission_differs\","
                    "\"offset\":%" PRIu64 ",\"length\":%" PRIu32 "}}",
                    tdm_eve_head(event, "anomaly", event->peer).text, event->offset, event->len);
}

static const char *start(struct tdm_monitor *monitor)
{
    changed = tdm_monitor_counter(monitor, "changed");
    tdm_monitor_on(monitor, tdm_monitor_define(monitor, TDM_EVENT_RETRANSMISSION, differs), flag);
    return NULL;
}

const struct tdm_module tdm_module = {TDM_MONITOR_VERSION, 0, start, NULL};
const bool tdm_module_per_shard = true;
