/* Named groups in an ACL. Small ones go into its index and large ones are searched. */
#include <unistd.h>

#include "match/acl.h"
#include "support/frames.h"
#include "support/test.h"

enum { ADDRESSES = 1, PORTS, EMPTY };

static void put(FILE *file, uint64_t value, unsigned len)
{
    while (len--)
        fputc((int)(value >> 8 * len & UINT8_MAX), file);
}

static void put_head(FILE *file, uint64_t key, unsigned count, unsigned wide_count)
{
    put(file, key, 8);
    put(file, count, 4);
    put(file, wide_count, 4);
}

/* The first two of every four numbers, from `first`. */
static void put_ranges(FILE *file, uint64_t wide_prefix, uint32_t first, unsigned count)
{
    for (unsigned end = 0; end < 2 * count; end++) {
        if (wide_prefix)
            put(file, wide_prefix, 8);
        put(file, first + end / 2 * 4 + end % 2, wide_prefix ? 8 : 4);
    }
}

/* The groups have `count` ranges from 198.51.100.0, 2001:db8:2:: and port 1000. Their file lacks
 * its last `cut` bytes. Takes the reference. */
static struct tdm_acl *load(json_t *entries, unsigned count, long cut)
{
    char path[] = "/tmp/tandem-groups-XXXXXX";
    FILE *file = fdopen(mkstemp(path), "w");
    assert_non_null(file);
    put(file, 3, 4);
    put_head(file, ADDRESSES, count, count);
    put_ranges(file, 0, 0xc6336400, count);
    put_ranges(file, 0x20010db800020000, 0, count);
    put_head(file, EMPTY, 0, 0);
    put_head(file, PORTS, count, 0);
    put_ranges(file, 0, 1000, count);
    long len = ftell(file);
    fclose(file);
    assert_int_equal(truncate(path, len - cut), 0);
    struct tdm_error error;
    json_t *groups = json_string(path);
    struct tdm_acl *acl = tdm_acl_load_with_groups(entries, groups, 9, &error);
    unlink(path);
    json_decref(groups);
    json_decref(entries);
    return acl;
}

static uint32_t rule_for(const struct tdm_acl *acl, struct frame frame)
{
    struct tdm_packet packet = frame_parse(frame);
    uint32_t rule;
    tdm_acl_match(acl, &(const struct tdm_packet *){&packet}, 1, TDM_INSIDE, &rule);
    return rule;
}

TEST(a_packet_goes_on_to_the_next_rule_unless_it_is_in_every_group_of_one)
{
    static const unsigned counts[] = {2, 33, 65, 5000};
    for (size_t i = 0; i < COUNT(counts); i++) {
        struct tdm_acl *acl = load(json_pack("[ssss]", "1 3 * * * * @3 *", "2 3 6,262 * * * @1 @2",
                                             "3 3 * * @1 * * *", "4 3 6 * * @2 * *"),
                                   counts[i], 0);
        uint16_t last = (uint16_t)(1000 + 4 * counts[i] - 3);
        assert_int_equal(rule_for(acl, TCP(CLIENT, "198.51.100.0", 5, 1000)), 2);
        assert_int_equal(rule_for(acl, TCP(CLIENT, "198.51.100.5", 5, last)), 2);
        assert_int_equal(rule_for(acl, TCP(CLIENT, "198.51.100.5", 5, last + 1)), 0);
        assert_int_equal(rule_for(acl, TCP(CLIENT, "198.51.100.5", 5, 999)), 0);
        assert_int_equal(rule_for(acl, TCP(CLIENT, "198.51.100.2", 1001, 1000)), 4);
        assert_int_equal(rule_for(acl, TCP(CLIENT, "198.51.99.255", 5, 1000)), 0);
        assert_int_equal(rule_for(acl, UDP(CLIENT, "198.51.100.0", 5, 1000)), 0);
        assert_int_equal(rule_for(acl, TCP(CLIENT6, "2001:db8:2::4", 5, 1000)), 2);
        assert_int_equal(rule_for(acl, TCP(CLIENT6, "2001:db8:2::3", 5, 1000)), 0);
        assert_int_equal(rule_for(acl, UDP("2001:db8:2::1", CLIENT6, 5, 6)), 3);
        struct tdm_packet answer = frame_parse(TCP("198.51.100.1", CLIENT, 1000, 5));
        assert_int_equal(tdm_acl_match_reversed(acl, &answer, TDM_OUTSIDE), 2);
        tdm_acl_destroy(acl);
    }
}

TEST(refuses_a_damaged_file_and_a_group_that_is_missing_or_out_of_place)
{
    const char *bad[] = {"1 3 * * @9 * * *", "1 3 * * @ * * *",    "1 3 * @2 * * * *",
                         "1 3 * * * * * @1", "1 3 * * * * * @2,5", "1 3 @2 * * * * *"};
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_null(load(json_pack("[s]", bad[i]), 2, 0));
    for (long cut = -1; cut < 120; cut += 2)
        assert_null(load(json_pack("[s]", "1 3 * * @1 * * *"), 2, cut));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_packet_goes_on_to_the_next_rule_unless_it_is_in_every_group_of_one),
        cmocka_unit_test(refuses_a_damaged_file_and_a_group_that_is_missing_or_out_of_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
