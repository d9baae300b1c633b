#include "offloader.h"

struct offloader offloader;

static void post(enum tdm_kind kind, uint32_t mark, const void *body, size_t len)
{
    struct tdm_header header = {.path = TDM_PATH_OFFLOADER,
                                .index = TDM_INDEX_ANSWER,
                                .kind = (uint8_t)kind,
                                .mark = mark,
                                .flow_id = offloader.id};
    rig_post(header, (struct frame){.data = (uint8_t *)body, .len = (uint32_t)len});
}

static struct {
    uint8_t bytes[TDM_FRAME_MAX];
    size_t len;
} tallies;

static void add_tally(const struct offloaded *route, enum tdm_tally_state state)
{
    struct tdm_tally tally = {route->order.route, (uint8_t)state, (uint8_t)offloader.path,
                              route->order.serial, route->traffic};
    tdm_tally_write(tallies.bytes + tallies.len, &tally);
    tallies.len += TDM_TALLY_LEN;
}

static void post_tallies(void)
{
    if (tallies.len)
        post(TDM_KIND_TALLIES, 0, tallies.bytes, tallies.len);
    tallies.len = 0;
}

static void remove_all(void)
{
    for (size_t i = 0; i < COUNT(offloader.routes); i++)
        offloader.routes[i].runs = false;
}

static void obey(const struct tdm_order *order)
{
    struct offloaded *route = &offloader.routes[order->route];
    if (order->action == TDM_ORDER_REMOVE_ALL) {
        remove_all();
        return;
    }
    if (route->order.serial != order->serial)
        *route = (struct offloaded){.order = *order};
    route->runs = order->action == TDM_ORDER_ADD && !offloader.refuses;
    if (order->action == TDM_ORDER_ADD)
        add_tally(route, route->runs ? TDM_TALLY_RUNNING : TDM_TALLY_REFUSED);
    else if (!offloader.slow)
        add_tally(route, TDM_TALLY_ENDED);
}

static void take(const struct tdm_message *message)
{
    if (offloader.deaf)
        return;
    if (message->header.flow_id != offloader.front_id)
        remove_all();
    offloader.front_id = message->header.flow_id;
    if (message->header.kind == TDM_KIND_HEARTBEAT)
        post(TDM_KIND_OFFER, *offloader.problem ? 0 : offloader.path, offloader.problem,
             strlen(offloader.problem));
    for (uint32_t at = 0; at < message->len; at += TDM_ORDER_LEN) {
        struct tdm_order order;
        assert_true(tdm_order_read(&order, message->body + at));
        obey(&order);
    }
    post_tallies();
}

void offloader_start(void)
{
    memset(&offloader, 0, sizeof offloader);
    offloader.id = 1;
    offloader.path = TDM_PATH_KERNEL;
    offloader.problem = "";
    rig.offloader = take;
}

unsigned offloader_count(void)
{
    unsigned count = 0;
    for (size_t i = 0; i < COUNT(offloader.routes); i++)
        count += offloader.routes[i].runs;
    return count;
}

struct offloaded *offloader_route(enum tdm_side side)
{
    struct offloaded *found = NULL;
    for (size_t i = side; i < COUNT(offloader.routes); i += 2) {
        assert_false(found && offloader.routes[i].runs);
        found = offloader.routes[i].runs ? &offloader.routes[i] : found;
    }
    assert_non_null(found);
    return found;
}

void offloader_carry(struct offloaded *route, uint64_t packets)
{
    route->traffic.packets += packets;
    route->traffic.bytes += 1000 * packets;
    rig.offloaded += packets;
    add_tally(route, TDM_TALLY_RUNNING);
    post_tallies();
    rig_settle();
}

void offloader_end(struct offloaded *route)
{
    route->runs = false;
    add_tally(route, TDM_TALLY_ENDED);
    post_tallies();
    rig_settle();
}
