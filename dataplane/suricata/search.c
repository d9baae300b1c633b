/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes the place of Suricata's Hyperscan matcher for the rules' fast patterns, and gives the same
 * candidates. Inline, Suricata searches each payload, then a window of the stream that ends with
 * it, and for each packet of a body up to 40 kB of that. Here a byte of those is scanned once. */
#include "adapter.h"

#include "detect-engine-register.h"
#include "detect.h"
#include "util-mpm.h"

#include "match/pattern_set.h"
#include "match/window_cache.h"

enum {
    /* In an MpmCtx's flags. The parsers made theirs before the plug-in ran, and keep the stock
     * matcher. */
    OURS = 0x80,
    /* Shorter buffers are seldom part of a longer one, except for those of a stream. */
    REMEMBERED_MIN = 1024,
};

/* The patterns for TCP payloads and those for the stream are in one set, so that a payload's scan
 * serves for both. */
enum side { FIRST, SECOND, SIDES };

struct shared {
    struct tdm_pattern_set *set;
    unsigned users;
    bool compiled;
};

struct matcher {
    struct shared *shared;
    enum side side;
    /* Until it is prepared: each rule's content, which Suricata adds for each of its groups. */
    const uint8_t **added;
    size_t added_len;
};

struct candidates {
    PrefilterRuleStore *rules;
    enum side side;
    uint32_t count;
};

static MpmTableElmt stock;
static int (*stock_sid_setup)(DetectEngineCtx *, Signature *, const char *);
static _Thread_local const DetectEngineCtx *loading;

/* Suricata does not tell a matcher whose it is, but it has read that engine's rules just before. */
static int sid_setup(DetectEngineCtx *engine, Signature *signature, const char *text)
{
    loading = engine;
    return stock_sid_setup(engine, signature, text);
}

static void *required(void *memory)
{
    if (!memory)
        FatalError("Tandem: out of memory for the rules' patterns");
    return memory;
}

/* The stream's matcher for that of the payloads, and the reverse, if that has been set up. */
static struct matcher *partner_of(const MpmCtx *context)
{
    if (!loading)
        return NULL;
    int32_t payloads = loading->sgh_mpm_context_proto_tcp_packet;
    int32_t stream = loading->sgh_mpm_context_stream;
    if (payloads == MPM_CTX_FACTORY_UNIQUE_CONTEXT || stream == MPM_CTX_FACTORY_UNIQUE_CONTEXT)
        return NULL;
    for (int direction = 0; direction < 2; direction++) {
        const MpmCtx *one = MpmFactoryGetMpmCtxForProfile(loading, payloads, direction);
        const MpmCtx *other = MpmFactoryGetMpmCtxForProfile(loading, stream, direction);
        if (context == one || context == other)
            return (context == one ? other : one)->ctx;
    }
    return NULL;
}

static void init(MpmCtx *context)
{
    if (context->ctx)
        return;
    const struct matcher *partner = partner_of(context);
    struct matcher *matcher = required(calloc(1, sizeof *matcher));
    matcher->side = partner ? SECOND : FIRST;
    matcher->shared = partner ? partner->shared : required(calloc(1, sizeof *matcher->shared));
    if (matcher->shared->users++ == 0)
        matcher->shared->set = required(tdm_pattern_set_create());
    context->ctx = matcher;
    context->flags |= OURS;
}

static void destroy(MpmCtx *context)
{
    if (!(context->flags & OURS)) {
        stock.DestroyCtx(context);
        return;
    }
    struct matcher *matcher = context->ctx;
    if (--matcher->shared->users == 0) {
        tdm_pattern_set_destroy(matcher->shared->set);
        free(matcher->shared);
    }
    free(matcher->added);
    free(matcher);
    context->ctx = NULL;
    context->flags &= (uint8_t)~OURS;
}

static bool is_repeat(struct matcher *matcher, SigIntId rule, const uint8_t *bytes)
{
    if (rule >= matcher->added_len) {
        size_t len = (size_t)rule + rule / 4 + 1;
        matcher->added = required(reallocarray(matcher->added, len, sizeof *matcher->added));
        while (matcher->added_len < len)
            matcher->added[matcher->added_len++] = NULL;
    }
    const uint8_t *last = matcher->added[rule];
    matcher->added[rule] = bytes;
    return last == bytes;
}

static int add(MpmCtx *context, struct tdm_literal literal, uint16_t offset, uint16_t depth,
               SigIntId rule)
{
    struct matcher *matcher = context->ctx;
    struct tdm_pattern pattern = {.literal = literal,
                                  .min_start = offset,
                                  .max_end = depth ? (uint32_t)offset + depth : UINT32_MAX,
                                  .id = rule * SIDES + matcher->side};
    if (literal.len == 0 || is_repeat(matcher, rule, literal.bytes))
        return 0;
    if (!tdm_pattern_set_add(matcher->shared->set, pattern))
        required(NULL);
    if (context->pattern_cnt++ == 0 || literal.len < context->minlen)
        context->minlen = (uint16_t)literal.len;
    return 0;
}

static int add_exact(MpmCtx *context, uint8_t *bytes, uint16_t len, uint16_t offset, uint16_t depth,
                     uint32_t id, SigIntId rule, uint8_t flags)
{
    if (!(context->flags & OURS))
        return stock.AddPattern(context, bytes, len, offset, depth, id, rule, flags);
    return add(context, (struct tdm_literal){bytes, len, flags & MPM_PATTERN_FLAG_NOCASE}, offset,
               depth, rule);
}

static int add_caseless(MpmCtx *context, const uint8_t *bytes, uint16_t len, uint16_t offset,
                        uint16_t depth, uint32_t id, SigIntId rule, uint8_t flags)
{
    if (!(context->flags & OURS))
        return stock.AddPatternNocase(context, bytes, len, offset, depth, id, rule, flags);
    return add(context, (struct tdm_literal){bytes, len, true}, offset, depth, rule);
}

/* Suricata ignores some failures here, and would then search without the patterns. */
static int prepare(MpmConfig *config, MpmCtx *context)
{
    if (!(context->flags & OURS))
        return stock.Prepare(config, context);
    struct matcher *matcher = context->ctx;
    free(matcher->added);
    matcher->added = NULL;
    matcher->added_len = 0;
    struct tdm_error error;
    if (!matcher->shared->compiled &&
        !tdm_pattern_set_compile(matcher->shared->set, config ? config->cache_dir_path : NULL,
                                 &error))
        FatalError("Tandem: cannot compile the rules' patterns: %s", error.text);
    matcher->shared->compiled = true;
    return 0;
}

static void add_candidate(void *context, uint32_t id)
{
    struct candidates *candidates = context;
    if (id % SIDES != candidates->side)
        return;
    PrefilterAddSids(candidates->rules, &(SigIntId){id / SIDES}, 1);
    candidates->count++;
}

static uint32_t search(const MpmCtx *context, MpmThreadCtx *thread, PrefilterRuleStore *rules,
                       const uint8_t *bytes, uint32_t len)
{
    if (!(context->flags & OURS))
        return stock.Search(context, thread, rules, bytes, len);
    static struct tdm_window last_payload;
    const struct matcher *matcher = context->ctx;
    const Packet *packet = tdm_suricata_frame_packet();
    bool is_tcp = matcher->shared->users == SIDES;

    struct tdm_buffer buffer = {.bytes = bytes, .len = len};
    if (packet && is_tcp && bytes == packet->payload) {
        buffer.window = &last_payload;
    } else if (packet && (is_tcp || len >= REMEMBERED_MIN)) {
        buffer.window = tdm_window_for(packet->flow, context);
        buffer.ending = &last_payload;
    }
    struct candidates candidates = {rules, matcher->side, 0};
    if (!tdm_pattern_set_search(matcher->shared->set, buffer, add_candidate, &candidates))
        FatalError("Tandem: Hyperscan cannot scan");
    return candidates.count;
}

void tdm_suricata_search_register(void)
{
    MpmTableElmt *hyperscan = &mpm_table[MPM_HS];
    stock = *hyperscan;
    hyperscan->InitCtx = init;
    hyperscan->DestroyCtx = destroy;
    hyperscan->AddPattern = add_exact;
    hyperscan->AddPatternNocase = add_caseless;
    hyperscan->Prepare = prepare;
    hyperscan->Search = search;
    stock_sid_setup = sigmatch_table[DETECT_SID].Setup;
    sigmatch_table[DETECT_SID].Setup = sid_setup;
}
