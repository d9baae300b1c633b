/* Traffic of which only one direction crosses the chain. */
#include "chain/merging.h"
#include "support/members.h"

static json_t *open_firewall(void)
{
    return rig_step("{'kind': 'firewall', 'allow': [true], 'entries': []}");
}

/* Or "" while there is no problem. */
static const char *example(void)
{
    static char text[128];
    json_t *snapshots = json_array();
    for (unsigned i = 0; i < rig.shards; i++)
        json_array_append_new(snapshots, tdm_chain_snapshot(rig_shard(i)));
    json_t *report = tdm_snapshots_merge(snapshots);
    const char *sender = "", *receiver = "", *side = "";
    bool found = json_unpack(report, "{s{s{ss ss ss}}}", "one_way", "example", "sender", &sender,
                             "receiver", &receiver, "side", &side) == 0;
    snprintf(text, sizeof text, "%s > %s from %s", sender, receiver, side);
    json_decref(report);
    return found ? text : "";
}

/* Only the segments of that side cross the chain. */
static void talk(struct connection *ends, enum tdm_side seen, uint8_t flags, const char *text)
{
    for (enum tdm_side side = TDM_INSIDE; side <= TDM_OUTSIDE; side++) {
        struct frame frame = segment(ends, side, side == TDM_OUTSIDE ? flags | ACK : flags, text);
        if (side == seen)
            rig_send(side, frame);
    }
}

TEST(a_connection_that_stays_one_way_is_a_problem_for_a_minute)
{
    rig_start(open_firewall());
    const char *examples[] = {CLIENT " port 40000 > " SERVER " port 80 from inside",
                              SERVER " port 80 > " CLIENT " port 40001 from outside"};
    for (enum tdm_side seen = TDM_INSIDE; seen <= TDM_OUTSIDE; seen++) {
        struct connection ends = connection_from((uint16_t)(40000 + seen), 1000);
        talk(&ends, seen, SYN, NULL);
        for (unsigned second = 0; second < 10; second++) {
            talk(&ends, seen, ACK, "hello");
            assert_string_equal(example(), second > 5 ? examples[seen] : "");
            rig_age(1);
        }
        expect_count("one_way.flows", seen + 1);
        rig_age(64);
        assert_string_equal(example(), "");
    }
}

TEST(so_is_one_that_was_under_way)
{
    rig_start(open_firewall());
    struct connection ends = connection_from(40000, 1000);
    for (unsigned second = 0; second < 10; second++, rig_age(1))
        talk(&ends, TDM_INSIDE, ACK, "hello");
    expect_count("one_way.flows", 1);
}

TEST(short_connections_are_a_problem_if_they_keep_coming)
{
    rig.shards = 1; /* each judges by what it sees */
    rig_start(open_firewall());
    for (uint16_t second = 0; second < 15; second++, rig_age(1)) {
        struct connection ends = connection_from(40000 + second, 1000);
        talk(&ends, TDM_INSIDE, SYN, NULL);
        talk(&ends, TDM_INSIDE, ACK | FIN, "hello");
        assert_int_equal(*example() != 0, second >= 11);
    }
}

TEST(scans_backscatter_dead_peers_and_unanswered_datagrams_are_none)
{
    rig_start(open_firewall());
    uint64_t seed = 1;
    for (unsigned second = 0; second < 40; second++, rig_age(1)) {
        const uint8_t flags[] = {SYN, ACK, FIN, RST, RST | ACK, SYN | ACK, FIN | ACK, 0};
        for (uint16_t i = 0; i < (uint16_t)COUNT(flags); i++)
            rig_send(TDM_OUTSIDE, TCP(SERVER, CLIENT, 40000, 1 + i, .flags = flags[i],
                                      .seq = random_below(&seed, UINT32_MAX), .ack = 7));
        rig_send(TDM_INSIDE, TCP(CLIENT, SERVER, 40000, 80, .flags = ACK, .seq = 1, .ack = 1,
                                 .text = "sent again"));
        rig_send(TDM_INSIDE, UDP(CLIENT, SERVER, 5000, 514));
    }
    expect_count("one_way.flows", 0);
}

TEST(a_span_port_has_none)
{
    rig.one_armed = true;
    rig_start(INSPECT(.ids = true));
    struct connection ends = connection_from(40000, 1000);
    talk(&ends, TDM_INSIDE, SYN, NULL);
    for (unsigned second = 0; second < 20; second++, rig_age(1))
        talk(&ends, TDM_INSIDE, ACK, "hello");
    expect_count("one_way.flows", 0);
}

TEST(members_pass_it_and_report_it_unless_it_lasts_only_a_moment)
{
    join_two();
    struct connection ends = open_by(A, 40000);
    for (unsigned second = 0; second < 12; second++) {
        for (unsigned member = B, both = 0; both < 2; both++, member = A) {
            copy_both_ways();
            assert_string_equal(send_by(member, &ends, !member, ACK, "hello"), "out");
            assert_int_equal(*example() != 0, second > 6);
            rig_age(1);
        }
    }
}

TEST(a_moved_connection_whose_other_end_has_died_is_none)
{
    join_two();
    struct connection ends = open_by(A, 40000);
    copy(A, B);
    for (unsigned second = 0; second < 20; second++, rig_age(1))
        expect_request(B, &ends, "hello", "out");
    expect_count("one_way.flows", 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_connection_that_stays_one_way_is_a_problem_for_a_minute),
        RIG_TEST(so_is_one_that_was_under_way),
        RIG_TEST(short_connections_are_a_problem_if_they_keep_coming),
        RIG_TEST(scans_backscatter_dead_peers_and_unanswered_datagrams_are_none),
        RIG_TEST(a_span_port_has_none),
        MEMBERS_TEST(members_pass_it_and_report_it_unless_it_lasts_only_a_moment),
        MEMBERS_TEST(a_moved_connection_whose_other_end_has_died_is_none),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
