/* A monitor that logs each piece of every reassembled stream, in hexadecimal. Like tshark, it
 * leaves out what lies behind a hole that was never acknowledged. */
#include "tandem/eve.h"

static void log_data(struct tdm_monitor *monitor, const struct tdm_event *event)
{
    for (uint32_t at = 0; event->frame && at < event->len; at += 2000) {
        char hex[4001];
        for (uint32_t i = 0; i < 2000 && at + i < event->len; i++)
            sprintf(hex + 2 * i, "%02x", event->data[at + i]);
        tdm_monitor_log(monitor, "{%s,\"hex\":\"%s\"}",
                        tdm_eve_head(event, "data", event->peer).text, hex);
    }
}

static const char *start(struct tdm_monitor *monitor)
{
    tdm_monitor_on(monitor, TDM_EVENT_DATA, log_data);
    return NULL;
}

const struct tdm_module tdm_module = {TDM_MONITOR_VERSION, 0, start, NULL};
