#include "base/packed_counts.h"
#include "chain/merging.h"
#include "support/rig.h"

static void expect_merged(const char *first, const char *second, const char *both)
{
    json_t *merged =
        tdm_snapshots_merge(json_pack("[oo]", rig_step("%s", first), rig_step("%s", second)));
    json_t *expected = rig_step("%s", both);
    if (!json_equal(merged, expected))
        fail_msg("%s", json_dumps(merged, 0));
    json_decref(merged);
    json_decref(expected);
}

TEST(counts_add_up_and_shards_are_listed)
{
    expect_merged("{'packets_in': 3, 'in_flight': -1, 'flows': {'max': 8}, 'shards': [{'n': 3}]}",
                  "{'packets_in': 4, 'in_flight': 1, 'flows': {'max': 8}, 'shards': [{'n': 4}]}",
                  "{'packets_in': 7, 'in_flight': 0, 'flows': {'max': 8},"
                  " 'shards': [{'n': 3}, {'n': 4}]}");
}

TEST(what_shards_have_in_common_is_counted_once)
{
    expect_merged("{'addresses_blocked': 2, 'offload': {'max': 9, 'flows': 1}, 'steps': ["
                  " {'kind': 'blocklist', 'networks': 5, 'dropped': 1},"
                  " {'kind': 'balance', 'backends': [{'port': 80, 'weight': 2, 'active': 1}]}]}",
                  "{'addresses_blocked': 2, 'offload': {'max': 9, 'flows': 1}, 'steps': ["
                  " {'kind': 'blocklist', 'networks': 5, 'dropped': 1},"
                  " {'kind': 'balance', 'backends': [{'port': 80, 'weight': 2, 'active': 1}]}]}",
                  "{'addresses_blocked': 2, 'offload': {'max': 9, 'flows': 2}, 'steps': ["
                  " {'kind': 'blocklist', 'networks': 5, 'dropped': 2},"
                  " {'kind': 'balance', 'backends': [{'port': 80, 'weight': 2, 'active': 2}]}]}");
}

TEST(a_monitors_counter_may_have_any_name)
{
    const char *each = "{'steps': [{'kind': 'monitor', 'counters': {'failures': 1, 'up': 1},"
                       " 'workers': [{'failures': 1}]}]}";
    expect_merged(each, each,
                  "{'steps': [{'kind': 'monitor', 'counters': {'failures': 2, 'up': 2},"
                  " 'workers': [{'failures': 1}]}]}");
}

TEST(one_shards_trouble_is_the_chains)
{
    expect_merged("{'editing': false, 'offload': {'problem': null},"
                  " 'steps': [{'kind': 'inspect', 'workers': [{'up': true}, {'up': true}]}]}",
                  "{'editing': true, 'offload': {'problem': 'no BPF'}, 'capture': {'up': false},"
                  " 'steps': [{'kind': 'inspect', 'workers': [{'up': false}, {'up': true}]}]}",
                  "{'editing': true, 'offload': {'problem': 'no BPF'}, 'capture': {'up': false},"
                  " 'steps': [{'kind': 'inspect', 'workers': [{'up': false}, {'up': true}]}]}");
}

static json_t *with_hits(uint64_t first, uint64_t second)
{
    return json_pack("{s[{ss so}]}", "steps", "kind", "firewall", "rule_hits",
                     tdm_counts_pack((uint64_t[]){first, second}, 2));
}

TEST(each_rules_hits_add_up)
{
    json_t *merged = tdm_snapshot_unpack(tdm_snapshots_merge(
        json_pack("[ooo]", with_hits(1, 0), with_hits(255, 0), with_hits(4, 7))));
    json_t *expected = rig_step("{'steps': [{'kind': 'firewall', 'rule_hits': [260, 7]}]}");
    assert_true(json_equal(merged, expected));
    json_decref(merged);
    json_decref(expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_add_up_and_shards_are_listed),
        cmocka_unit_test(what_shards_have_in_common_is_counted_once),
        cmocka_unit_test(a_monitors_counter_may_have_any_name),
        cmocka_unit_test(one_shards_trouble_is_the_chains),
        cmocka_unit_test(each_rules_hits_add_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
