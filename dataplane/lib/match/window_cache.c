#include "match/window_cache.h"

enum { WAYS = 8, SETS = TDM_WINDOWS / WAYS };

struct owner {
    uint32_t hash, last_turn;
};

static _Alignas(64) struct owner owners[SETS][WAYS];
static struct tdm_window windows[SETS][WAYS];
static uint32_t turn;

/* Of all the windows but the one that was given out last, which may since have grown. */
static size_t others_size;
static struct tdm_window *given = &windows[0][0];

static unsigned oldest_way(unsigned set, bool in_use)
{
    unsigned oldest = 0;
    uint32_t greatest_age = 0;
    for (unsigned way = 0; way < WAYS; way++) {
        uint32_t age = turn - owners[set][way].last_turn;
        if (age >= greatest_age && (!in_use || windows[set][way].size)) {
            oldest = way;
            greatest_age = age;
        }
    }
    return oldest;
}

static void clear(struct tdm_window *window, size_t *total_size)
{
    *total_size -= window->size;
    tdm_window_clear(window);
}

struct tdm_window *tdm_window_for(const void *flow, const void *kind)
{
    static unsigned swept;
    size_t size = others_size + given->size;
    for (; size > TDM_WINDOWS_MEMORY; swept = (swept + 1) % SETS)
        clear(&windows[swept][oldest_way(swept, true)], &size);

    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    uint32_t hash = ((uintptr_t)flow * golden ^ (uintptr_t)kind) * golden >> 32;
    unsigned set = (unsigned)((uint64_t)hash * SETS >> 32), way = 0;
    while (way < WAYS && owners[set][way].hash != hash)
        way++;
    if (way == WAYS) {
        way = oldest_way(set, false);
        clear(&windows[set][way], &size);
    }
    owners[set][way] = (struct owner){hash, ++turn};
    given = &windows[set][way];
    others_size = size - given->size;
    return given;
}
