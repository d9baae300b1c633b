/* Many workers and shards on one ring: windows, credit and batches. The rig's switch fails a test
 * if it ever finds a ring full. */
#include "chain/channel.h"
#include "link/credit.h"
#include "support/rig.h"

#define OWN_WINDOWS(...)                                                                           \
    rig_with(INSPECT(.window = 8, __VA_ARGS__), "'by_flow': true, 'own_window': 512")
#define ON_MATCH "'on_match': [{'sids': [1, 9], 'mark': 'seen'}]"

static struct frame datagram(unsigned flow, const char *text)
{
    char client[32];
    snprintf(client, sizeof client, "10.0.%u.%u", flow / 200, 1 + flow % 200);
    return UDP(client, SERVER, 1, 53, .text = text);
}

static void input_flows(unsigned count, const char *text)
{
    for (unsigned i = 0; i < count; i++)
        rig_input(TDM_INSIDE, datagram(i, text));
}

static uint64_t of_worker(unsigned worker, const char *key)
{
    char path[64];
    snprintf(path, sizeof path, "steps.0.workers.%u.%s", worker, key);
    return rig_count(path);
}

static unsigned worker_for(unsigned flow)
{
    rig_pass(TDM_INSIDE, datagram(flow, "hello"));
    return rig.requests[rig.request_count - 1].header.worker;
}

static void start(unsigned shards, json_t *step)
{
    rig.shards = shards;
    rig.max_flows = 8192;
    rig_start(step);
}

TEST(each_of_64_workers_has_a_whole_window)
{
    start(1, OWN_WINDOWS(.workers = 64));
    input_flows(2000, "hello");
    for (unsigned i = 0; i < 600; i++)
        rig_input(TDM_INSIDE, datagram(0, "hello"));
    rig.stalled = true;
    rig_settle();
    rig.stalled = false;
    rig.lose_answers = UINT_MAX;
    rig_settle();
    unsigned expected = 0;
    for (unsigned i = 0; i < 64; i++) {
        assert_true(of_worker(i, "queued") >= 10);
        expected += RTE_MIN((unsigned)of_worker(i, "queued"), 512u);
    }
    assert_int_equal(rig.request_count, expected);
    assert_in_range(expected, 2400, 2599);
}

static void answer_a_flood(unsigned shards, unsigned workers, bool rings)
{
    start(shards, rig_with(OWN_WINDOWS(.workers = workers, .rings = rings), ON_MATCH));
    rig.replacement = datagram(0, "REPLACED");
    input_flows(1200, "replace7");
    for (unsigned i = 0; i < 300; i++)
        rig_input(TDM_INSIDE, datagram(i, "reset"));
    rig_settle();
    expect_count("steps.0.replaced", 1200);
    expect_count("steps.0.flows_marked", 1200);
    expect_count("dropped.ids_rule", 300);
    expect_count("packets_made", 300);
    expect_count("packets_out", 1500);
    expect_count("bad_messages", 0);
}

TEST(one_worker_loses_no_answer_when_every_request_draws_three)
{
    answer_a_flood(1, 1, false);
}

TEST(nor_do_64_workers)
{
    answer_a_flood(1, 64, false);
}

TEST(nor_do_64_workers_of_32_shards)
{
    answer_a_flood(32, 64, false);
}

TEST(nor_does_one_worker_of_32_shards)
{
    answer_a_flood(32, 1, false);
}

TEST(nor_do_rings_to_4_shards)
{
    answer_a_flood(4, 1, true);
}

TEST(interleaved_shards_each_get_one_batch_of_verdicts)
{
    start(4, OWN_WINDOWS());
    memset(rig.messages, 0, sizeof rig.messages);
    rig.stalled = true;
    for (unsigned i = 0; i < 24; i++) {
        rig_input(TDM_INSIDE, datagram(i, "hello"));
        rig_turn();
    }
    rig.stalled = false;
    rig_settle();
    expect_count("packets_out", 24);
    assert_int_equal(rig.messages[TDM_KIND_FRAME], 24);
    assert_int_equal(rig.messages[TDM_KIND_VERDICTS], 4);
    assert_int_equal(rig.messages[TDM_KIND_RECEIPT], 0);
}

TEST(more_workers_take_flows_only_for_themselves)
{
    enum { FLOWS = 200 };
    unsigned of_8[FLOWS];
    start(1, OWN_WINDOWS(.workers = 8));
    for (unsigned i = 0; i < FLOWS; i++)
        of_8[i] = worker_for(i);
    rig_stop(NULL);
    start(4, OWN_WINDOWS(.workers = 64));
    unsigned stayed = 0;
    for (unsigned i = 0; i < FLOWS; i++) {
        unsigned worker = worker_for(i);
        assert_true(worker == of_8[i] || worker >= 8);
        stayed += worker < 8;
    }
    assert_in_range(stayed, 10, 45);
}

TEST(the_last_of_64_workers_takes_over_from_all_the_others)
{
    start(2, rig_with(OWN_WINDOWS(.workers = 64), "'failover_ms': 400"));
    input_flows(100, "hello");
    rig_settle();
    rig.hung = UINT64_MAX >> 1;
    rig_wait_ms(700);
    assert_int_equal(of_worker(62, "up"), 0);
    for (unsigned i = 0; i < 100; i++)
        assert_int_equal(worker_for(i), 63);
}

TEST(a_worker_whose_ring_is_full_of_heartbeats_comes_back_without_a_loss)
{
    start(32, OWN_WINDOWS());
    rig.stalled = true;
    rig_wait_ms(3000);
    assert_int_equal(of_worker(0, "up"), 0);
    rig.stalled = false;
    rig_wait_ms(300);
    assert_int_equal(of_worker(0, "up"), 32);
    input_flows(600, "hello");
    rig_settle();
    expect_count("packets_out", 600);
}

TEST(a_slow_switch_starves_no_worker)
{
    static char long_text[1200];
    memset(long_text, 'x', sizeof long_text - 1);
    start(1, OWN_WINDOWS(.workers = 4));
    unsigned flow_of[4] = {0};
    for (unsigned i = 1; i < 40; i++)
        flow_of[worker_for(i)] = i;
    rig.switch_takes = 2;
    for (unsigned i = 0; i < 3 * 520; i++)
        rig_input(TDM_INSIDE, datagram(flow_of[i % 3], long_text));
    for (unsigned ms = 0; ms < 3 * RIG_TIMEOUT_MS; ms++) {
        for (unsigned i = 0; i < 2; i++)
            rig_input(TDM_INSIDE, datagram(flow_of[(2 * ms + i) % 3], long_text));
        rig_turn();
        rig.switch_takes = 2 + ms % 2;
        rig_tick_ms(ms % 2);
    }
    for (unsigned i = 0; i < 4; i++)
        assert_int_equal(of_worker(i, "failures"), 0);
}

static void forge_old_verdicts(void)
{
    rig_forge((struct tdm_header){.path = tdm_header_path(0, 0),
                                  .index = TDM_INDEX_ANSWER,
                                  .kind = TDM_KIND_VERDICTS,
                                  .flow_id = 1},
              (struct frame){0});
}

TEST(a_worker_without_credit_gets_only_its_share_of_one_window)
{
    start(1, OWN_WINDOWS());
    forge_old_verdicts();
    rig.lose_answers = UINT_MAX;
    input_flows(100, "hello");
    rig_settle();
    assert_int_equal(rig.request_count, 8);
}

TEST(shards_refuse_a_worker_that_cannot_tell_them_apart)
{
    start(2, OWN_WINDOWS());
    forge_old_verdicts();
    assert_int_equal(rig_shard_count(0, "steps.0.workers.0.outdated"), 1);
    expect_count("bad_messages", 1);
}

/* Returns the last answer that the credit allowed. */
static struct tdm_header exhaust(struct tdm_credit *credit, unsigned expected)
{
    struct tdm_header last = {0};
    unsigned count = 0;
    for (; tdm_credit_is_left(credit); count++) {
        last = (struct tdm_header){0};
        tdm_credit_spend(credit, &last);
    }
    assert_int_equal(count, expected);
    return last;
}

static void credit_outlasts_lost_receipts_and_a_lower_limit(__rte_unused void **state)
{
    struct tdm_credit credit;
    tdm_credit_init(&credit, UINT64_MAX - 3);
    credit.limit = 10;
    exhaust(&credit, 10);
    tdm_credit_take_receipt(&credit, &(struct tdm_header){.time_ns = 12345});
    tdm_credit_note_waiting(&credit, TDM_SECOND);
    tdm_credit_note_waiting(&credit, TDM_SECOND + TDM_CREDIT_PATIENCE_NS - 1);
    exhaust(&credit, 0);
    tdm_credit_note_waiting(&credit, TDM_SECOND + TDM_CREDIT_PATIENCE_NS);

    for (unsigned i = 0; i < 5; i++)
        tdm_credit_spend(&credit, &(struct tdm_header){0});
    credit.limit = 2;
    struct tdm_header asking = exhaust(&credit, 1);
    assert_true(asking.flags & TDM_H_WANT_RECEIPT);
    tdm_credit_take_receipt(&credit, &asking);
    tdm_credit_take_receipt(&credit, &asking);
    exhaust(&credit, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_of_64_workers_has_a_whole_window),
        RIG_TEST(one_worker_loses_no_answer_when_every_request_draws_three),
        RIG_TEST(nor_do_64_workers),
        RIG_TEST(nor_do_64_workers_of_32_shards),
        RIG_TEST(nor_does_one_worker_of_32_shards),
        RIG_TEST(nor_do_rings_to_4_shards),
        RIG_TEST(interleaved_shards_each_get_one_batch_of_verdicts),
        RIG_TEST(more_workers_take_flows_only_for_themselves),
        RIG_TEST(the_last_of_64_workers_takes_over_from_all_the_others),
        RIG_TEST(a_worker_whose_ring_is_full_of_heartbeats_comes_back_without_a_loss),
        RIG_TEST(a_slow_switch_starves_no_worker),
        RIG_TEST(a_worker_without_credit_gets_only_its_share_of_one_window),
        RIG_TEST(shards_refuse_a_worker_that_cannot_tell_them_apart),
        cmocka_unit_test(credit_outlasts_lost_receipts_and_a_lower_limit),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
