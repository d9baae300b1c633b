#include "match/blocklist.h"

#include <stdatomic.h>

#include "base/hash.h"

enum { SWEEP_BATCH = 256 };

struct key {
    uint8_t address[16];
    uint32_t family;
    uint32_t zeros[3]; /* DPDK compares keys of this length without a call */
};

struct tdm_blocklist {
    struct rte_hash *hash;
    tdm_block_watcher_fn *watcher;
    void *context;
    _Atomic uint32_t count, additions;
    _Atomic uint32_t until[TDM_BLOCKS_MAX]; /* by the key's position: its last second, or 0 */
    uint32_t reach, swept_at, cursor;
    uint32_t notes[TDM_BLOCKS_MAX];
};

struct tdm_blocklist *tdm_blocklist_create(tdm_block_watcher_fn *watcher, void *context)
{
    struct tdm_blocklist *list = calloc(1, sizeof *list);
    if (!list || !(list->hash = tdm_hash_create_shared(list, TDM_BLOCKS_MAX, sizeof(struct key)))) {
        free(list);
        return NULL;
    }
    list->watcher = watcher;
    list->context = context;
    return list;
}

void tdm_blocklist_destroy(struct tdm_blocklist *list)
{
    if (list)
        rte_hash_free(list->hash);
    free(list);
}

static struct key key_of(uint8_t family, const uint8_t *address)
{
    struct key key = {.family = family};
    memcpy(key.address, address, family == 4 ? 4 : 16);
    return key;
}

static struct key key_at(const struct tdm_blocklist *list, uint32_t position)
{
    void *key = NULL;
    rte_hash_get_key_with_position(list->hash, (int32_t)position, &key);
    return *(struct key *)key;
}

static struct tdm_prefix address_of(struct key key)
{
    struct tdm_prefix address = {.family = (uint8_t)key.family};
    memcpy(address.address, key.address, sizeof key.address);
    return address;
}

static void lift(struct tdm_blocklist *list, struct key key)
{
    int32_t position = rte_hash_del_key(list->hash, &key);
    if (position >= 0) {
        struct tdm_prefix address = address_of(key);
        list->watcher(list->context, &address, 0, &list->notes[position]);
        list->until[position] = 0;
        list->notes[position] = 0;
        list->count--;
        /* A reader that has just found the key may take its successor's time. It then drops one
         * more packet of an address that was blocked a moment ago. */
        rte_hash_free_key_with_position(list->hash, position);
    }
}

bool tdm_blocklist_set(struct tdm_blocklist *list, const struct tdm_prefix *address, uint32_t now,
                       uint32_t seconds, bool at_least)
{
    struct key key = key_of(address->family, address->address);
    if (seconds == 0) {
        lift(list, key);
        return true;
    }
    int32_t position = rte_hash_add_key(list->hash, &key);
    if (position < 0)
        return false;
    bool is_new = list->until[position] <= now;
    list->count += !list->until[position];
    uint32_t until = now + RTE_MIN(seconds, UINT32_MAX - now);
    if (!at_least || until > list->until[position]) {
        list->until[position] = until;
        list->watcher(list->context, address, seconds, &list->notes[position]);
    }
    list->additions += is_new;
    list->reach = RTE_MAX(list->reach, (uint32_t)position + 1);
    return true;
}

static bool holds(const struct tdm_blocklist *list, struct key key, uint32_t now)
{
    int32_t position = rte_hash_lookup(list->hash, &key);
    return position >= 0 && now <= list->until[position];
}

bool tdm_blocklist_holds(const struct tdm_blocklist *list, uint8_t family, const uint8_t *address,
                         uint32_t now)
{
    return list->count && holds(list, key_of(family, address), now);
}

bool tdm_blocklist_stops(const struct tdm_blocklist *list, const struct tdm_packet *packet,
                         uint32_t now)
{
    return list->count && (packet->flags & TDM_P_IP) &&
           (holds(list, key_of(packet->family, tdm_packet_src(packet)), now) ||
            holds(list, key_of(packet->family, tdm_packet_dst(packet)), now));
}

void tdm_blocklist_sweep(struct tdm_blocklist *list, uint32_t now)
{
    if (list->cursor == list->reach && list->swept_at != now) {
        list->swept_at = now;
        list->cursor = 0;
    }
    for (unsigned i = 0; i < SWEEP_BATCH && list->cursor < list->reach; i++, list->cursor++) {
        if (list->until[list->cursor] && list->until[list->cursor] < now)
            lift(list, key_at(list, list->cursor));
    }
}

uint32_t tdm_blocklist_count(const struct tdm_blocklist *list)
{
    return list->count;
}

uint32_t tdm_blocklist_additions(const struct tdm_blocklist *list)
{
    return list->additions;
}

uint32_t tdm_blocklist_next(const struct tdm_blocklist *list, uint32_t *cursor, uint32_t now,
                            struct tdm_prefix *address)
{
    while (*cursor < list->reach) {
        uint32_t position = (*cursor)++;
        if (list->until[position] && list->until[position] >= now) {
            *address = address_of(key_at(list, position));
            return RTE_MAX((uint32_t)list->until[position] - now, 1u);
        }
    }
    return 0;
}
