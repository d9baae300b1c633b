/* The ACL, against a walk through its entries that compares addresses a bit at a time. */
#include "match/acl.h"
#include "support/eal.h"
#include "support/frames.h"
#include "support/test.h"

enum { ENTRIES_MAX = 40 };

static struct tdm_acl_entry entries[ENTRIES_MAX];
static size_t entry_count;
static uint64_t seed = 5;

static bool holds(const struct tdm_prefix *prefix, const uint8_t *address)
{
    for (unsigned bit = 0; bit < prefix->bits; bit++) {
        if ((prefix->address[bit / 8] ^ address[bit / 8]) & 0x80 >> bit % 8)
            return false;
    }
    return true;
}

static bool within(const uint16_t range[2], uint16_t port)
{
    return range[0] <= port && port <= range[1];
}

static uint32_t naive_match(const struct tdm_packet *packet, unsigned side, bool reversed)
{
    const uint8_t *addresses[] = {tdm_packet_src(packet), tdm_packet_dst(packet)};
    const uint16_t ports[] = {packet->sport, packet->dport};
    uint32_t best = 0;
    for (const struct tdm_acl_entry *entry = entries; entry < entries + entry_count; entry++) {
        if (entry->src.family == packet->family && (entry->sides >> (side ^ reversed) & 1) &&
            (entry->proto < 0 || entry->proto == packet->proto) &&
            holds(&entry->src, addresses[reversed]) && holds(&entry->dst, addresses[!reversed]) &&
            within(entry->sport, ports[reversed]) && within(entry->dport, ports[!reversed]) &&
            (best == 0 || entry->rule < best))
            best = entry->rule;
    }
    return best;
}

/* Addresses and ports come from small neighbourhoods, so that rules overlap and near misses are
 * common. */
static void random_address(uint8_t *address, unsigned len)
{
    memset(address, 0xa5, len);
    unsigned bit = random_below(&seed, (size_t)8 * len);
    address[bit / 8] ^= (uint8_t)(random_below(&seed, 2) << bit % 8);
}

static uint16_t random_port(void)
{
    static const uint16_t ports[] = {0, 1, 79, 80, 81, 255, 256, 1023, 1024, 65534, 65535};
    return ports[random_below(&seed, COUNT(ports))];
}

static void random_end(struct tdm_prefix *prefix, uint16_t range[2], bool v6)
{
    unsigned bits = random_below(&seed, 4) ? random_below(&seed, v6 ? 129 : 33) : 0;
    *prefix = (struct tdm_prefix){.family = v6 ? 6 : 4, .bits = (uint8_t)bits};
    random_address(prefix->address, v6 ? 16 : 4);
    bool any = random_below(&seed, 2);
    uint16_t a = any ? 0 : random_port(), b = any ? UINT16_MAX : random_port();
    range[0] = a < b ? a : b;
    range[1] = a < b ? b : a;
}

static void random_entry(struct tdm_acl_entry *entry)
{
    static const int protos[] = {-1, IPPROTO_TCP, IPPROTO_UDP};
    entry->rule = 1 + random_below(&seed, ENTRIES_MAX);
    entry->sides = (uint8_t)(1 + random_below(&seed, 3));
    entry->proto = protos[random_below(&seed, COUNT(protos))];
    bool v6 = random_below(&seed, 2);
    random_end(&entry->src, entry->sport, v6);
    random_end(&entry->dst, entry->dport, v6);
}

static void random_packet(struct tdm_packet *packet)
{
    bool v6 = random_below(&seed, 2);
    *packet = frame_parse(
        frame_build((struct spec){v6 ? CLIENT6 : CLIENT, v6 ? SERVER6 : SERVER,
                                  .proto = random_below(&seed, 2) ? IPPROTO_TCP : IPPROTO_UDP}));
    packet->sport = random_port();
    packet->dport = random_port();
    random_address(tdm_packet_src(packet), tdm_packet_address_len(packet));
    random_address(tdm_packet_dst(packet), tdm_packet_address_len(packet));
}

/* Counts the outcomes by family, and by whether a rule matched. */
static void compare_burst(const struct tdm_acl *acl, unsigned outcomes[2][2])
{
    struct tdm_packet packets[TDM_BURST];
    const struct tdm_packet *pointers[TDM_BURST];
    uint32_t rules[TDM_BURST];
    unsigned count = 1 + random_below(&seed, TDM_BURST), side = random_below(&seed, 2);
    for (unsigned i = 0; i < count; i++) {
        random_packet(&packets[i]);
        pointers[i] = &packets[i];
    }
    tdm_acl_match(acl, pointers, count, side, rules);
    for (unsigned i = 0; i < count; i++) {
        assert_int_equal(rules[i], naive_match(&packets[i], side, false));
        assert_int_equal(tdm_acl_match_reversed(acl, &packets[i], side),
                         naive_match(&packets[i], side, true));
        outcomes[packets[i].family == 6][rules[i] != 0]++;
    }
}

TEST(matches_as_a_walk_through_the_entries_does)
{
    unsigned outcomes[2][2] = {{0}};
    for (entry_count = 0; entry_count <= ENTRIES_MAX; entry_count++) {
        for (size_t i = 0; i < entry_count; i++)
            random_entry(&entries[i]);
        struct tdm_error error;
        struct tdm_acl *acl = tdm_acl_create(entries, entry_count, &error);
        assert_non_null(acl);
        for (unsigned burst = 0; burst < 60; burst++)
            compare_burst(acl, outcomes);
        tdm_acl_destroy(acl);
    }
    for (unsigned i = 0; i < 4; i++)
        assert_true(outcomes[i / 2][i % 2] > 2000);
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
        cmocka_unit_test(reads_only_whole_prefixes),
    };
    return cmocka_run_group_tests(tests, eal_start, NULL);
}
