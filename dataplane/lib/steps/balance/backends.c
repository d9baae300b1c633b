#include "steps/balance/backends.h"

#include <math.h>

#include <rte_random.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/control.h"
#include "base/hash.h"

enum { TCP_LEN = 20, PING_LEN = 8, FIRST_PROBE_PORT = 32768 };

static bool read_backend(struct tdm_backend *backend, json_t *config)
{
    const char *address = NULL, *side = NULL;
    int port = 0, weight = 1, draining = false;
    json_unpack(config, "{ss si s?i s?b s?s}", "address", &address, "port", &port, "weight",
                &weight, "drain", &draining, "side", &side);
    *backend = (struct tdm_backend){.at.port = (uint16_t)port,
                                    .weight = (unsigned)weight,
                                    .draining = draining,
                                    .up = true,
                                    .only_side = !side                         ? TDM_SIDE_UNKNOWN
                                                 : strcmp(side, "inside") == 0 ? TDM_INSIDE
                                                                               : TDM_OUTSIDE,
                                    .side = TDM_SIDE_UNKNOWN};
    return tdm_address_parse(&backend->at.address, address) && port > 0 && weight > 0;
}

static bool read_gateway(struct tdm_backends *backends, const json_t *config)
{
    uint32_t address;
    if (!config)
        return true;
    if (!tdm_address_parse(&address, json_string_value(json_object_get(config, "to"))))
        return false;
    backends->parted = true;
    backends->retags = json_is_true(json_object_get(config, "retags"));
    tdm_neighbours_mac(address, backends->gateway_mac);
    return true;
}

bool tdm_backends_init(struct tdm_backends *backends, struct tdm_chain *chain, const json_t *config)
{
    const char *address, *check;
    int port, check_port, interval_ms, fall, rise, vlan = 0;
    json_t *list;
    if (json_unpack((json_t *)config, "{ss si so s{ss si si si si s?i}}", "address", &address,
                    "port", &port, "backends", &list, "check", "kind", &check, "port", &check_port,
                    "interval_ms", &interval_ms, "fall", &fall, "rise", &rise, "vlan",
                    &vlan) != 0 ||
        json_array_size(list) > TDM_BACKENDS_MAX || interval_ms < 1)
        return false;
    *backends = (struct tdm_backends){.chain = chain,
                                      .virtual.port = (uint16_t)port,
                                      .count = (unsigned)json_array_size(list),
                                      .check = strcmp(check, "tcp") == 0    ? TDM_CHECK_TCP
                                               : strcmp(check, "ping") == 0 ? TDM_CHECK_PING
                                                                            : TDM_CHECK_NONE,
                                      .check_port = (uint16_t)check_port,
                                      .fall = (unsigned)fall,
                                      .rise = (unsigned)rise,
                                      .interval_ns = (uint64_t)interval_ms * TDM_MILLISECOND};
    tdm_tagging(&backends->tagging, (uint16_t)vlan);
    bool valid = tdm_address_parse(&backends->virtual.address, address) &&
                 read_gateway(backends, json_object_get(config, "beside"));
    tdm_neighbours_mac(backends->virtual.address, backends->mac);
    for (unsigned i = 0; valid && i < backends->count; i++)
        valid = read_backend(&backends->each[i], json_array_get(list, i));
    return valid;
}

struct tdm_backend *tdm_backends_find(struct tdm_backends *backends, struct tdm_endpoint at)
{
    for (unsigned i = 0; i < backends->count; i++) {
        if (backends->each[i].at.address == at.address && backends->each[i].at.port == at.port)
            return &backends->each[i];
    }
    return NULL;
}

bool tdm_backends_has_address(const struct tdm_backends *backends, uint32_t address)
{
    for (unsigned i = 0; i < backends->count; i++) {
        if (backends->each[i].at.address == address)
            return true;
    }
    return false;
}

static uint64_t those_down(const struct tdm_backends *backends)
{
    uint64_t down = 0;
    for (unsigned i = 0; i < backends->count; i++)
        down |= (uint64_t)!backends->each[i].up << i;
    return down;
}

void tdm_backends_adopt(struct tdm_backends *backends, struct tdm_backends *old)
{
    for (struct tdm_backend *now = backends->each; now < backends->each + backends->count; now++) {
        struct tdm_backend *was = tdm_backends_find(old, now->at);
        if (!was)
            continue;
        was->weight = now->weight;
        was->draining = now->draining;
        was->only_side = now->only_side;
        *now = *was;
        now->up |= backends->check == TDM_CHECK_NONE;
        now->awaited = now->unsent = false;
    }
    backends->followed = those_down(backends);
}

struct tdm_backend *tdm_backends_pick(struct tdm_backends *backends, struct tdm_endpoint client)
{
    struct tdm_backend *best = NULL;
    double best_score = 0;
    for (struct tdm_backend *each = backends->each; each < backends->each + backends->count;
         each++) {
        if (!each->up || each->draining || each->blocked)
            continue;
        uint32_t key[] = {client.address, client.port, each->at.address, each->at.port};
        double uniform = ((double)(tdm_hash_bytes(key, sizeof key, 0) >> 12) + 0.5) * 0x1p-52;
        double score = each->weight / -log(uniform);
        if (score > best_score) {
            best = each;
            best_score = score;
        }
    }
    return best;
}

void tdm_backends_publish(const struct tdm_backends *backends)
{
    backends->health->down = those_down(backends);
}

void tdm_backends_follow(struct tdm_backends *backends)
{
    uint64_t down = backends->health->down;
    if (down == backends->followed)
        return;
    backends->followed = down;
    for (unsigned i = 0; i < backends->count; i++)
        backends->each[i].up = !(down >> i & 1);
}

static void record(const struct tdm_backends *backends, struct tdm_backend *backend, bool healthy)
{
    backend->awaited = backend->unsent = false;
    backend->streak = healthy == backend->up ? 0 : backend->streak + 1;
    if (backend->streak >= (backend->up ? backends->fall : backends->rise)) {
        backend->up = healthy;
        backend->streak = 0;
        backend->failures += !healthy;
        tdm_backends_publish(backends);
    }
}

static struct tdm_station station(const struct tdm_backends *backends, enum tdm_side side)
{
    struct tdm_station result = {backends->virtual.address, {0}, side, &backends->tagging.like};
    memcpy(result.mac, backends->mac, TDM_MAC_LEN);
    return result;
}

static uint16_t checked_port(const struct tdm_backends *backends, const struct tdm_backend *backend)
{
    return backends->check_port ? backends->check_port : backend->at.port;
}

static void send_segment(const struct tdm_backends *backends, const struct tdm_backend *backend,
                         enum tdm_side side, const uint8_t *mac, uint8_t flags)
{
    uint8_t tcp[TCP_LEN] = {[12] = TCP_LEN / 4 << 4, [13] = flags, [14] = 0x10};
    tdm_put16(tcp, backend->probe_port);
    tdm_put16(tcp + 2, checked_port(backends, backend));
    tdm_put32(tcp + 4, backend->probe_seq + (flags == TDM_TCP_RST));
    struct tdm_station from = station(backends, side);
    tdm_station_send(backends->chain, &from, mac, backend->at.address, IPPROTO_TCP, tcp, sizeof tcp,
                     NULL);
}

/* It stays unsent until ARP has shown where the back end is. */
static void send_check(struct tdm_backends *backends, struct tdm_backend *backend)
{
    if (tdm_rewrite_is_blocked(backends->chain, backend->at.address))
        return;
    for (unsigned side = TDM_INSIDE; side <= TDM_OUTSIDE && backend->unsent; side++) {
        struct tdm_station from = station(backends, side);
        const uint8_t *mac = backend->side == (side ^ 1) || backend->only_side == (side ^ 1)
                                 ? NULL
                                 : tdm_neighbours_find(backends->chain, &from, backend->at.address);
        if (!mac)
            continue;
        backend->unsent = false;
        uint8_t ping[PING_LEN] = {8};
        tdm_put32(ping + 4, backend->probe_seq);
        if (backends->check == TDM_CHECK_TCP)
            send_segment(backends, backend, side, mac, TDM_TCP_SYN);
        else
            tdm_station_send(backends->chain, &from, mac, backend->at.address, IPPROTO_ICMP, ping,
                             sizeof ping, NULL);
    }
}

static void start_check(struct tdm_backends *backends, struct tdm_backend *backend)
{
    if (backend->awaited) {
        record(backends, backend, false);
        for (unsigned side = TDM_INSIDE; side <= TDM_OUTSIDE; side++) {
            struct tdm_station from = station(backends, side);
            tdm_neighbours_mark_stale(backends->chain, &from, backend->at.address);
        }
        backend->side = TDM_SIDE_UNKNOWN;
    }
    backend->awaited = backend->unsent = true;
    backend->probe_seq = (uint32_t)rte_rand();
    backend->probe_port = (uint16_t)(FIRST_PROBE_PORT + rte_rand_max(FIRST_PROBE_PORT));
}

void tdm_backends_poll(struct tdm_backends *backends, uint64_t now_ns)
{
    bool due = now_ns >= backends->next_check_ns;
    if (backends->check == TDM_CHECK_NONE || backends->chain->host.lossless ||
        backends->chain->shard_index || backends->chain->silent ||
        (!due && backends->arp_heard == backends->chain->arp_heard))
        return;
    backends->arp_heard = backends->chain->arp_heard;
    if (due)
        backends->next_check_ns = now_ns + backends->interval_ns;
    for (unsigned i = 0; i < backends->count; i++) {
        if (due)
            start_check(backends, &backends->each[i]);
        send_check(backends, &backends->each[i]);
    }
}

void tdm_backends_announce(const struct tdm_backends *backends)
{
    for (unsigned side = TDM_INSIDE; side <= TDM_OUTSIDE; side++) {
        struct tdm_station own = station(backends, side);
        tdm_station_announce(backends->chain, &own);
    }
}

static bool answers(const struct tdm_backends *backends, const struct tdm_backend *backend,
                    const struct tdm_packet *packet)
{
    const uint8_t *header = packet->data + packet->l4;
    if (!backend->awaited || tdm_get32(tdm_packet_src(packet)) != backend->at.address)
        return false;
    if (backends->check == TDM_CHECK_PING)
        return tdm_packet_is_icmp(packet) && packet->dport == 0 &&
               tdm_get32(header + 4) == backend->probe_seq;
    return (tdm_packet_tcp_flags(packet) & TDM_TCP_ACK) && packet->dport == backend->probe_port &&
           packet->sport == checked_port(backends, backend) &&
           tdm_get32(header + 8) == backend->probe_seq + 1;
}

bool tdm_backends_may_answer(const struct tdm_backends *backends, const struct tdm_packet *packet)
{
    /* Clients' packets need no search: no check comes from a port below FIRST_PROBE_PORT. */
    if (!tdm_packet_is_bare_ip(packet) || packet->family != 4 ||
        tdm_get32(tdm_packet_dst(packet)) != backends->virtual.address ||
        (packet->dport < FIRST_PROBE_PORT && !tdm_packet_is_icmp(packet)))
        return false;
    return tdm_backends_has_address(backends, tdm_get32(tdm_packet_src(packet)));
}

bool tdm_backends_hear(struct tdm_backends *backends, const struct tdm_buffer *buffer)
{
    const struct tdm_packet *packet = &buffer->packet;
    if (packet->ether_type == TDM_ETHER_ARP)
        return tdm_neighbours_hear(backends->chain, buffer, backends->virtual.address,
                                   backends->mac);
    if (!tdm_backends_may_answer(backends, packet) || (packet->flags & TDM_P_BAD_SUM))
        return false;
    for (struct tdm_backend *each = backends->each; each < backends->each + backends->count;
         each++) {
        if (each->only_side == (buffer->side ^ 1) || !answers(backends, each, packet))
            continue;
        uint8_t flags = tdm_packet_tcp_flags(packet);
        if (flags & TDM_TCP_SYN)
            send_segment(backends, each, buffer->side, packet->data + TDM_MAC_LEN, TDM_TCP_RST);
        each->side = buffer->side;
        record(backends, each, backends->check == TDM_CHECK_PING || (flags & TDM_TCP_SYN));
        return true;
    }
    return false;
}

json_t *tdm_backends_report(const struct tdm_backends *backends)
{
    json_t *list = json_array();
    for (unsigned i = 0; i < backends->count; i++) {
        const struct tdm_backend *each = &backends->each[i];
        char text[INET_ADDRSTRLEN];
        inet_ntop(AF_INET, &(uint32_t){htobe32(each->at.address)}, text, sizeof text);
        json_t *out =
            json_pack("{ss si si sb sb}", "address", text, "port", each->at.port, "weight",
                      (int)each->weight, "up", each->up, "draining", each->draining);
        tdm_json_set_count(out, "active", each->active);
        tdm_json_set_count(out, "connections", each->connections);
        tdm_json_set_count(out, "failures", each->failures);
        json_array_append_new(list, out);
    }
    return list;
}
