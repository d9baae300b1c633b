/* The ACL, against a walk through its entries that compares each value with each range. */
#include "match/acl.h"
#include "match/field_index.h"
#include "support/frames.h"
#include "support/test.h"

enum { ENTRIES_MAX = 1100, RANGES_MAX = 3 };
enum { PROTOCOL, VLAN, SRC, SPORT, DST, DPORT, FIELDS };

/* A number or an address, in network order. `len` is 2, 4 or 16. */
struct value {
    uint8_t len, bytes[16];
};

/* With no ranges, it holds every value. */
struct list {
    unsigned count;
    struct value first[RANGES_MAX], last[RANGES_MAX];
};

static struct entry {
    uint32_t rule, sides;
    struct list lists[FIELDS];
} entries[ENTRIES_MAX];

static size_t entry_count;
static uint64_t seed = 5;

static bool holds(const struct list *list, const struct value *value)
{
    for (unsigned i = 0; i < list->count; i++) {
        if (list->first[i].len == value->len &&
            memcmp(list->first[i].bytes, value->bytes, value->len) <= 0 &&
            memcmp(value->bytes, list->last[i].bytes, value->len) <= 0)
            return true;
    }
    return list->count == 0;
}

static uint32_t naive_match(const struct value values[FIELDS], unsigned side, bool reversed)
{
    static const unsigned opposite[] = {PROTOCOL, VLAN, DST, DPORT, SRC, SPORT};
    for (const struct entry *entry = entries; entry < entries + entry_count; entry++) {
        bool fits = entry->sides >> (side ^ reversed) & 1;
        for (unsigned field = 0; fits && field < FIELDS; field++)
            fits = holds(&entry->lists[field], &values[reversed ? opposite[field] : field]);
        if (fits)
            return entry->rule;
    }
    return 0;
}

static struct value number(unsigned value)
{
    return (struct value){2, {(uint8_t)(value >> 8), (uint8_t)value}};
}

/* Values come from small neighbourhoods, with both ends of each field, so that rules overlap and
 * near misses are common. */
static struct value random_value(unsigned field, bool v6)
{
    static const uint16_t protocols[] = {0, 5, 6, 7, 17, 255};
    static const uint16_t vlans[] = {0, 1, 9, 10, 11, 4095};
    static const uint16_t ports[] = {0, 1, 79, 80, 81, 255, 256, 1023, 1024, 65534, 65535};
    static const uint8_t fillings[] = {0, 0xa5, 0xff};
    if (field == PROTOCOL)
        return number(256 * v6 + protocols[random_below(&seed, COUNT(protocols))]);
    if (field == VLAN)
        return number(vlans[random_below(&seed, COUNT(vlans))]);
    if (field == SPORT || field == DPORT)
        return number(ports[random_below(&seed, COUNT(ports))]);
    struct value address = {.len = v6 ? 16 : 4};
    memset(address.bytes, fillings[random_below(&seed, COUNT(fillings))], address.len);
    address.bytes[random_below(&seed, address.len)] ^= (uint8_t)random_below(&seed, 4);
    return address;
}

static void print_value(FILE *line, const struct value *value)
{
    char text[INET6_ADDRSTRLEN];
    if (value->len == 2)
        fprintf(line, "%u", tdm_get16(value->bytes));
    else
        fputs(inet_ntop(value->len == 4 ? AF_INET : AF_INET6, value->bytes, text, sizeof text),
              line);
}

static void random_list(struct list *list, unsigned field, bool narrow, FILE *line)
{
    list->count = narrow || random_below(&seed, 2) ? 1 + random_below(&seed, RANGES_MAX) : 0;
    fputs(list->count ? " " : " *", line);
    for (unsigned i = 0; i < list->count; i++) {
        bool v6 = random_below(&seed, 2), single = !random_below(&seed, narrow ? 2 : 4);
        struct value a = random_value(field, v6), b = single ? a : random_value(field, v6);
        bool ordered = memcmp(a.bytes, b.bytes, a.len) <= 0;
        list->first[i] = ordered ? a : b;
        list->last[i] = ordered ? b : a;
        fputs(i ? "," : "", line);
        print_value(line, &list->first[i]);
        if (!single) {
            fputs("-", line);
            print_value(line, &list->last[i]);
        }
    }
}

/* A long table has narrow entries, or its first ones would decide everything. */
static struct tdm_acl *random_acl(void)
{
    json_t *lines = json_array();
    for (uint32_t i = 0, rule = 1; i < entry_count; i++, rule += random_below(&seed, 2)) {
        char text[1024] = "";
        FILE *line = fmemopen(text, sizeof text, "w");
        assert_non_null(line);
        entries[i] = (struct entry){rule, 1 + random_below(&seed, 3)};
        fprintf(line, "%u %u", rule, entries[i].sides);
        for (unsigned field = 0; field < FIELDS; field++)
            random_list(&entries[i].lists[field], field, entry_count > 100, line);
        fclose(line);
        json_array_append_new(lines, json_string(text));
    }
    struct tdm_error error;
    struct tdm_acl *acl = tdm_acl_load(lines, ENTRIES_MAX + 1, &error);
    assert_non_null(acl);
    json_decref(lines);
    return acl;
}

/* Counts the outcomes by family, and by whether a rule matched. Returns the highest rule. */
static uint32_t compare_packets(const struct tdm_acl *acl, unsigned count, unsigned outcomes[2][2])
{
    struct tdm_packet packets[] = {frame_parse(UDP(CLIENT, SERVER)),
                                   frame_parse(UDP(CLIENT6, SERVER6))};
    uint32_t highest = 0;
    for (unsigned i = 0; i < count; i++) {
        unsigned v6 = random_below(&seed, 2), side = random_below(&seed, 2);
        struct value values[FIELDS];
        for (unsigned field = 0; field < FIELDS; field++)
            values[field] = random_value(field, v6);
        struct tdm_packet *packet = &packets[v6];
        packet->proto = values[PROTOCOL].bytes[1];
        packet->vlan[0] = tdm_get16(values[VLAN].bytes);
        packet->sport = tdm_get16(values[SPORT].bytes);
        packet->dport = tdm_get16(values[DPORT].bytes);
        memcpy(tdm_packet_src(packet), values[SRC].bytes, values[SRC].len);
        memcpy(tdm_packet_dst(packet), values[DST].bytes, values[DST].len);
        uint32_t rule;
        tdm_acl_match(acl, &(const struct tdm_packet *){packet}, 1, side, &rule);
        assert_int_equal(rule, naive_match(values, side, false));
        assert_int_equal(tdm_acl_match_reversed(acl, packet, side),
                         naive_match(values, side, true));
        outcomes[v6][rule != 0]++;
        highest = rule > highest ? rule : highest;
    }
    return highest;
}

TEST(matches_as_a_walk_through_the_entries_does)
{
    unsigned outcomes[2][2] = {{0}};
    for (entry_count = 0; entry_count <= 70; entry_count++) {
        struct tdm_acl *acl = random_acl();
        compare_packets(acl, 400, outcomes);
        tdm_acl_destroy(acl);
    }
    for (unsigned i = 0; i < 4; i++)
        assert_true(outcomes[i / 2][i % 2] > 2000);
}

TEST(so_does_a_table_of_several_blocks)
{
    static const size_t counts[] = {TDM_BLOCK_ROWS, TDM_BLOCK_ROWS + 1, ENTRIES_MAX};
    for (size_t i = 0; i < COUNT(counts); i++) {
        unsigned outcomes[2][2] = {{0}};
        entry_count = counts[i];
        struct tdm_acl *acl = random_acl();
        assert_true(compare_packets(acl, 3000, outcomes) > entries[entry_count - 30].rule);
        assert_true(outcomes[0][false] > 100 && outcomes[1][false] > 100);
        tdm_acl_destroy(acl);
    }
}

/* Takes the reference. */
static struct tdm_acl *load(json_t *list)
{
    struct tdm_error error;
    struct tdm_acl *acl = tdm_acl_load(list, 9, &error);
    json_decref(list);
    return acl;
}

static uint32_t rule_for(const struct tdm_acl *acl, struct frame frame)
{
    struct tdm_packet packet = frame_parse(frame);
    uint32_t rule;
    tdm_acl_match(acl, &(const struct tdm_packet *){&packet}, 1, TDM_INSIDE, &rule);
    return rule;
}

static json_t *object(int rule, int proto, const char *src, const char *dst)
{
    return json_pack("{si si si ss ss s[ii] s[ii]}", "rule", rule, "sides", 1, "proto", proto,
                     "src", src, "dst", dst, "sport", 0, 65535, "dport", 80, 81);
}

TEST(reads_the_entries_of_the_first_release)
{
    struct tdm_acl *acl = load(json_pack("[oo]", object(1, 6, "10.0.0.0/9", "0.0.0.0/0"),
                                         object(2, -1, "::/0", SERVER6 "/128")));
    assert_int_equal(rule_for(acl, TCP("10.127.255.255", SERVER, 5, 81, .vlan = {7})), 1);
    assert_int_equal(rule_for(acl, TCP("10.128.0.0", SERVER, 5, 81)), 0);
    assert_int_equal(rule_for(acl, TCP(CLIENT, SERVER, 5, 82)), 0);
    assert_int_equal(rule_for(acl, UDP(CLIENT, SERVER, 5, 80)), 0);
    assert_int_equal(rule_for(acl, UDP(CLIENT6, SERVER6, 5, 80)), 2);
    assert_int_equal(rule_for(acl, UDP(CLIENT6, "2001:db8:2::8", 5, 80)), 0);
    tdm_acl_destroy(acl);
}

TEST(refuses_entries_that_are_not_valid)
{
    const char *bad[] = {"",
                         "1 3 * * * * *",
                         "1 3 * * * * * * *",
                         "9 3 * * * * * *",
                         "1 3 * * * * * 65536",
                         "1 3 * * * * * 9-8",
                         "1 3 * * * * * 8,",
                         "1 3 * * 10.0.0.1-::1 * * *",
                         "1 3 * * 10.0.0 * * *"};
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_null(load(json_pack("[s]", bad[i])));
    assert_null(load(json_pack("[ss]", "2 3 * * * * * *", "1 3 * * * * * *")));
}

TEST(reads_only_whole_prefixes)
{
    struct tdm_prefix prefix = {0};
    assert_true(tdm_prefix_parse(&prefix, "10.128.0.0/9"));
    assert_true(tdm_prefix_holds(&prefix, 4, (uint8_t[]){10, 255, 0, 1}));
    assert_false(tdm_prefix_holds(&prefix, 4, (uint8_t[]){10, 127, 0, 1}));
    assert_false(tdm_prefix_holds(&prefix, 6, (uint8_t[16]){10, 255}));
    assert_true(tdm_prefix_parse(&prefix, "::1/128"));
    assert_true(tdm_prefix_holds(&prefix, 6, (uint8_t[16]){[15] = 1}));

    const char *bad[] = {NULL, "", "10.0.0.0", "10.0.0.0/", "10.0.0.0/33", "::/129", "::/8x", "/8"};
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_false(tdm_prefix_parse(&prefix, bad[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matches_as_a_walk_through_the_entries_does),
        cmocka_unit_test(so_does_a_table_of_several_blocks),
        cmocka_unit_test(reads_the_entries_of_the_first_release),
        cmocka_unit_test(refuses_entries_that_are_not_valid),
        cmocka_unit_test(reads_only_whole_prefixes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
