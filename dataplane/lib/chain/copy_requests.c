#include "chain/copy_requests.h"

#include <resolv.h>
#include <unistd.h>

#include <rte_random.h>

#include "chain/copying_state.h"
#include "chain/shard.h"

/* Of all shards' batches together, so that a reply fits a socket's usual buffer. */
enum { REPLY_BYTES = 1 << 17 };

static size_t room_of(const struct tdm_chain *chain)
{
    return RTE_MIN((size_t)TDM_COPY_BATCH_MAX, (size_t)REPLY_BYTES / chain->shard_count);
}

static json_t *encode(const uint8_t *batch, size_t len)
{
    size_t size = (len + 2) / 3 * 4 + 1;
    char *text = malloc(size);
    json_t *encoded =
        text && b64_ntop(batch, len, text, size) >= 0 ? json_string_nocheck(text) : NULL;
    free(text);
    return encoded;
}

static json_t *start_shard(struct tdm_chain *chain, void *sender)
{
    return json_boolean(tdm_copying_start(chain, *(const uint32_t *)sender));
}

static bool all_are_true(json_t *results)
{
    bool all = true;
    for (size_t i = 0; i < json_array_size(results); i++)
        all &= json_is_true(json_array_get(results, i));
    json_decref(results);
    return all;
}

static bool start(struct tdm_chain *first)
{
    if (first->copying && first->copying->requests.all_started)
        return true;
    uint32_t sender = first->copying ? first->copying->sender : (uint32_t)rte_rand() | 1;
    return all_are_true(tdm_shards_gather(first, start_shard, &sender)) &&
           (first->copying->requests.all_started = true);
}

static void end_wait(struct tdm_copying *first)
{
    if (first->requests.waiter >= 0)
        close(first->requests.waiter);
    first->requests.waiter = -1;
}

static void hear_of_news(struct tdm_chain *first, __rte_unused const void *nothing)
{
    if (first->copying) {
        first->copying->requests.has_news = true;
        end_wait(first->copying);
    }
}

void tdm_copy_requests_announce(struct tdm_copying *copying)
{
    copying->requests.announced = tdm_shard_post(copying->chain, 0, hear_of_news, "", 0);
}

static json_t *take_from_shard(struct tdm_chain *chain, void *peers)
{
    struct tdm_copying *copying = chain->copying;
    uint8_t batch[TDM_COPY_BATCH_MAX];
    tdm_copying_count_peers(copying, *(const unsigned *)peers);
    size_t len = tdm_copying_take(copying, batch, room_of(chain));
    copying->requests.announced = false;
    return json_pack("{so sb sI}", "batch", encode(batch, len), "more",
                     tdm_copying_has_news(copying), "overflows",
                     (json_int_t)copying->counted.overflows);
}

/* NULL if a shard had no memory for its result. */
static json_t *batches_of(const json_t *results)
{
    json_t *batches = json_array();
    for (size_t i = 0; i < json_array_size(results); i++) {
        json_t *batch = json_object_get(json_array_get(results, i), "batch");
        if (!batch || (json_string_length(batch) && json_array_append(batches, batch) != 0)) {
            json_decref(batches);
            return NULL;
        }
    }
    return batches;
}

static json_t *take(struct tdm_chain *first, const json_t *request)
{
    unsigned peers = (unsigned)json_integer_value(json_object_get(request, "peers"));
    first->copying->requests.has_news = false;
    json_t *results = tdm_shards_gather(first, take_from_shard, &peers);
    json_int_t overflows = 0;
    bool more = false;
    for (size_t i = 0; i < json_array_size(results); i++) {
        overflows += json_integer_value(json_object_get(json_array_get(results, i), "overflows"));
        more |= json_is_true(json_object_get(json_array_get(results, i), "more"));
    }
    json_int_t serial = (json_int_t)++first->copying->requests.takes;
    json_t *reply = json_pack("{sI sI sb so}", "serial", serial, "overflows", overflows, "more",
                              more, "batches", batches_of(results));
    json_decref(results);
    return reply;
}

static json_t *page_of_shard(struct tdm_chain *chain, void *cursors)
{
    uint64_t *cursor = (uint64_t *)cursors + chain->shard_index;
    uint8_t batch[TDM_COPY_BATCH_MAX];
    size_t len = tdm_copying_take_all(chain->copying, cursor, batch, room_of(chain));
    return json_pack("{so}", "batch", encode(batch, len));
}

static json_t *page(struct tdm_chain *first, const json_t *request)
{
    uint64_t cursors[TDM_SHARDS_MAX];
    for (unsigned i = 0; i < TDM_SHARDS_MAX; i++)
        cursors[i] =
            (uint64_t)json_integer_value(json_array_get(json_object_get(request, "cursors"), i));
    json_t *results = tdm_shards_gather(first, page_of_shard, cursors), *next = json_array();
    bool ended = true;
    for (unsigned i = 0; i < first->shard_count; i++) {
        json_array_append_new(next, json_integer((json_int_t)cursors[i]));
        ended &= cursors[i] == TDM_COPYING_END;
    }
    json_t *reply =
        json_pack("{so sO?}", "batches", batches_of(results), "next", ended ? NULL : next);
    json_decref(next);
    json_decref(results);
    return reply;
}

struct given {
    uint8_t batch[TDM_COPY_BATCH_MAX + 1]; /* the decoder wants a byte to spare */
    uint8_t shards[TDM_COPY_BATCH_MAX + 1];
    int len;
};

static json_t *give_to_shard(struct tdm_chain *chain, void *argument)
{
    const struct given *given = argument;
    return json_boolean(
        tdm_copying_give(chain->copying, given->batch, (size_t)given->len, given->shards));
}

static json_t *give(struct tdm_chain *first, const json_t *request)
{
    const char *text = json_string_value(json_object_get(request, "batch"));
    struct given given;
    given.len = text ? b64_pton(text, given.batch, sizeof given.batch) : -1;
    if (given.len >= 0)
        tdm_copying_assign(first, given.batch, (size_t)given.len, given.shards);
    bool sound = given.len >= 0 && all_are_true(tdm_shards_gather(first, give_to_shard, &given));
    return json_pack("{sb}", "refused", !sound);
}

static json_t *wait_for_news(struct tdm_copying *first, struct tdm_control *control)
{
    end_wait(first);
    first->requests.waiter = tdm_control_take_client(control);
    if (first->requests.has_news)
        end_wait(first);
    return NULL;
}

json_t *tdm_copy_requests_answer(struct tdm_chain *first, struct tdm_control *control,
                                 const char *command, const json_t *request)
{
    json_t *(*answer)(struct tdm_chain *, const json_t *) =
        strcmp(command, "copies_take") == 0   ? take
        : strcmp(command, "copies_page") == 0 ? page
        : strcmp(command, "copies_give") == 0 ? give
                                              : NULL;
    if (!answer && strcmp(command, "copies_wait") != 0)
        return NULL;
    if (!start(first))
        return json_pack("{ss}", "error", "out of memory");
    control->is_eager = true;
    if (!answer)
        return wait_for_news(first->copying, control);
    json_t *reply = answer(first, request);
    tdm_json_set_count(reply, "run", first->copying->sender);
    return reply;
}
