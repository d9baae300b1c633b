#include "match/acl.h"

#include <rte_acl.h>
#include <rte_errno.h>

#include "base/bytes.h"

/* A category for each side; rte_acl takes them in fours. */
enum { CATEGORIES = RTE_ACL_RESULTS_MULTIPLIER };
enum { FIXED_FIELDS = 3, FIELDS_MAX = FIXED_FIELDS + 8, TRIE_BYTES_MAX = 16 << 20 };
enum { V4, V6, FAMILIES };

/* rte_acl reads one byte, then groups of four, in network order. */
struct input {
    uint8_t proto, unused[3];
    uint8_t sport[2], dport[2];
    uint8_t addresses[32];
};

RTE_ACL_RULE_DEF(acl_rule, FIELDS_MAX);

struct tdm_acl {
    struct rte_acl_ctx *contexts[FAMILIES]; /* NULL for a family without rules */
};

static unsigned address_words(unsigned family)
{
    return family == V4 ? 1 : 4;
}

static void define_fields(struct rte_acl_config *config, unsigned words)
{
    struct rte_acl_field_def *fields = config->defs;
    fields[0] = (struct rte_acl_field_def){RTE_ACL_FIELD_TYPE_BITMASK, 1, 0, 0, 0};
    fields[1] = (struct rte_acl_field_def){RTE_ACL_FIELD_TYPE_RANGE, 2, 1, 1,
                                           offsetof(struct input, sport)};
    fields[2] = (struct rte_acl_field_def){RTE_ACL_FIELD_TYPE_RANGE, 2, 2, 1,
                                           offsetof(struct input, dport)};
    for (unsigned word = 0; word < 2 * words; word++) {
        fields[FIXED_FIELDS + word] = (struct rte_acl_field_def){
            RTE_ACL_FIELD_TYPE_MASK, 4, (uint8_t)(FIXED_FIELDS + word), (uint8_t)(2 + word),
            (uint32_t)offsetof(struct input, addresses) + 4 * word};
    }
    config->num_fields = FIXED_FIELDS + 2 * words;
}

static void set_prefix(struct rte_acl_field *fields, const struct tdm_prefix *prefix,
                       unsigned words)
{
    for (size_t word = 0; word < words; word++) {
        int bits = prefix->bits - 32 * (int)word;
        fields[word].value.u32 = tdm_get32(prefix->address + 4 * word);
        fields[word].mask_range.u32 = bits < 0 ? 0 : bits > 32 ? 32 : (uint32_t)bits;
    }
}

static int add_entry(struct rte_acl_ctx *context, const struct tdm_acl_entry *entry, unsigned words)
{
    struct acl_rule rule = {.data = {.category_mask = entry->sides,
                                     .priority = RTE_ACL_MAX_PRIORITY - (int32_t)entry->rule,
                                     .userdata = entry->rule}};
    rule.field[0].value.u8 = entry->proto < 0 ? 0 : (uint8_t)entry->proto;
    rule.field[0].mask_range.u8 = entry->proto < 0 ? 0 : 0xff;
    rule.field[1].value.u16 = entry->sport[0];
    rule.field[1].mask_range.u16 = entry->sport[1];
    rule.field[2].value.u16 = entry->dport[0];
    rule.field[2].mask_range.u16 = entry->dport[1];
    set_prefix(&rule.field[FIXED_FIELDS], &entry->src, words);
    set_prefix(&rule.field[FIXED_FIELDS + words], &entry->dst, words);
    return rte_acl_add_rules(context, (const struct rte_acl_rule *)&rule, 1);
}

/* Returns 0 or a negative errno. */
static int build(struct tdm_acl *acl, unsigned family, const struct tdm_acl_entry *entries,
                 size_t count)
{
    uint8_t wanted = family == V4 ? 4 : 6;
    uint32_t matching = 0;
    for (size_t i = 0; i < count; i++)
        matching += entries[i].src.family == wanted;
    if (matching == 0)
        return 0;

    char name[RTE_ACL_NAMESIZE];
    snprintf(name, sizeof name, "%p/%u", (void *)acl, family);
    struct rte_acl_ctx *context = rte_acl_create(&(struct rte_acl_param){
        .name = name,
        .socket_id = SOCKET_ID_ANY,
        .rule_size = RTE_ACL_RULE_SZ(FIELDS_MAX),
        .max_rule_num = matching,
    });
    acl->contexts[family] = context;
    if (!context)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        int status = entries[i].src.family == wanted
                         ? add_entry(context, &entries[i], address_words(family))
                         : 0;
        if (status)
            return status;
    }
    struct rte_acl_config config = {.num_categories = CATEGORIES, .max_size = TRIE_BYTES_MAX};
    define_fields(&config, address_words(family));
    return rte_acl_build(context, &config);
}

struct tdm_acl *tdm_acl_create(const struct tdm_acl_entry *entries, size_t count,
                               struct tdm_error *error)
{
    struct tdm_acl *acl = calloc(1, sizeof *acl);
    int status = acl ? 0 : -ENOMEM;
    for (unsigned family = 0; family < FAMILIES && status == 0; family++)
        status = build(acl, family, entries, count);
    if (status == 0)
        return acl;
    tdm_fail(error, "the firewall rules do not compile (%s): use fewer overlapping ranges",
             rte_strerror(-status));
    tdm_acl_destroy(acl);
    return NULL;
}

static bool read_entry(struct tdm_acl_entry *entry, json_t *config, size_t rule_count)
{
    int rule, sides, sport[2], dport[2];
    const char *src, *dst;
    if (json_unpack(config, "{si si si ss ss s[ii] s[ii]}", "rule", &rule, "sides", &sides, "proto",
                    &entry->proto, "src", &src, "dst", &dst, "sport", &sport[0], &sport[1], "dport",
                    &dport[0], &dport[1]) != 0)
        return false;
    entry->rule = (uint32_t)rule;
    entry->sides = (uint8_t)sides;
    for (unsigned i = 0; i < 2; i++) {
        entry->sport[i] = (uint16_t)sport[i];
        entry->dport[i] = (uint16_t)dport[i];
    }
    return rule > 0 && entry->rule < rule_count && tdm_prefix_parse(&entry->src, src) &&
           tdm_prefix_parse(&entry->dst, dst) && entry->src.family == entry->dst.family;
}

struct tdm_acl *tdm_acl_load(const json_t *boxes, size_t rule_count, struct tdm_error *error)
{
    size_t count = json_array_size(boxes), read = 0;
    struct tdm_acl_entry *entries = calloc(count + 1, sizeof *entries);
    if (!entries) {
        tdm_fail(error, "out of memory");
        return NULL;
    }
    while (read < count && read_entry(&entries[read], json_array_get(boxes, read), rule_count))
        read++;
    if (read < count)
        tdm_fail(error, "firewall entry %zu is not valid", read + 1);
    struct tdm_acl *acl = read < count ? NULL : tdm_acl_create(entries, count, error);
    free(entries);
    return acl;
}

void tdm_acl_destroy(struct tdm_acl *acl)
{
    for (unsigned family = 0; acl && family < FAMILIES; family++)
        rte_acl_free(acl->contexts[family]);
    free(acl);
}

static void fill(struct input *input, const struct tdm_packet *packet, bool reversed)
{
    size_t len = tdm_packet_address_len(packet);
    input->proto = packet->proto;
    tdm_put16(reversed ? input->dport : input->sport, packet->sport);
    tdm_put16(reversed ? input->sport : input->dport, packet->dport);
    memcpy(input->addresses + (reversed ? len : 0), tdm_packet_src(packet), len);
    memcpy(input->addresses + (reversed ? 0 : len), tdm_packet_dst(packet), len);
}

static void match(const struct tdm_acl *acl, const struct tdm_packet *const *packets,
                  unsigned count, enum tdm_side side, bool reversed, uint32_t *rules)
{
    memset(rules, 0, count * sizeof *rules);
    for (unsigned family = 0; family < FAMILIES; family++) {
        struct input inputs[TDM_BURST];
        const uint8_t *pointers[TDM_BURST];
        unsigned origins[TDM_BURST];
        unsigned batch = 0;
        for (unsigned i = 0; acl->contexts[family] && i < count; i++) {
            if ((packets[i]->family == 4) == (family == V4)) {
                fill(&inputs[batch], packets[i], reversed);
                pointers[batch] = &inputs[batch].proto;
                origins[batch++] = i;
            }
        }
        if (batch == 0)
            continue;
        uint32_t results[TDM_BURST][CATEGORIES];
        rte_acl_classify(acl->contexts[family], pointers, results[0], batch, CATEGORIES);
        for (unsigned i = 0; i < batch; i++)
            rules[origins[i]] = results[i][side];
    }
}

void tdm_acl_match(const struct tdm_acl *acl, const struct tdm_packet *const *packets,
                   unsigned count, enum tdm_side side, uint32_t *rules)
{
    match(acl, packets, count, side, false, rules);
}

uint32_t tdm_acl_match_reversed(const struct tdm_acl *acl, const struct tdm_packet *packet,
                                enum tdm_side side)
{
    uint32_t rule;
    match(acl, &packet, 1, side == TDM_INSIDE ? TDM_OUTSIDE : TDM_INSIDE, true, &rule);
    return rule;
}
