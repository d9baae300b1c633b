#include "chain/neighbours.h"

#include <rte_random.h>

#include "base/bytes.h"
#include "base/hash.h"
#include "chain/copying.h"
#include "chain/gate.h"
#include "chain/shard.h"
#include "chain/trace.h"
#include "packet/checksum.h"

enum { SETS = 1024, WAYS = 4, FRESH_SECONDS = 30, ASKS_MAX = 3, MAC_PREFIX = 0x0254 };
enum { ARP_LEN = 28, ARP_REQUEST = 1, ARP_REPLY = 2, ETHERNET_MIN = 60, IP_LEN = 20 };

static const uint8_t arp_for_ipv4[] = {0, 1, 8, 0, TDM_MAC_LEN, 4};

struct key {
    uint32_t address;
    uint16_t vlan[TDM_VLANS_MAX];
    uint16_t side;
};

struct entry {
    struct key key;
    uint32_t used_at, fresh_until, next_ask;
    uint32_t asker;     /* the address of the last station that used it */
    uint32_t wanted_by; /* a bit for each other shard that has asked the first for it */
    uint8_t mac[TDM_MAC_LEN], asker_mac[TDM_MAC_LEN];
    bool known;
    uint8_t asks; /* that have had no answer */
};

/* From another shard to the first: a station and the address that it is looking for. */
struct question {
    uint32_t address, asker;
    unsigned shard;
    enum tdm_side side;
    uint16_t l3, vlan[TDM_VLANS_MAX];
    uint8_t asker_mac[TDM_MAC_LEN];
    uint8_t link[TDM_FRAME_MIN + TDM_VLANS_MAX * TDM_TAG_LEN];
};

/* From the first shard to another. */
struct news {
    struct key key;
    uint32_t fresh_until;
    uint8_t mac[TDM_MAC_LEN];
};

struct tdm_neighbours {
    uint64_t seed;
    struct entry sets[SETS][WAYS];
};

bool tdm_neighbours_init(struct tdm_chain *chain, struct tdm_error *error)
{
    if (chain->neighbours)
        return true;
    chain->neighbours = calloc(1, sizeof *chain->neighbours);
    if (!chain->neighbours)
        return tdm_fail(error, "out of memory");
    chain->neighbours->seed = rte_rand();
    return true;
}

struct tdm_neighbours *tdm_neighbours_copy(const struct tdm_neighbours *neighbours)
{
    struct tdm_neighbours *copy = malloc(sizeof *copy);
    if (copy)
        *copy = *neighbours;
    return copy;
}

void tdm_neighbours_destroy(struct tdm_neighbours *neighbours)
{
    free(neighbours);
}

bool tdm_address_parse(uint32_t *address, const char *text)
{
    uint8_t bytes[4];
    if (!text || inet_pton(AF_INET, text, bytes) != 1)
        return false;
    *address = tdm_get32(bytes);
    return true;
}

void tdm_neighbours_mac(uint32_t address, uint8_t mac[TDM_MAC_LEN])
{
    tdm_put16(mac, MAC_PREFIX);
    tdm_put32(mac + 2, address);
}

uint32_t tdm_neighbours_owner(const uint8_t mac[TDM_MAC_LEN])
{
    return tdm_get16(mac) == MAC_PREFIX ? tdm_get32(mac + 2) : 0;
}

const struct tdm_packet *tdm_tagging(struct tdm_tagging *tagging, uint16_t vlan)
{
    *tagging = (struct tdm_tagging){.like = {.data = tagging->frame,
                                             .l3 = TDM_FRAME_MIN + (vlan ? TDM_TAG_LEN : 0),
                                             .vlan = {vlan}}};
    tdm_put16(tagging->frame + 12, TDM_ETHER_VLAN);
    tdm_put16(tagging->frame + 14, vlan);
    return &tagging->like;
}

/* With `add`, an entry takes the place of one that never answered, or else of the least used. */
static struct entry *locate_key(struct tdm_chain *chain, struct key key, bool add)
{
    struct entry *set =
        chain->neighbours->sets[tdm_hash_bytes(&key, sizeof key, chain->neighbours->seed) % SETS];
    struct entry *least = set;
    for (struct entry *entry = set; entry < set + WAYS; entry++) {
        if (memcmp(&entry->key, &key, sizeof key) == 0)
            return entry;
        if (entry->known != least->known ? least->known : entry->used_at < least->used_at)
            least = entry;
    }
    if (add)
        *least = (struct entry){.key = key};
    return add ? least : NULL;
}

static struct entry *locate(struct tdm_chain *chain, const struct tdm_station *station,
                            uint32_t address, bool add)
{
    struct key key = {.address = address, .side = (uint16_t)station->side};
    memcpy(key.vlan, station->like->vlan, sizeof key.vlan);
    return locate_key(chain, key, add);
}

static void learn(struct entry *entry, const uint8_t mac[TDM_MAC_LEN], uint32_t fresh_until)
{
    memcpy(entry->mac, mac, TDM_MAC_LEN);
    entry->known = true;
    entry->asks = 0;
    entry->fresh_until = fresh_until;
}

static struct tdm_known_neighbour describe(const struct entry *entry)
{
    struct tdm_known_neighbour neighbour = {.address = entry->key.address, .side = entry->key.side};
    memcpy(neighbour.vlan, entry->key.vlan, sizeof neighbour.vlan);
    memcpy(neighbour.mac, entry->mac, TDM_MAC_LEN);
    return neighbour;
}

void tdm_neighbours_adopt(struct tdm_chain *chain, const struct tdm_known_neighbour *neighbour)
{
    struct key key = {.address = neighbour->address, .side = (uint16_t)neighbour->side};
    memcpy(key.vlan, neighbour->vlan, sizeof key.vlan);
    struct entry *entry = chain->neighbours ? locate_key(chain, key, true) : NULL;
    if (entry && chain->tracker.now >= entry->fresh_until) {
        learn(entry, neighbour->mac, 0);
        entry->used_at = chain->tracker.now;
        chain->arp_heard++;
    }
}

static void take_news(struct tdm_chain *chain, const void *data)
{
    const struct news *news = data;
    struct entry *entry = locate_key(chain, news->key, false);
    if (entry)
        learn(entry, news->mac, news->fresh_until);
    chain->arp_heard++;
}

/* A shard that misses this asks again within a second of needing to. */
static void tell_shards(struct tdm_chain *chain, const struct entry *entry, uint32_t shards)
{
    struct news news = {.key = entry->key, .fresh_until = entry->fresh_until};
    memcpy(news.mac, entry->mac, TDM_MAC_LEN);
    for (; shards; shards &= shards - 1)
        tdm_shard_post(chain, (unsigned)__builtin_ctz(shards), take_news, &news, sizeof news);
}

static void take_question(struct tdm_chain *chain, const void *data)
{
    struct question question = *(const struct question *)data;
    struct tdm_packet like = {.data = question.link, .l3 = question.l3};
    memcpy(like.vlan, question.vlan, sizeof like.vlan);
    struct tdm_station station = {.address = question.asker, .side = question.side, .like = &like};
    memcpy(station.mac, question.asker_mac, TDM_MAC_LEN);
    bool known = tdm_neighbours_find(chain, &station, question.address);
    struct entry *entry = locate(chain, &station, question.address, false);
    entry->wanted_by |= 1u << question.shard;
    if (known)
        tell_shards(chain, entry, 1u << question.shard);
}

static void ask_first_shard(struct tdm_chain *chain, const struct tdm_station *station,
                            uint32_t address)
{
    struct question question = {.address = address,
                                .asker = station->address,
                                .shard = chain->shard_index,
                                .side = station->side,
                                .l3 = RTE_MIN(station->like->l3, (uint16_t)sizeof question.link)};
    memcpy(question.vlan, station->like->vlan, sizeof question.vlan);
    memcpy(question.asker_mac, station->mac, TDM_MAC_LEN);
    memcpy(question.link, station->like->data, question.l3);
    tdm_shard_post(chain, 0, take_question, &question, sizeof question);
}

uint32_t tdm_station_link(const struct tdm_station *station, const uint8_t to[TDM_MAC_LEN],
                          uint16_t ether_type, uint8_t *frame)
{
    uint32_t len = station->like->l3;
    memcpy(frame, station->like->data, len);
    memcpy(frame, to, TDM_MAC_LEN);
    memcpy(frame + TDM_MAC_LEN, station->mac, TDM_MAC_LEN);
    tdm_put16(frame + len - 2, ether_type);
    return len;
}

/* A request has no `mac`. */
static void send_arp(struct tdm_chain *chain, const struct tdm_station *station, const uint8_t *mac,
                     uint32_t address, const struct tdm_buffer *cause)
{
    static const uint8_t everyone[TDM_MAC_LEN] = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
    uint8_t frame[ETHERNET_MIN] = {0};
    uint8_t *arp = frame + tdm_station_link(station, mac ? mac : everyone, TDM_ETHER_ARP, frame);
    memcpy(arp, arp_for_ipv4, sizeof arp_for_ipv4);
    tdm_put16(arp + 6, mac ? ARP_REPLY : ARP_REQUEST);
    memcpy(arp + 8, station->mac, TDM_MAC_LEN);
    tdm_put32(arp + 14, station->address);
    if (mac)
        memcpy(arp + 18, mac, TDM_MAC_LEN);
    tdm_put32(arp + 24, address);
    tdm_chain_emit(chain, frame, sizeof frame, station->side, cause);
}

void tdm_station_announce(struct tdm_chain *chain, const struct tdm_station *station)
{
    send_arp(chain, station, NULL, station->address, NULL);
}

bool tdm_neighbours_hear(struct tdm_chain *chain, const struct tdm_buffer *buffer, uint32_t address,
                         const uint8_t mac[TDM_MAC_LEN])
{
    const struct tdm_packet *packet = &buffer->packet;
    const uint8_t *arp = packet->data + packet->l3;
    if (packet->ether_type != TDM_ETHER_ARP || packet->len < packet->l3 + (uint32_t)ARP_LEN ||
        memcmp(arp, arp_for_ipv4, sizeof arp_for_ipv4) != 0 || (arp[8] & 1))
        return false;
    struct tdm_station station = {.address = address, .side = buffer->side, .like = packet};
    memcpy(station.mac, mac, TDM_MAC_LEN);
    uint32_t sender = tdm_get32(arp + 14);
    /* Only those who have been asked for are learnt, so a flood of ARP pushes nobody out. */
    struct entry *entry = sender ? locate(chain, &station, sender, false) : NULL;
    if (entry) {
        uint32_t fresh_until = chain->tracker.now + FRESH_SECONDS;
        bool is_news =
            entry->fresh_until != fresh_until || memcmp(entry->mac, arp + 8, TDM_MAC_LEN) != 0;
        learn(entry, arp + 8, fresh_until);
        if (is_news)
            tell_shards(chain, entry, entry->wanted_by);
        if (is_news && chain->copying) {
            struct tdm_known_neighbour neighbour = describe(entry);
            tdm_copying_note_neighbour(chain->copying, &neighbour);
        }
    }
    if (tdm_get32(arp + 24) != address)
        return false;
    if (sender == address && memcmp(arp + 8, mac, TDM_MAC_LEN) == 0)
        tdm_gate_note_rival(chain->gate);
    else if (tdm_get16(arp + 6) == ARP_REQUEST)
        send_arp(chain, &station, arp + 8, sender, buffer);
    return true;
}

/* A rehearsal takes it that a neighbour will answer, unless that has failed to. */
static const uint8_t *foresee_answer(const struct tdm_chain *copy, const struct entry *entry)
{
    char text[INET_ADDRSTRLEN];
    inet_ntop(AF_INET, &(uint32_t){htobe32(entry->key.address)}, text, sizeof text);
    bool silent = entry->asks == ASKS_MAX;
    tdm_trace_note(copy->slots[copy->rehearsed->slot], copy->rehearsed, "{ss}",
                   silent ? "no_answer_from" : "asks_for", text);
    return silent ? NULL : entry->mac;
}

const uint8_t *tdm_neighbours_find(struct tdm_chain *chain, const struct tdm_station *station,
                                   uint32_t address)
{
    uint32_t now = chain->tracker.now;
    struct entry *entry = locate(chain, station, address, true);
    entry->used_at = now;
    entry->asker = station->address;
    memcpy(entry->asker_mac, station->mac, TDM_MAC_LEN);
    if (now >= entry->fresh_until && now >= entry->next_ask && !chain->host.lossless) {
        entry->known &= entry->asks < ASKS_MAX;
        entry->asks += entry->asks < ASKS_MAX;
        entry->next_ask = now + 1;
        if (chain->shard_index && !chain->real)
            ask_first_shard(chain, station, address);
        else
            send_arp(chain, station, NULL, address, NULL);
    }
    if (entry->known)
        return entry->mac;
    return chain->real ? foresee_answer(chain, entry) : NULL;
}

static struct entry *numbered(const struct tdm_chain *chain, uint32_t number)
{
    return &chain->neighbours->sets[(number - 1) / WAYS][(number - 1) % WAYS];
}

bool tdm_neighbours_next(const struct tdm_chain *chain, uint32_t *cursor,
                         struct tdm_known_neighbour *neighbour)
{
    while (chain->neighbours && !chain->shard_index && *cursor < SETS * WAYS) {
        const struct entry *entry = numbered(chain, ++*cursor);
        if (entry->known) {
            *neighbour = describe(entry);
            return true;
        }
    }
    return false;
}

uint32_t tdm_neighbours_in_use(const struct tdm_chain *chain, enum tdm_side side,
                               const uint8_t mac[TDM_MAC_LEN])
{
    for (uint32_t number = 1; chain->neighbours && number <= SETS * WAYS; number++) {
        const struct entry *entry = numbered(chain, number);
        if (entry->known && entry->used_at == chain->tracker.now && entry->key.side == side &&
            !entry->key.vlan[1] && memcmp(entry->mac, mac, TDM_MAC_LEN) == 0)
            return number;
    }
    return 0;
}

bool tdm_neighbours_keep(struct tdm_chain *chain, uint32_t number, const uint8_t mac[TDM_MAC_LEN])
{
    const struct entry *entry = numbered(chain, number);
    if (!entry->known || entry->key.vlan[1] || memcmp(entry->mac, mac, TDM_MAC_LEN) != 0)
        return false;
    struct tdm_tagging tagging;
    struct tdm_station asker = {.address = entry->asker,
                                .side = entry->key.side,
                                .like = tdm_tagging(&tagging, entry->key.vlan[0])};
    memcpy(asker.mac, entry->asker_mac, TDM_MAC_LEN);
    return tdm_neighbours_find(chain, &asker, entry->key.address) != NULL;
}

void tdm_neighbours_mark_stale(struct tdm_chain *chain, const struct tdm_station *station,
                               uint32_t address)
{
    struct entry *entry = locate(chain, station, address, false);
    if (entry)
        entry->fresh_until = 0;
}

void tdm_station_send(struct tdm_chain *chain, const struct tdm_station *station,
                      const uint8_t mac[TDM_MAC_LEN], uint32_t to, uint8_t proto,
                      const uint8_t *body, uint32_t len, const struct tdm_buffer *cause)
{
    uint8_t frame[TDM_FRAME_MAX];
    uint32_t l3 = tdm_station_link(station, mac, TDM_ETHER_IPV4, frame);
    uint8_t *ip = frame + l3;
    memset(ip, 0, IP_LEN);
    ip[0] = 0x45;
    tdm_put16(ip + 2, (uint16_t)(IP_LEN + len));
    ip[6] = 0x40; /* don't fragment, so it needs no ID */
    ip[8] = 64;
    ip[9] = proto;
    tdm_put32(ip + 12, station->address);
    tdm_put32(ip + 16, to);
    memcpy(ip + IP_LEN, body, len);
    struct tdm_packet packet;
    tdm_packet_parse(&packet, frame, l3 + IP_LEN + len);
    tdm_checksum_fix(&packet);
    tdm_chain_emit(chain, frame, packet.len, station->side, cause);
}

bool tdm_station_answer_ping(struct tdm_chain *chain, const struct tdm_buffer *buffer,
                             const uint8_t mac[TDM_MAC_LEN])
{
    const struct tdm_packet *packet = &buffer->packet;
    if (!tdm_packet_is_icmp(packet) || !tdm_flow_is_opener(packet) ||
        (packet->flags & (TDM_P_L4_SUM_OK | TDM_P_BAD_SUM)) != TDM_P_L4_SUM_OK ||
        (packet->data[TDM_MAC_LEN] & 1))
        return false;
    struct tdm_station station = {
        .address = tdm_get32(tdm_packet_dst(packet)), .side = buffer->side, .like = packet};
    memcpy(station.mac, mac, TDM_MAC_LEN);
    uint8_t reply[TDM_FRAME_MAX];
    memcpy(reply, packet->data + packet->l4, packet->end - packet->l4);
    reply[0] = 0;
    tdm_station_send(chain, &station, packet->data + TDM_MAC_LEN, tdm_get32(tdm_packet_src(packet)),
                     IPPROTO_ICMP, reply, packet->end - packet->l4, buffer);
    return true;
}
