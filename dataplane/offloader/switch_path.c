/* The switch path: each route is an OpenFlow rule.
 *
 * A rule's own counters lag, and when rules change, Open vSwitch gives up to half a second's
 * packets to the wrong one. So each rule has a meter, which counts in the datapath. But a rule with
 * a meter is not given to a NIC, so with hardware offload the rule's counters must do.
 *
 * After any change of rules, the switch checks all that its datapath has cached. So changes are
 * gathered, and the longer the more routes there are, unless one is urgent. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "openflow.h"
#include "route.h"

enum { READ_MS = 250, SETTLE_MS = 50, GATHER_MS = 100, GATHER_NS_A_ROUTE = 30000 };

#define RETRY_NS (10 * TDM_SECOND)

struct switch_path {
    struct tdm_fast_path path;
    char *socket_path;
    bool metered, was_refused;
    struct tdm_openflow openflow;
    uint64_t now_ns, read_ns, retry_ns, sent_ns;
    /* The datapath keeps a deleted rule until a revalidator has been by. A route has ended when two
     * readings in a row, both from after its deletion, are the same. */
    struct ending {
        uint64_t since_ns; /* its deletion was sent, or its last reading came */
        unsigned readings;
        bool awaited;
    } endings[TDM_ROUTES_MAX];
};

static void open_path(struct tdm_fast_path *path, const json_t *settings)
{
    struct switch_path *own = (struct switch_path *)path;
    const char *socket_path;
    int hardware;
    own->openflow.fd = -1;
    if (json_unpack((json_t *)settings, "{s{ss sb}}", "switch", "socket", &socket_path, "hardware",
                    &hardware) != 0 ||
        !(own->socket_path = strdup(socket_path)))
        tdm_fail(&path->problem, "the offloader cannot read its settings");
    else
        own->metered = !hardware;
}

static void close_path(struct tdm_fast_path *path)
{
    struct switch_path *own = (struct switch_path *)path;
    tdm_openflow_close(&own->openflow);
    free(own->socket_path);
}

/* An earlier connection may have left rules and meters. */
static bool connect_to_switch(struct switch_path *own)
{
    if (!tdm_openflow_connect(&own->openflow, own->socket_path))
        return tdm_fail(&own->path.problem, "the offloader cannot reach the switch: %s",
                        strerror(errno));
    own->path.fd = own->openflow.fd;
    tdm_openflow_delete_rule(&own->openflow, TDM_EVERY_ROUTE);
    tdm_openflow_delete_meter(&own->openflow, TDM_EVERY_ROUTE);
    return true;
}

static bool ready(struct tdm_fast_path *path, uint64_t now_ns)
{
    struct switch_path *own = (struct switch_path *)path;
    if (!own->socket_path || (own->openflow.fd < 0 && !connect_to_switch(own)) ||
        now_ns < own->retry_ns)
        return false;
    path->problem.text[0] = 0;
    return true;
}

static bool add(struct tdm_fast_path *path, const struct tdm_order *order, uint64_t now_ns)
{
    struct switch_path *own = (struct switch_path *)path;
    (void)now_ns;
    own->endings[order->route] = (struct ending){0};
    if (own->metered)
        tdm_openflow_add_meter(&own->openflow, order->route);
    tdm_openflow_add_rule(&own->openflow, order, own->metered);
    return true;
}

static void remove_number(struct switch_path *own, uint32_t route)
{
    if (!own->metered)
        tdm_openflow_read_rule(&own->openflow, route);
    tdm_openflow_delete_rule(&own->openflow, route);
}

static void remove_route(struct tdm_fast_path *path, const struct tdm_order *order)
{
    remove_number((struct switch_path *)path, order->route);
}

static void remove_all(struct tdm_fast_path *path)
{
    remove_number((struct switch_path *)path, TDM_EVERY_ROUTE);
}

static void end(struct switch_path *own, uint32_t route)
{
    if (own->metered)
        tdm_openflow_delete_meter(&own->openflow, route);
    tdm_route_end(&own->path.routes[route]);
}

static void counted(void *context, uint32_t number, struct tdm_traffic traffic)
{
    struct switch_path *own = context;
    if (number >= TDM_ROUTES_MAX || own->path.routes[number].state == TDM_ROUTE_ENDED)
        return;
    struct tdm_route *route = &own->path.routes[number];
    bool same = traffic.packets == route->traffic.packets;
    tdm_route_note(route, traffic);
    struct ending *ending = &own->endings[number];
    if (!ending->awaited)
        return;
    *ending = (struct ending){.since_ns = own->now_ns, .readings = ending->readings + 1};
    if (ending->readings >= 2 && same)
        end(own, number);
}

static void refused(void *context, unsigned type, unsigned code)
{
    struct switch_path *own = context;
    if (!own->was_refused)
        tdm_fail(&own->path.problem, "the switch refuses a rule, with OpenFlow error %u.%u", type,
                 code);
    own->was_refused = true;
}

/* Just before the gathered requests are sent. True if its meter is due to be read. */
static bool follow_ending(struct switch_path *own, uint32_t number)
{
    struct ending *ending = &own->endings[number];
    if (!ending->since_ns)
        ending->since_ns = own->now_ns;
    uint64_t waited_ms = (own->now_ns - ending->since_ns) / TDM_MILLISECOND;
    if (own->metered && !ending->awaited && waited_ms >= SETTLE_MS) {
        ending->awaited = true;
        return true;
    }
    if (!own->metered && waited_ms / 2 >= SETTLE_MS)
        end(own, number);
    return false;
}

/* For when it is not known which rules the switch has. A new connection deletes them all. */
static void start_afresh(struct switch_path *own)
{
    tdm_openflow_close(&own->openflow);
    own->path.fd = -1;
    for (unsigned i = 0; i < own->path.reach; i++) {
        if (own->path.routes[i].state != TDM_ROUTE_ENDED)
            tdm_route_end(&own->path.routes[i]);
    }
    if (own->was_refused)
        own->retry_ns = own->now_ns + RETRY_NS;
    own->was_refused = false;
    ready(&own->path, own->now_ns);
}

/* One question reads all meters. With one for each, an urgent change would queue behind them. */
static void send_gathered(struct switch_path *own, bool any_runs)
{
    bool reads = any_runs && own->now_ns - own->read_ns >= READ_MS * TDM_MILLISECOND;
    for (uint32_t i = 0; i < own->path.reach; i++) {
        if (own->path.routes[i].state == TDM_ROUTE_ENDING)
            reads |= follow_ending(own, i);
    }
    if (reads) {
        own->read_ns = own->now_ns;
        if (own->metered)
            tdm_openflow_read_meters(&own->openflow);
        else
            tdm_openflow_read_rule(&own->openflow, TDM_EVERY_ROUTE);
    }
    if (tdm_openflow_release(&own->openflow))
        own->sent_ns = own->now_ns;
}

static bool attend(struct tdm_fast_path *path, uint64_t now_ns, uint64_t lease_end_ns)
{
    struct switch_path *own = (struct switch_path *)path;
    (void)lease_end_ns;
    own->now_ns = now_ns;
    if (own->openflow.fd < 0)
        return true;
    uint64_t running = 0;
    for (uint32_t i = 0; i < path->reach; i++)
        running += path->routes[i].state == TDM_ROUTE_RUNNING;
    uint64_t gather_ns = GATHER_MS * TDM_MILLISECOND + running * GATHER_NS_A_ROUTE;
    if (path->hurried || now_ns - own->sent_ns >= gather_ns)
        send_gathered(own, running > 0);
    struct tdm_openflow_listener listener = {own, counted, refused};
    if (!tdm_openflow_exchange(&own->openflow, &listener) || own->was_refused)
        start_afresh(own);
    path->wants_to_write = own->openflow.out_sent < own->openflow.out_released;
    path->has_gathered = own->openflow.out_released < own->openflow.out_len;
    return true;
}

const struct tdm_fast_path_kind tdm_switch_path = {
    .path = TDM_PATH_SWITCH,
    .size = sizeof(struct switch_path),
    .adds_a_second = 1024,
    .attend_ms = READ_MS,
    .busy_ms = SETTLE_MS / 5,
    .open = open_path,
    .close = close_path,
    .ready = ready,
    .add = add,
    .remove = remove_route,
    .remove_all = remove_all,
    .attend = attend,
};
