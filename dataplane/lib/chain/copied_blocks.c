/* Timed blocks among members. The latest order about an address holds, in whatever order they
 * arrive, so each is remembered with its stamp. That goes for a lifting too: otherwise a member
 * that had missed it would bring the block back with its next full copy. */
#include "chain/copying_state.h"

#include <rte_random.h>

#include "base/hash.h"
#include "match/blocklist.h"

enum { WAYS = 8, SETS = 2 * TDM_BLOCKS_MAX / WAYS };

struct order {
    uint64_t stamp; /* 0 if the place is free */
    uint8_t address[16], family;
    bool lifts;
};

/* A cache, in which the oldest order gives way. */
struct block_orders {
    uint64_t seed;
    struct order orders[SETS * WAYS];
};

struct block_orders *tdm_block_orders_create(void)
{
    struct block_orders *orders = calloc(1, sizeof *orders);
    if (orders)
        orders->seed = rte_rand();
    return orders;
}

static size_t length_of(const struct tdm_prefix *address)
{
    return address->family == 4 ? 4 : 16;
}

static bool is_about(const struct order *order, const struct tdm_prefix *address)
{
    return order->family == address->family &&
           memcmp(order->address, address->address, length_of(address)) == 0;
}

/* The order about this address, or else the place for one. */
static struct order *place_of(const struct tdm_copying *copying, const struct tdm_prefix *address)
{
    struct block_orders *all = copying->block_orders;
    struct order *set =
        &all->orders[tdm_hash_bytes(address->address, length_of(address), all->seed) % SETS * WAYS];
    struct order *oldest = set;
    for (struct order *order = set; order < set + WAYS; order++) {
        if (is_about(order, address))
            return order;
        if (order->stamp < oldest->stamp)
            oldest = order;
    }
    return oldest;
}

static struct order latest_about(const struct tdm_copying *copying,
                                 const struct tdm_prefix *address)
{
    const struct order *order = place_of(copying, address);
    return is_about(order, address) ? *order : (struct order){0};
}

static void remember(struct tdm_copying *copying, const struct tdm_copied_block *block)
{
    struct order *order = place_of(copying, &block->address);
    *order = (struct order){
        .stamp = block->ordered, .family = block->address.family, .lifts = !block->seconds};
    memcpy(order->address, block->address.address, length_of(&block->address));
}

void tdm_copying_note_block(struct tdm_copying *copying, const struct tdm_prefix *address,
                            uint32_t seconds, bool at_least)
{
    if (copying->giving)
        return;
    struct tdm_copy_item item = {
        .kind = TDM_COPY_BLOCK,
        .block = {*address, tdm_copying_new_stamp(copying), seconds, at_least}};
    remember(copying, &item.block);
    tdm_copying_note(copying, &item);
}

void tdm_copying_give_block(struct tdm_copying *copying, const struct tdm_copied_block *block)
{
    struct order latest = latest_about(copying, &block->address);
    bool newer = block->ordered > latest.stamp;
    /* A rule's block only ever lengthens another. So does one from before a restart. */
    bool lengthens =
        block->seconds && (block->ordered ? block->at_least && !latest.lifts : latest.stamp == 0);
    tdm_copying_see_stamp(copying, block->ordered);
    if (newer)
        remember(copying, block);
    if ((newer || lengthens) && (block->seconds || copying->chain->blocklist) &&
        !tdm_chain_block(copying->chain, &block->address, block->seconds,
                         block->at_least || !newer))
        copying->counted.no_room++;
}

bool tdm_copying_next_block(struct tdm_copying *copying, uint32_t *cursor,
                            struct tdm_copied_block *block)
{
    const struct tdm_chain *chain = copying->chain;
    *block = (struct tdm_copied_block){0};
    if (chain->blocklist && *cursor < TDM_BLOCKS_MAX)
        block->seconds =
            tdm_blocklist_next(chain->blocklist, cursor, chain->tracker.now, &block->address);
    if (block->seconds) {
        block->ordered = latest_about(copying, &block->address).stamp;
        return true;
    }
    for (*cursor = RTE_MAX(*cursor, (uint32_t)TDM_BLOCKS_MAX);
         *cursor - TDM_BLOCKS_MAX < SETS * WAYS;) {
        const struct order *order = &copying->block_orders->orders[(*cursor)++ - TDM_BLOCKS_MAX];
        if (order->lifts) {
            block->ordered = order->stamp;
            block->address.family = order->family;
            memcpy(block->address.address, order->address, sizeof order->address);
            return true;
        }
    }
    return false;
}
