#include "steps/nat/bindings.h"

#include <rte_random.h>

#include "base/hash.h"

enum { PROTOCOLS = TDM_NAT_PROTOCOLS, PORTS = TDM_NAT_PORTS, BINDINGS = PROTOCOLS * PORTS };
enum { FIRST_HIGH_PORT = 1024, RELEASED_A_SECOND = PORTS / 8 };
enum { PEER_SETS = 1 << 16, PEER_WAYS = 4, SWEEP_BATCH = 256, SWEEP_SECONDS = 5 };

struct key {
    uint32_t address;
    uint16_t port, vlan;
    uint32_t proto;
};

struct peer_key {
    uint32_t address;
    uint16_t port, generation;
    uint32_t proto;
};

struct peer {
    struct peer_key key;
    uint32_t expires;
};

struct tdm_bindings {
    struct rte_hash *by_inside;
    struct tdm_journal *journal;
    struct tdm_claims *claims; /* NULL unless it is shared */
    uint32_t address, released_at;
    uint8_t shard;
    uint64_t seed;
    uint32_t count, cursor, next_sweep;
    /* A search that has failed is not repeated within the second, for low ports or for high. */
    uint32_t full_until[PROTOCOLS][2];
    struct tdm_binding by_port[BINDINGS];
    struct peer peers[PEER_SETS][PEER_WAYS];
};

struct tdm_bindings *tdm_bindings_create(struct tdm_journal *journal)
{
    struct tdm_bindings *table = calloc(1, sizeof *table);
    if (!table || !(table->by_inside = tdm_hash_create(table, BINDINGS, sizeof(struct key)))) {
        free(table);
        return NULL;
    }
    table->journal = journal;
    table->seed = rte_rand();
    return table;
}

void tdm_bindings_destroy(struct tdm_bindings *table)
{
    if (table)
        rte_hash_free(table->by_inside);
    free(table);
}

void tdm_bindings_share(struct tdm_bindings *table, struct tdm_claims *claims, unsigned shard,
                        uint32_t address)
{
    table->claims = claims;
    table->shard = (uint8_t)shard;
    table->address = address;
}

static unsigned space(uint8_t proto)
{
    return proto == IPPROTO_TCP ? 0 : proto == IPPROTO_UDP ? 1 : 2;
}

static struct tdm_binding *entry(struct tdm_bindings *table, uint8_t proto, uint16_t port)
{
    return &table->by_port[space(proto) * PORTS + port];
}

static struct tdm_claim *claim_at(const struct tdm_bindings *table, uint8_t proto, uint16_t port)
{
    return &table->claims->each[space(proto) * PORTS + port];
}

/* NULL unless other shards are to know of the binding. */
static struct tdm_claim *claim_of(const struct tdm_bindings *table,
                                  const struct tdm_binding *binding)
{
    return table->claims && !binding->forwarded ? claim_at(table, binding->proto, binding->port)
                                                : NULL;
}

static struct tdm_binding *look_up(const struct tdm_bindings *table, struct key key)
{
    void *found = NULL;
    return rte_hash_lookup_data(table->by_inside, &key, &found) >= 0 ? found : NULL;
}

static struct key key_of(const struct tdm_binding *binding)
{
    return (struct key){binding->inside.address, binding->inside.port, binding->vlan,
                        binding->proto};
}

void tdm_bindings_remove(struct tdm_bindings *table, struct tdm_binding *binding)
{
    struct key key = key_of(binding);
    if (look_up(table, key) == binding) /* two ports may be forwarded to one endpoint */
        rte_hash_del_key(table->by_inside, &key);
    if (binding->journal_place)
        tdm_journal_erase(table->journal, binding->journal_place);
    if (claim_of(table, binding))
        tdm_claim_release(claim_of(table, binding));
    memset(table->full_until[space(binding->proto)], 0, sizeof table->full_until[0]);
    *binding = (struct tdm_binding){.generation = (uint16_t)(binding->generation + 1)};
    table->count--;
}

static struct tdm_binding *if_live(struct tdm_bindings *table, struct tdm_binding *binding,
                                   uint32_t now)
{
    if (!binding || !binding->proto)
        return NULL;
    if (binding->forwarded || binding->flows || now <= binding->expires)
        return binding;
    tdm_bindings_remove(table, binding);
    return NULL;
}

struct tdm_binding *tdm_bindings_by_port(struct tdm_bindings *table, uint8_t proto, uint16_t port,
                                         uint32_t now)
{
    return if_live(table, entry(table, proto, port), now);
}

const struct tdm_binding *tdm_bindings_of_any_shard(struct tdm_bindings *table, uint8_t proto,
                                                    uint16_t port, uint32_t now,
                                                    struct tdm_binding *copy)
{
    const struct tdm_binding *own = tdm_bindings_by_port(table, proto, port, now);
    struct tdm_claim_holder holder;
    if (own || !table->claims || !tdm_claim_read(claim_at(table, proto, port), &holder))
        return own;
    *copy = (struct tdm_binding){.inside = holder.inside,
                                 .expires = holder.hairpins_until,
                                 .port = port,
                                 .vlan = holder.vlan,
                                 .proto = proto,
                                 .has_mac = holder.has_mac,
                                 .shard = (uint8_t)holder.shard};
    memcpy(copy->mac, holder.mac, TDM_MAC_LEN);
    return copy;
}

unsigned tdm_bindings_shard_of(const struct tdm_bindings *table, uint8_t proto, uint16_t port)
{
    return tdm_claim_shard(claim_at(table, proto, port));
}

bool tdm_bindings_is_taken(struct tdm_bindings *table, uint8_t proto, uint16_t port, uint32_t now)
{
    return tdm_bindings_by_port(table, proto, port, now) ||
           (table->claims && tdm_bindings_shard_of(table, proto, port) != TDM_NO_SHARD);
}

struct tdm_binding *tdm_bindings_by_inside(struct tdm_bindings *table, uint8_t proto,
                                           struct tdm_endpoint inside, uint16_t vlan, uint32_t now)
{
    struct key key = {inside.address, inside.port, vlan, proto};
    struct tdm_binding *binding = if_live(table, look_up(table, key), now);
    key.vlan = TDM_ANY_VLAN;
    return binding ? binding : look_up(table, key);
}

static struct tdm_binding *bind_port(struct tdm_bindings *table, uint8_t proto, uint16_t port,
                                     struct tdm_endpoint inside, uint16_t vlan)
{
    struct tdm_binding *binding = entry(table, proto, port);
    *binding = (struct tdm_binding){.inside = inside,
                                    .port = port,
                                    .vlan = vlan,
                                    .generation = binding->generation,
                                    .proto = proto,
                                    .shard = table->shard};
    struct key key = key_of(binding);
    rte_hash_add_key_data(table->by_inside, &key, binding); /* it has room for every port */
    table->count++;
    return binding;
}

/* A free port from `first` to `last`, or 0. The search starts at random (RFC 6056). */
static uint16_t search(struct tdm_bindings *table, uint8_t proto, uint16_t wanted, uint32_t first,
                       uint32_t last, uint32_t now)
{
    uint32_t *full_until = &table->full_until[space(proto)][last >= FIRST_HIGH_PORT];
    if (first > last)
        return 0;
    if (wanted >= first && wanted <= last && !tdm_bindings_is_taken(table, proto, wanted, now))
        return wanted;
    uint32_t span = last - first + 1, start = (uint32_t)rte_rand_max(span);
    uint16_t other = 0;
    for (uint32_t i = 0; i < span && now >= *full_until; i++) {
        uint16_t port = (uint16_t)(first + (start + i) % span);
        if (tdm_bindings_is_taken(table, proto, port, now))
            continue;
        if (port % 2 == wanted % 2)
            return port;
        other = port;
    }
    if (!other)
        *full_until = now + 1;
    return other;
}

uint16_t tdm_bindings_choose_port(struct tdm_bindings *table, uint8_t proto, uint16_t own_port,
                                  const uint16_t range[2], uint32_t now)
{
    bool split = range[0] == 1 && range[1] >= FIRST_HIGH_PORT;
    uint16_t port = 0;
    if (split && own_port < FIRST_HIGH_PORT)
        port = search(table, proto, own_port, 1, FIRST_HIGH_PORT - 1, now);
    if (!port)
        port = search(table, proto, own_port, split ? FIRST_HIGH_PORT : range[0], range[1], now);
    return port;
}

struct tdm_binding *tdm_bindings_add(struct tdm_bindings *table, uint8_t proto,
                                     struct tdm_endpoint inside, uint16_t vlan,
                                     const uint16_t range[2], uint32_t now)
{
    struct tdm_claim_holder holder = {.shard = table->shard, .inside = inside, .vlan = vlan};
    uint16_t port;
    do /* another shard may take it first */
        port = tdm_bindings_choose_port(table, proto, inside.port, range, now);
    while (port && table->claims && !tdm_claim_make(claim_at(table, proto, port), &holder));
    struct tdm_binding *binding = port ? bind_port(table, proto, port, inside, vlan) : NULL;
    if (binding)
        binding->expires = now;
    return binding;
}

void tdm_bindings_forward(struct tdm_bindings *table, uint8_t proto, uint16_t port,
                          struct tdm_endpoint inside, uint16_t vlan)
{
    struct tdm_binding *binding = entry(table, proto, port);
    if (binding->forwarded && binding->inside.address == inside.address &&
        binding->inside.port == inside.port && binding->vlan == vlan) {
        struct key key = key_of(binding);
        rte_hash_add_key_data(table->by_inside, &key, binding);
        return;
    }
    if (binding->proto)
        tdm_bindings_remove(table, binding);
    bind_port(table, proto, port, inside, vlan)->forwarded = true;
}

void tdm_bindings_note_mac(struct tdm_bindings *table, struct tdm_binding *binding,
                           const uint8_t mac[TDM_MAC_LEN], bool known)
{
    memcpy(binding->mac, mac, TDM_MAC_LEN);
    binding->has_mac = known;
    if (!claim_of(table, binding))
        return;
    struct tdm_claim_holder holder = {.vlan = binding->vlan, .has_mac = known};
    memcpy(holder.mac, mac, TDM_MAC_LEN);
    tdm_claim_update(claim_of(table, binding), &holder);
}

/* Its entry, or else the one that would give way to it. */
static struct peer *find_peer(struct tdm_bindings *table, const struct peer_key *key)
{
    struct peer *set = table->peers[tdm_hash_bytes(key, sizeof *key, table->seed) % PEER_SETS];
    struct peer *oldest = set;
    for (struct peer *peer = set; peer < set + PEER_WAYS; peer++) {
        if (memcmp(&peer->key, key, sizeof *key) == 0)
            return peer;
        if (peer->expires < oldest->expires)
            oldest = peer;
    }
    return oldest;
}

void tdm_bindings_note_peer(struct tdm_bindings *table, const struct tdm_binding *binding,
                            uint32_t peer, uint32_t expires)
{
    struct peer_key key = {peer, binding->port, binding->generation, binding->proto};
    *find_peer(table, &key) = (struct peer){key, expires};
    if (peer == table->address && claim_of(table, binding))
        claim_of(table, binding)->hairpins_until = expires;
}

bool tdm_bindings_knows_peer(struct tdm_bindings *table, const struct tdm_binding *binding,
                             uint32_t peer, uint32_t now)
{
    if (binding->shard != table->shard)
        return peer == table->address && now <= binding->expires;
    struct peer_key key = {peer, binding->port, binding->generation, binding->proto};
    const struct peer *found = find_peer(table, &key);
    return memcmp(&found->key, &key, sizeof key) == 0 && now <= found->expires;
}

struct tdm_binding *tdm_bindings_next(struct tdm_bindings *table, uint32_t *cursor)
{
    while (table->count && *cursor < BINDINGS) {
        struct tdm_binding *binding = &table->by_port[(*cursor)++];
        if (binding->proto)
            return binding;
    }
    return NULL;
}

/* A shard finds its own expired bindings as it searches for a port, but not those of the others. So
 * each goes through the range by the clock, however seldom its loop turns. */
static void release_expired(struct tdm_bindings *table, const uint16_t range[2], uint32_t now)
{
    uint32_t parts = (uint32_t)(range[1] - range[0]) / RELEASED_A_SECOND + 1;
    uint32_t first = range[0] + now % parts * RELEASED_A_SECOND;
    uint32_t last = RTE_MIN(first + RELEASED_A_SECOND - 1, (uint32_t)range[1]);
    table->released_at = now;
    for (uint32_t base = 0; base < BINDINGS; base += PORTS) {
        for (uint32_t port = first; port <= last; port++)
            if_live(table, &table->by_port[base + port], now);
    }
}

void tdm_bindings_sweep(struct tdm_bindings *table, const uint16_t range[2], uint32_t now)
{
    if (table->claims && table->count && table->released_at != now)
        release_expired(table, range, now);
    if (!table->count || now < table->next_sweep)
        return;
    for (unsigned i = 0; i < SWEEP_BATCH; i++)
        if_live(table, &table->by_port[table->cursor++], now);
    table->cursor %= BINDINGS;
    if (table->cursor == 0)
        table->next_sweep = now + SWEEP_SECONDS;
}

uint32_t tdm_bindings_count(const struct tdm_bindings *table)
{
    return table->count;
}
