/* The little of OpenFlow 1.3 that the switch path needs: a connection that never waits, and the
 * messages that add, count and delete a route's rule and meter. Open vSwitch has no library that a
 * program can link for this. */
#pragma once

#include <stddef.h>

#include "link/offload_message.h"

enum { TDM_OPENFLOW_MESSAGE_MAX = 65535 };

struct tdm_openflow {
    int fd; /* -1 without a connection */
    uint8_t *out;
    size_t out_sent, out_released, out_len;
    bool has_bundle; /* of changes to rules, which is not yet committed */
    uint8_t in[TDM_OPENFLOW_MESSAGE_MAX];
    size_t in_len;
};

/* What the switch has said. `route` is a route's number, and may be out of range. */
struct tdm_openflow_listener {
    void *context;
    void (*counted)(void *context, uint32_t route, struct tdm_traffic traffic);
    void (*refused)(void *context, unsigned type, unsigned code);
};

/* False, with errno set, if nothing listens. */
bool tdm_openflow_connect(struct tdm_openflow *openflow, const char *socket_path);
void tdm_openflow_close(struct tdm_openflow *openflow);

/* Requests gather until this lets them go. Their changes to rules are made all together or not
 * at all. True if there were any. */
bool tdm_openflow_release(struct tdm_openflow *openflow);

/* Sends and reads what it can. False if the connection has broken, or the switch lags too far. */
bool tdm_openflow_exchange(struct tdm_openflow *openflow,
                           const struct tdm_openflow_listener *listener);

/* In place of a route's number. */
enum { TDM_EVERY_ROUTE = TDM_ROUTES_MAX };

/* A route's meter is added before its rule, if that is to have one. */
void tdm_openflow_add_meter(struct tdm_openflow *openflow, uint32_t route);
void tdm_openflow_add_rule(struct tdm_openflow *openflow, const struct tdm_order *order,
                           bool metered);
void tdm_openflow_delete_meter(struct tdm_openflow *openflow, uint32_t route);
void tdm_openflow_delete_rule(struct tdm_openflow *openflow, uint32_t route);

/* The answers come to the listener. */
void tdm_openflow_read_meters(struct tdm_openflow *openflow);
void tdm_openflow_read_rule(struct tdm_openflow *openflow, uint32_t route);
