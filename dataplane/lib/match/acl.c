#include "match/acl.h"

#include <endian.h>

#include "base/bytes.h"
#include "match/field_index.h"
#include "match/group.h"

/* PROTOCOL has the side and the IP version too, which saves each packet two searches. */
enum field { PROTOCOL, VLAN, SPORT, DPORT, SRC4, DST4, SRC6, DST6, FIELDS };
enum { IPV6_PROTOCOLS = 256, PPPOE_CONTROL = 512, OTHER_FRAME, PROTOCOLS };
enum { VLANS = 4096 };
enum { FIELDS_OF_A_PACKET = 6 };
/* In ranges: the largest group that goes into the index, and how much of them does in all. */
enum { SMALL_GROUP_MAX = 64, INDEXED_GROUPS_MAX = 10000 };

/* The large groups of a row, by field. Both versions of IP have theirs under IPv4's. */
struct searches {
    const struct tdm_group *groups[SRC6];
};

struct tdm_acl {
    struct tdm_field_index fields[FIELDS];
    uint32_t *rules; /* by row */

    struct searches *searches; /* by row, or NULL if none has any */
    struct tdm_groups groups;
    uint32_t row_count, indexed_group_ranges;
};

static tdm_value wide_value(const uint8_t address[16])
{
    uint64_t halves[2];
    memcpy(halves, address, sizeof halves);
    return (tdm_value)be64toh(halves[0]) << 64 | be64toh(halves[1]);
}

static enum field for_ipv6(enum field field)
{
    return field == SRC4 ? SRC6 : DST6;
}

/* The entry that is being read. Each function that takes one is false if that is not valid. */
struct row {
    struct tdm_acl *acl;
    uint32_t number;
    int rule, sides;
    bool out_of_memory;
};

static tdm_value highest(enum field field)
{
    static const uint32_t narrow[] = {
        [PROTOCOL] = PROTOCOLS - 1, [VLAN] = VLANS - 1,  [SPORT] = UINT16_MAX,
        [DPORT] = UINT16_MAX,       [SRC4] = UINT32_MAX, [DST4] = UINT32_MAX};
    return field < SRC6 ? narrow[field] : ~(tdm_value)0;
}

static bool add_range(struct row *row, enum field field, tdm_value first, tdm_value last)
{
    if (first > last || last > highest(field))
        return false;
    struct tdm_field_index *index = &row->acl->fields[field];
    if (field != PROTOCOL || (row->sides & 1 << TDM_INSIDE))
        row->out_of_memory |= !tdm_field_index_add(index, row->number, first, last);
    if (field == PROTOCOL && (row->sides & 1 << TDM_OUTSIDE))
        row->out_of_memory |=
            !tdm_field_index_add(index, row->number, first + PROTOCOLS, last + PROTOCOLS);
    return !row->out_of_memory;
}

/* Moves `text` past a number, or past an address if `field` has those. Returns the field to which
 * the value belongs, or FIELDS. */
static enum field read_value(const char **text, enum field field, tdm_value *value)
{
    char word[INET6_ADDRSTRLEN] = "";
    size_t len = strcspn(*text, "-, ");
    if (len == 0 || len >= sizeof word)
        return FIELDS;
    memcpy(word, *text, len);
    *text += len;
    if (field < SRC4) {
        char *end;
        *value = strtoul(word, &end, 10);
        return *end ? FIELDS : field;
    }
    uint8_t address[16];
    bool v6 = strchr(word, ':');
    if (inet_pton(v6 ? AF_INET6 : AF_INET, word, address) != 1)
        return FIELDS;
    *value = v6 ? wide_value(address) : tdm_get32(address);
    return v6 ? for_ipv6(field) : field;
}

static bool skip(const char **text, char wanted)
{
    bool found = **text == wanted;
    *text += found;
    return found;
}

static bool add_everything(struct row *row, enum field field)
{
    return add_range(row, field, 0, highest(field)) &&
           (field < SRC4 || add_range(row, for_ipv6(field), 0, highest(for_ipv6(field))));
}

static bool add_small_group(struct row *row, enum field field, const struct tdm_group *group)
{
    bool valid = true;
    for (uint32_t i = 0; valid && i < group->count; i++)
        valid = add_range(row, field, group->ranges[i][0], group->ranges[i][1]);
    for (uint32_t i = 0; valid && i < group->wide_count; i++)
        valid = add_range(row, for_ipv6(field), group->wide_ranges[i][0], group->wide_ranges[i][1]);
    return valid;
}

static bool add_large_group(struct row *row, enum field field, const struct tdm_group *group)
{
    struct tdm_acl *acl = row->acl;
    if (!acl->searches && !(acl->searches = calloc(acl->row_count, sizeof *acl->searches))) {
        row->out_of_memory = true;
        return false;
    }
    acl->searches[row->number].groups[field] = group;
    return add_everything(row, field);
}

static bool read_group(struct row *row, const char **text, enum field field)
{
    struct tdm_acl *acl = row->acl;
    char *end;
    const struct tdm_group *group = tdm_groups_find(&acl->groups, strtoull(*text, &end, 10));
    *text = end;
    if (!group || field < SPORT || (field < SRC4 && group->wide_count))
        return false;
    uint32_t size = group->count + group->wide_count;
    if (size > SMALL_GROUP_MAX || acl->indexed_group_ranges + size > INDEXED_GROUPS_MAX)
        return add_large_group(row, field, group);
    acl->indexed_group_ranges += size;
    return add_small_group(row, field, group);
}

static bool read_list(struct row *row, const char **text, enum field field)
{
    if (skip(text, '*'))
        return add_everything(row, field);
    if (skip(text, '@'))
        return read_group(row, text, field);
    do {
        tdm_value first = 0;
        enum field found = read_value(text, field, &first);
        tdm_value last = first;
        if (found == FIELDS || (skip(text, '-') && read_value(text, field, &last) != found) ||
            !add_range(row, found, first, last))
            return false;
    } while (skip(text, ','));
    return true;
}

static bool read_line(struct row *row, const char *text)
{
    static const enum field order[] = {PROTOCOL, VLAN, SRC4, SPORT, DST4, DPORT};
    char *end;
    row->rule = (int)strtol(text, &end, 10);
    row->sides = (int)strtol(end, &end, 10);
    text = end;
    for (size_t i = 0; i < sizeof order / sizeof *order; i++) {
        if (!skip(&text, ' ') || !read_list(row, &text, order[i]))
            return false;
    }
    return !*text;
}

static bool add_network(struct row *row, enum field field, const struct tdm_prefix *network)
{
    bool v6 = network->family == 6;
    field = v6 ? for_ipv6(field) : field;
    tdm_value address = v6 ? wide_value(network->address) : tdm_get32(network->address);
    tdm_value hosts = network->bits < 128 ? highest(field) >> network->bits : 0;
    return add_range(row, field, address & ~hosts, address | hosts);
}

static bool read_object(struct row *row, json_t *entry)
{
    int proto, sport[2], dport[2];
    const char *src_text, *dst_text;
    struct tdm_prefix src, dst;
    if (json_unpack(entry, "{si si si ss ss s[ii] s[ii]}", "rule", &row->rule, "sides", &row->sides,
                    "proto", &proto, "src", &src_text, "dst", &dst_text, "sport", &sport[0],
                    &sport[1], "dport", &dport[0], &dport[1]) != 0 ||
        !tdm_prefix_parse(&src, src_text) || !tdm_prefix_parse(&dst, dst_text) ||
        src.family != dst.family)
        return false;
    unsigned base = src.family == 6 ? IPV6_PROTOCOLS : 0;
    return add_range(row, PROTOCOL, base + (proto < 0 ? 0 : (unsigned)proto),
                     base + (proto < 0 ? UINT8_MAX : (unsigned)proto)) &&
           add_range(row, VLAN, 0, highest(VLAN)) && add_network(row, SRC4, &src) &&
           add_network(row, DST4, &dst) &&
           add_range(row, SPORT, (unsigned)sport[0], (unsigned)sport[1]) &&
           add_range(row, DPORT, (unsigned)dport[0], (unsigned)dport[1]);
}

static bool build(struct tdm_acl *acl, const json_t *entries, size_t rule_count,
                  struct tdm_error *error)
{
    uint32_t count = acl->row_count = (uint32_t)json_array_size(entries);
    acl->rules = calloc((size_t)count + 1, sizeof *acl->rules);
    if (!acl->rules)
        return tdm_fail(error, "out of memory");
    for (uint32_t i = 0; i < count; i++) {
        json_t *entry = json_array_get(entries, i);
        struct row row = {.acl = acl, .number = i};
        bool valid = json_is_string(entry) ? read_line(&row, json_string_value(entry))
                                           : read_object(&row, entry);
        if (row.out_of_memory)
            return tdm_fail(error, "out of memory");
        acl->rules[i] = (uint32_t)row.rule;
        if (!valid || row.rule < 1 || acl->rules[i] >= rule_count ||
            (i && acl->rules[i] < acl->rules[i - 1]))
            return tdm_fail(error, "firewall entry %u is not valid", i + 1);
    }
    for (enum field field = 0; field < FIELDS; field++) {
        if (!tdm_field_index_seal(&acl->fields[field], count, field >= SRC6))
            return tdm_fail(error, "out of memory");
    }
    return true;
}

struct tdm_acl *tdm_acl_load_with_groups(const json_t *entries, const json_t *groups,
                                         size_t rule_count, struct tdm_error *error)
{
    const char *path = json_string_value(groups);
    struct tdm_acl *acl = calloc(1, sizeof *acl);
    if (!acl)
        tdm_fail(error, "out of memory");
    else if ((!path || tdm_groups_load(&acl->groups, path, error)) &&
             build(acl, entries, rule_count, error))
        return acl;
    tdm_acl_destroy(acl);
    return NULL;
}

struct tdm_acl *tdm_acl_load(const json_t *entries, size_t rule_count, struct tdm_error *error)
{
    return tdm_acl_load_with_groups(entries, NULL, rule_count, error);
}

void tdm_acl_destroy(struct tdm_acl *acl)
{
    if (!acl)
        return;
    for (enum field field = 0; field < FIELDS; field++)
        tdm_field_index_cleanup(&acl->fields[field]);
    tdm_groups_cleanup(&acl->groups);
    free(acl->searches);
    free(acl->rules);
    free(acl);
}

/* The rows that fit one field of a packet. */
struct vector {
    const struct tdm_block *blocks;
    const uint32_t *indexes;
};

static inline struct vector rows_with(const struct tdm_acl *acl, enum field field, uint32_t value)
{
    const struct tdm_field_index *index = &acl->fields[field];
    return (struct vector){index->blocks, tdm_field_index_find(index, value)};
}

static inline struct vector rows_with_address(const struct tdm_acl *acl, enum field field, bool v6,
                                              const uint8_t *address)
{
    if (!v6)
        return rows_with(acl, field, tdm_get32(address));
    const struct tdm_field_index *index = &acl->fields[for_ipv6(field)];
    return (struct vector){index->blocks, tdm_field_index_find_wide(index, wide_value(address))};
}

/* A packet's addresses and ports, in the direction in which it is judged. */
struct ends {
    const uint8_t *src, *dst;
    uint16_t sport, dport;
    bool v6;
};

static bool has_port(const struct tdm_group *group, uint16_t port)
{
    return !group || tdm_group_holds(group, port);
}

static bool has_address(const struct tdm_group *group, bool v6, const uint8_t *address)
{
    return !group || (v6 ? tdm_group_holds_wide(group, wide_value(address))
                         : tdm_group_holds(group, tdm_get32(address)));
}

static bool is_in_groups(const struct searches *searches, const struct ends *ends)
{
    const struct tdm_group *const *groups = searches->groups;
    return has_port(groups[SPORT], ends->sport) && has_port(groups[DPORT], ends->dport) &&
           has_address(groups[SRC4], ends->v6, ends->src) &&
           has_address(groups[DST4], ends->v6, ends->dst);
}

/* `ends` is NULL if no group need be searched. Inlined, so that such a caller pays nothing. */
__attribute__((always_inline)) static inline uint32_t
first_rule(const struct tdm_acl *acl, const struct vector *vectors, const struct ends *ends)
{
    for (uint32_t block = 0; block < acl->fields[PROTOCOL].block_count; block++) {
        struct tdm_block common = vectors[0].blocks[vectors[0].indexes[block]];
        for (unsigned field = 1; field < FIELDS_OF_A_PACKET; field++) {
            const struct tdm_block *next = &vectors[field].blocks[vectors[field].indexes[block]];
            for (unsigned word = 0; word < TDM_BLOCK_WORDS; word++)
                common.words[word] &= next->words[word];
        }
        uint64_t any = 0;
        for (unsigned word = 0; word < TDM_BLOCK_WORDS; word++)
            any |= common.words[word];
        for (unsigned word = 0; any && word < TDM_BLOCK_WORDS; word++) {
            for (uint64_t rows = common.words[word]; rows; rows &= rows - 1) {
                uint32_t row = block * TDM_BLOCK_ROWS + word * 64 + (unsigned)__builtin_ctzll(rows);
                if (!ends || is_in_groups(&acl->searches[row], ends))
                    return acl->rules[row];
            }
        }
    }
    return 0;
}

__attribute__((noinline)) static uint32_t
first_rule_with_groups(const struct tdm_acl *acl, const struct vector *vectors, struct ends ends)
{
    return first_rule(acl, vectors, &ends);
}

static uint32_t match(const struct tdm_acl *acl, const struct tdm_packet *packet,
                      enum tdm_side side, bool reversed)
{
    bool v6 = packet->family == 6;
    const uint8_t *src = tdm_packet_src(packet), *dst = tdm_packet_dst(packet);
    const struct ends ends = reversed ? (struct ends){dst, src, packet->dport, packet->sport, v6}
                                      : (struct ends){src, dst, packet->sport, packet->dport, v6};
    const struct vector vectors[FIELDS_OF_A_PACKET] = {
        rows_with(acl, PROTOCOL, side * PROTOCOLS + v6 * IPV6_PROTOCOLS + packet->proto),
        rows_with(acl, VLAN, packet->vlan[0]),
        rows_with(acl, SPORT, ends.sport),
        rows_with(acl, DPORT, ends.dport),
        rows_with_address(acl, SRC4, v6, ends.src),
        rows_with_address(acl, DST4, v6, ends.dst),
    };
    return acl->searches ? first_rule_with_groups(acl, vectors, ends)
                         : first_rule(acl, vectors, NULL);
}

void tdm_acl_match(const struct tdm_acl *acl, const struct tdm_packet *const *packets,
                   unsigned count, enum tdm_side side, uint32_t *rules)
{
    for (unsigned i = 0; i < count; i++)
        rules[i] = match(acl, packets[i], side, false);
}

uint32_t tdm_acl_match_frame(const struct tdm_acl *acl, const struct tdm_packet *frame,
                             enum tdm_side side)
{
    unsigned protocol = tdm_packet_is_pppoe_control(frame) ? PPPOE_CONTROL : OTHER_FRAME;
    const struct vector vectors[FIELDS_OF_A_PACKET] = {
        rows_with(acl, PROTOCOL, side * PROTOCOLS + protocol),
        rows_with(acl, VLAN, frame->vlan[0]),
        rows_with(acl, SPORT, 0),
        rows_with(acl, DPORT, 0),
        rows_with(acl, SRC4, 0),
        rows_with(acl, DST4, 0),
    };
    return first_rule(acl, vectors, NULL);
}

uint32_t tdm_acl_match_reversed(const struct tdm_acl *acl, const struct tdm_packet *packet,
                                enum tdm_side side)
{
    return match(acl, packet, side == TDM_INSIDE ? TDM_OUTSIDE : TDM_INSIDE, true);
}
