#include "match/acl.h"

#include <endian.h>

#include "base/bytes.h"
#include "match/field_index.h"

/* PROTOCOL has the side and the IP version too, which saves each packet two searches. */
enum field { PROTOCOL, VLAN, SPORT, DPORT, SRC4, DST4, SRC6, DST6, FIELDS };
enum { IPV6_PROTOCOLS = 256, PPPOE_CONTROL = 512, OTHER_FRAME, PROTOCOLS };
enum { VLANS = 4096 };
enum { FIELDS_OF_A_PACKET = 6 };

struct tdm_acl {
    struct tdm_field_index fields[FIELDS];
    uint32_t *rules; /* by row */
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

static bool read_list(struct row *row, const char **text, enum field field)
{
    if (skip(text, '*'))
        return add_range(row, field, 0, highest(field)) &&
               (field < SRC4 || add_range(row, for_ipv6(field), 0, highest(for_ipv6(field))));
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
    uint32_t count = (uint32_t)json_array_size(entries);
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

struct tdm_acl *tdm_acl_load(const json_t *entries, size_t rule_count, struct tdm_error *error)
{
    struct tdm_acl *acl = calloc(1, sizeof *acl);
    if (acl ? build(acl, entries, rule_count, error) : tdm_fail(error, "out of memory"))
        return acl;
    tdm_acl_destroy(acl);
    return NULL;
}

void tdm_acl_destroy(struct tdm_acl *acl)
{
    if (!acl)
        return;
    for (enum field field = 0; field < FIELDS; field++)
        tdm_field_index_cleanup(&acl->fields[field]);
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

static uint32_t first_rule(const struct tdm_acl *acl, const struct vector *vectors)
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
            if (common.words[word])
                return acl->rules[block * TDM_BLOCK_ROWS + word * 64 +
                                  (unsigned)__builtin_ctzll(common.words[word])];
        }
    }
    return 0;
}

static uint32_t match(const struct tdm_acl *acl, const struct tdm_packet *packet,
                      enum tdm_side side, bool reversed)
{
    bool v6 = packet->family == 6;
    const uint8_t *src = tdm_packet_src(packet), *dst = tdm_packet_dst(packet);
    const struct vector vectors[FIELDS_OF_A_PACKET] = {
        rows_with(acl, PROTOCOL, side * PROTOCOLS + v6 * IPV6_PROTOCOLS + packet->proto),
        rows_with(acl, VLAN, packet->vlan[0]),
        rows_with(acl, SPORT, reversed ? packet->dport : packet->sport),
        rows_with(acl, DPORT, reversed ? packet->sport : packet->dport),
        rows_with_address(acl, SRC4, v6, reversed ? dst : src),
        rows_with_address(acl, DST4, v6, reversed ? src : dst),
    };
    return first_rule(acl, vectors);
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
    return first_rule(acl, vectors);
}

uint32_t tdm_acl_match_reversed(const struct tdm_acl *acl, const struct tdm_packet *packet,
                                enum tdm_side side)
{
    return match(acl, packet, side == TDM_INSIDE ? TDM_OUTSIDE : TDM_INSIDE, true);
}
