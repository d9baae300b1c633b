#include "openflow.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/bytes.h"

/* Holds a meter and a rule for every route, and their deletion. */
enum { OUT_MAX = 8 << 20, REQUEST_MAX = 512, VERSION = 4, HEADER_LEN = 8 };

enum { HELLO = 0, ERROR = 1, ECHO_REQUEST = 2, ECHO_REPLY = 3, EXPERIMENTER = 4, FLOW_MOD = 14 };
enum { MULTIPART_REQUEST = 18, MULTIPART_REPLY = 19, METER_MOD = 29 };
enum { ONF = 0x4f4e4600, BUNDLE_CONTROL = 2300, BUNDLE_ADD = 2301 };
enum { ABOUT_FLOWS = 1, ABOUT_METERS = 9 };

/* Each field's class and number. Open vSwitch adds those of class 1. */
enum field {
    ETH_DST = 0x8000 << 7 | 3,
    ETH_SRC,
    ETH_TYPE,
    VLAN_VID,
    IP_PROTO = 0x8000 << 7 | 10,
    IPV4_SRC,
    TCP_SRC = 0x8000 << 7 | 13,
    UDP_SRC = 0x8000 << 7 | 15,
    IPV6_SRC = 0x8000 << 7 | 26,
    IP_FRAG = 1 << 7 | 26,
    HOP_LIMIT = 1 << 7 | 29,
    TCP_FLAGS = 1 << 7 | 34,
};

/* ovs/tandem_ovs/offloader.py has these too. The route's number is clear of the cookies' other
 * uses. */
enum { ROUTES_TABLE = 20, ONWARD_TABLE = 22, COOKIE_SHIFT = 32 };
#define ROUTE_COOKIE (UINT64_C(1) << 63)

#define ANY UINT32_MAX
enum { EVERY_TABLE = 0xff };

struct request {
    uint8_t bytes[REQUEST_MAX];
    size_t len;
};

static void put(struct request *request, const void *bytes, size_t len)
{
    memcpy(request->bytes + request->len, bytes, len);
    request->len += len;
}

static void put_number(struct request *request, uint64_t value, size_t len)
{
    uint8_t bytes[8];
    tdm_put64(bytes, value);
    put(request, bytes + sizeof bytes - len, len);
}

static void pad(struct request *request)
{
    put_number(request, 0, -request->len % 8);
}

/* Begins something that has a type and a length of two bytes each. */
static size_t open_item(struct request *request, uint16_t type)
{
    put_number(request, (uint32_t)type << 16, 4);
    return request->len - 4;
}

static void close_item(struct request *request, size_t start)
{
    tdm_put16(request->bytes + start + 2, (uint16_t)(request->len - start));
}

static void begin(struct request *request, uint8_t type, uint32_t id)
{
    request->len = 0;
    open_item(request, VERSION << 8 | type);
    put_number(request, id, 4);
}

static void submit(struct tdm_openflow *openflow, struct request *request)
{
    close_item(request, 0);
    if (openflow->fd >= 0 && openflow->out_len + request->len <= OUT_MAX)
        memcpy(openflow->out + openflow->out_len, request->bytes, request->len);
    openflow->out_len += request->len;
}

/* `type` is the kind of a control message, and 0 for any other. */
static void begin_about_bundle(struct request *request, uint32_t subject, uint16_t type)
{
    enum { BUNDLE_ID = 1, ATOMIC_AND_ORDERED = 3 };
    begin(request, EXPERIMENTER, 0);
    put_number(request, ONF, 4);
    put_number(request, subject, 4);
    put_number(request, BUNDLE_ID, 4);
    put_number(request, type, 2);
    put_number(request, ATOMIC_AND_ORDERED, 2);
}

/* The switch takes 50 messages in a turn, and if one has changed a rule, it then waits some 10 ms
 * for its other threads. With a bundle it waits once. */
static void submit_in_bundle(struct tdm_openflow *openflow, struct request *change)
{
    struct request request;
    close_item(change, 0);
    begin_about_bundle(&request, BUNDLE_ADD, 0);
    put(&request, change->bytes, change->len);
    submit(openflow, &request);
    openflow->has_bundle = true;
}

static void put_field(struct request *request, unsigned field, const void *value, size_t len)
{
    put_number(request, (uint32_t)field << 9 | len, 4);
    put(request, value, len);
}

static void put_masked(struct request *request, enum field field, uint16_t value, uint16_t mask,
                       size_t len)
{
    put_number(request, (uint32_t)field << 9 | 1 << 8 | 2 * len, 4);
    put_number(request, value, len);
    put_number(request, mask, len);
}

static unsigned source_port_field(const struct tdm_route_headers *headers)
{
    return headers->proto == IPPROTO_TCP ? TCP_SRC : UDP_SRC;
}

static void put_headers(struct request *request, const struct tdm_route_headers *headers)
{
    bool v4 = headers->family == 4;
    uint8_t type[2];
    tdm_put16(type, v4 ? TDM_ETHER_IPV4 : TDM_ETHER_IPV6);
    put_field(request, ETH_DST, headers->macs[0], 6);
    put_field(request, ETH_SRC, headers->macs[1], 6);
    put_field(request, VLAN_VID, headers->tag, 2);
    put_field(request, ETH_TYPE, type, 2);
    put_field(request, IP_PROTO, &headers->proto, 1);
    put_masked(request, IP_FRAG, 0, 1, 1);
    for (unsigned end = 0; end < 2; end++) {
        put_field(request, (v4 ? IPV4_SRC : IPV6_SRC) + end, headers->addresses[end], v4 ? 4 : 16);
        put_field(request, source_port_field(headers) + end, headers->ports[end], 2);
    }
    if (headers->ttl)
        put_field(request, HOP_LIMIT, &headers->ttl, 1);
    if (headers->proto == IPPROTO_TCP)
        put_masked(request, TCP_FLAGS, TDM_TCP_ACK,
                   TDM_TCP_ACK | TDM_TCP_SYN | TDM_TCP_FIN | TDM_TCP_RST, 2);
}

/* Without headers, it fits every rule. */
static void put_match(struct request *request, const struct tdm_route_headers *headers)
{
    enum { OXM = 1 };
    size_t start = open_item(request, OXM);
    if (headers)
        put_headers(request, headers);
    close_item(request, start);
    pad(request);
}

static void put_change(struct request *request, unsigned field, const uint8_t *from,
                       const uint8_t *to, size_t len)
{
    enum { SET_FIELD = 25 };
    if (memcmp(from, to, len) == 0)
        return;
    size_t start = open_item(request, SET_FIELD);
    put_field(request, field, to, len);
    pad(request);
    close_item(request, start);
}

static void put_short_item(struct request *request, uint16_t type, uint32_t value)
{
    size_t start = open_item(request, type);
    put_number(request, value, 4);
    close_item(request, start);
}

static void put_actions(struct request *request, const struct tdm_route_headers *from,
                        const struct tdm_route_headers *to)
{
    enum { APPLY_ACTIONS = 4, PUSH_VLAN = 17, POP_VLAN = 18 };
    size_t start = open_item(request, APPLY_ACTIONS);
    put_number(request, 0, 4);
    if (!tdm_get16(from->tag) && tdm_get16(to->tag))
        put_short_item(request, PUSH_VLAN, (uint32_t)TDM_ETHER_VLAN << 16);
    if (tdm_get16(to->tag))
        put_change(request, VLAN_VID, from->tag, to->tag, 2);
    else if (tdm_get16(from->tag))
        put_short_item(request, POP_VLAN, 0);
    for (unsigned end = 0; end < 2; end++) {
        put_change(request, ETH_DST + end, from->macs[end], to->macs[end], 6);
        put_change(request, IPV4_SRC + end, from->addresses[end], to->addresses[end], 4);
        put_change(request, source_port_field(to) + end, from->ports[end], to->ports[end], 2);
    }
    put_change(request, HOP_LIMIT, &from->ttl, &to->ttl, 1);
    close_item(request, start);
}

static void put_cookie(struct request *request, uint32_t route)
{
    bool every = route == TDM_EVERY_ROUTE;
    put_number(request, ROUTE_COOKIE | (every ? 0 : (uint64_t)route << COOKIE_SHIFT), 8);
    put_number(request, every ? ROUTE_COOKIE : UINT64_MAX, 8);
}

static void begin_flow_mod(struct request *request, uint32_t route, uint8_t table, uint8_t command)
{
    begin(request, FLOW_MOD, 0);
    put_cookie(request, route);
    put_number(request, table, 1);
    put_number(request, command, 1);
    put_number(request, 1, 6);   /* no timeouts, and the priority */
    put_number(request, ANY, 4); /* buffer, port and group */
    put_number(request, ANY, 4);
    put_number(request, ANY, 4);
    put_number(request, 0, 4); /* flags */
}

static uint32_t meter_of(uint32_t route)
{
    return route == TDM_EVERY_ROUTE ? ANY : route + 1;
}

void tdm_openflow_add_rule(struct tdm_openflow *openflow, const struct tdm_order *order,
                           bool metered)
{
    enum { ADD = 0, GOTO_TABLE = 1, METER = 6 };
    unsigned side = order->route % 2;
    struct request request;
    begin_flow_mod(&request, order->route, (uint8_t)(ROUTES_TABLE + side), ADD);
    put_match(&request, &order->arriving);
    if (metered)
        put_short_item(&request, METER, meter_of(order->route));
    put_actions(&request, &order->arriving, &order->leaving);
    put_short_item(&request, GOTO_TABLE, (ONWARD_TABLE + side) << 24);
    submit_in_bundle(openflow, &request);
}

void tdm_openflow_delete_rule(struct tdm_openflow *openflow, uint32_t route)
{
    enum { DELETE = 3 };
    struct request request;
    begin_flow_mod(&request, route, EVERY_TABLE, DELETE);
    put_match(&request, NULL);
    submit_in_bundle(openflow, &request);
}

/* A meter must have a band. This one's rate, in packets, cannot be reached. */
void tdm_openflow_add_meter(struct tdm_openflow *openflow, uint32_t route)
{
    enum { ADD = 0, IN_PACKETS = 2, WITH_STATS = 8, DROP = 1, RATE = 1 << 30 };
    struct request request;
    begin(&request, METER_MOD, 0);
    put_number(&request, ADD, 2);
    put_number(&request, IN_PACKETS | WITH_STATS, 2);
    put_number(&request, meter_of(route), 4);
    size_t band = open_item(&request, DROP);
    put_number(&request, RATE, 4);
    put_number(&request, 0, 8);
    close_item(&request, band);
    submit(openflow, &request);
}

void tdm_openflow_delete_meter(struct tdm_openflow *openflow, uint32_t route)
{
    enum { DELETE = 2 };
    struct request request;
    begin(&request, METER_MOD, 0);
    put_number(&request, DELETE << 16, 4);
    put_number(&request, meter_of(route), 4);
    submit(openflow, &request);
}

static void begin_question(struct request *request, uint16_t subject)
{
    begin(request, MULTIPART_REQUEST, 0);
    put_number(request, (uint64_t)subject << 48, 8);
}

void tdm_openflow_read_meters(struct tdm_openflow *openflow)
{
    struct request request;
    begin_question(&request, ABOUT_METERS);
    put_number(&request, (uint64_t)ANY << 32, 8);
    submit(openflow, &request);
}

void tdm_openflow_read_rule(struct tdm_openflow *openflow, uint32_t route)
{
    struct request request;
    begin_question(&request, ABOUT_FLOWS);
    put_number(&request, (uint32_t)EVERY_TABLE << 24, 4);
    put_number(&request, ANY, 4); /* port and group */
    put_number(&request, ANY, 4);
    put_number(&request, 0, 4);
    put_cookie(&request, route);
    put_match(&request, NULL);
    submit(openflow, &request);
}

static void take_counts(const struct tdm_openflow_listener *listener, const uint8_t *message,
                        size_t len)
{
    enum { BODY = 16, METER_LEN = 40, FLOW_LEN = 48 };
    bool meters = tdm_get16(message + HEADER_LEN) == ABOUT_METERS;
    size_t least = meters ? METER_LEN : FLOW_LEN;
    for (size_t at = BODY, item_len = least; at + least <= len && item_len >= least;
         at += item_len) {
        const uint8_t *item = message + at, *counts = item + (meters ? 16 : 32);
        uint32_t route = meters
                             ? tdm_get32(item) - 1
                             : (uint32_t)((tdm_get64(item + 24) & ~ROUTE_COOKIE) >> COOKIE_SHIFT);
        listener->counted(listener->context, route,
                          (struct tdm_traffic){tdm_get64(counts), tdm_get64(counts + 8)});
        item_len = tdm_get16(item + (meters ? 4 : 0));
    }
}

static void take(struct tdm_openflow *openflow, const struct tdm_openflow_listener *listener,
                 const uint8_t *message, size_t len)
{
    if (message[1] == ECHO_REQUEST) {
        struct request reply;
        begin(&reply, ECHO_REPLY, tdm_get32(message + 4));
        submit(openflow, &reply);
    } else if (message[1] == ERROR && len >= HEADER_LEN + 4) {
        listener->refused(listener->context, tdm_get16(message + 8), tdm_get16(message + 10));
    } else if (message[1] == MULTIPART_REPLY && len >= HEADER_LEN + 2) {
        take_counts(listener, message, len);
    }
}

static bool read_some(struct tdm_openflow *openflow, const struct tdm_openflow_listener *listener)
{
    ssize_t got;
    while ((got = recv(openflow->fd, openflow->in + openflow->in_len,
                       sizeof openflow->in - openflow->in_len, 0)) > 0) {
        size_t at = 0, end = openflow->in_len + (size_t)got;
        for (size_t len;
             end - at >= HEADER_LEN && (len = tdm_get16(openflow->in + at + 2)) <= end - at;
             at += len) {
            if (len < HEADER_LEN)
                return false;
            take(openflow, listener, openflow->in + at, len);
        }
        openflow->in_len = end - at;
        memmove(openflow->in, openflow->in + at, openflow->in_len);
    }
    return got < 0 && errno == EAGAIN;
}

static bool write_some(struct tdm_openflow *openflow)
{
    if (openflow->out_len > OUT_MAX)
        return false;
    while (openflow->out_sent < openflow->out_released) {
        ssize_t sent = send(openflow->fd, openflow->out + openflow->out_sent,
                            openflow->out_released - openflow->out_sent, MSG_NOSIGNAL);
        if (sent < 0)
            return errno == EAGAIN;
        openflow->out_sent += (size_t)sent;
    }
    if (openflow->out_sent) {
        openflow->out_len -= openflow->out_sent;
        memmove(openflow->out, openflow->out + openflow->out_sent, openflow->out_len);
        openflow->out_sent = openflow->out_released = 0;
    }
    return true;
}

bool tdm_openflow_release(struct tdm_openflow *openflow)
{
    enum { COMMIT = 4 };
    if (openflow->has_bundle) {
        struct request request;
        begin_about_bundle(&request, BUNDLE_CONTROL, COMMIT);
        submit(openflow, &request);
        openflow->has_bundle = false;
    }
    bool any = openflow->out_released < openflow->out_len;
    openflow->out_released = openflow->out_len;
    return any;
}

bool tdm_openflow_exchange(struct tdm_openflow *openflow,
                           const struct tdm_openflow_listener *listener)
{
    return read_some(openflow, listener) && write_some(openflow);
}

bool tdm_openflow_connect(struct tdm_openflow *openflow, const char *socket_path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, socket_path, sizeof address.sun_path - 1);
    openflow->in_len = 0;
    openflow->out = malloc(OUT_MAX); /* pages that are never used cost nothing */
    openflow->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (!openflow->out || openflow->fd < 0 ||
        connect(openflow->fd, (struct sockaddr *)&address, sizeof address) != 0) {
        int error = errno;
        tdm_openflow_close(openflow);
        errno = error;
        return false;
    }
    struct request hello;
    begin(&hello, HELLO, 0);
    submit(openflow, &hello);
    return true;
}

void tdm_openflow_close(struct tdm_openflow *openflow)
{
    if (openflow->fd >= 0)
        close(openflow->fd);
    free(openflow->out);
    openflow->fd = -1;
    openflow->out = NULL;
    openflow->has_bundle = false;
    openflow->out_sent = openflow->out_released = openflow->out_len = 0;
}
