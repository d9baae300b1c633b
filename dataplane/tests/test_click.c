/* The click step, under a host that routes and stands in for the user's elements. */
#include "support/rig.h"
#include "tandem/loan.h"
#include "tandem/step.h"

#define CLICK json_pack("{ss}", "kind", "click")
#define PUBLIC "192.0.2.1"

/* What the click step, which is the first, has lent. */
static struct lent {
    struct tdm_loan *loan;
    uint64_t ticket;
    uint8_t *data;
    uint32_t len;
} lent[8];
static unsigned lent_count;

static void route(__rte_unused void *context, int after, struct tdm_job **jobs, unsigned count)
{
    int steps = (int)rig.chain->step_count;
    int stride = jobs[0]->side == TDM_INSIDE ? 1 : -1;
    if (after == TDM_ARRIVED) {
        count = tdm_chain_admit(rig.chain, jobs, count);
        after = stride == 1 ? -1 : steps;
    }
    for (int step = after + stride; step >= 0 && step < steps && count; step += stride) {
        count = tdm_chain_cross(rig.chain, (unsigned)step, jobs, count);
        if (step > 0)
            continue;
        for (unsigned i = 0; i < count; i++) {
            struct tdm_loan *loan = tdm_loan_of(rig.chain->steps[0], jobs[i]);
            assert_true(lent_count < COUNT(lent));
            lent[lent_count++] = (struct lent){loan, tdm_loan_ticket(loan), jobs[i]->packet.data,
                                               jobs[i]->packet.len};
        }
        return;
    }
    tdm_chain_leave(rig.chain, jobs, count);
}

static void start(json_t *second_step)
{
    lent_count = 0;
    rig.route = route;
    rig_start(CLICK, second_step);
}

static void hand_back(unsigned index, enum tdm_side side)
{
    const struct lent *one = &lent[index];
    assert_true(tdm_loan_hand_back(rig.chain->steps[0], side, one->data, one->len, 0, one->loan));
}

static void hand_back_copy(struct frame frame, uint64_t ticket)
{
    assert_false(
        tdm_loan_hand_back(rig.chain->steps[0], TDM_INSIDE, frame.data, frame.len, ticket, NULL));
}

TEST(an_unchanged_packet_is_tracked_once)
{
    start(NULL);
    rig_input(TDM_INSIDE, TCP(CLIENT, SERVER, 9, 80, .flags = SYN));
    rig_input(TDM_OUTSIDE, TCP(SERVER, CLIENT, 80, 9, .flags = RST | ACK, .ack = 1));
    hand_back(0, TDM_INSIDE);
    hand_back(1, TDM_OUTSIDE);
    rig_settle();
    expect_order(0, 1);
    expect_count("flows.created", 1);
    assert_int_equal(tdm_flow_table_at(rig.chain->tracker.flows, 0)->packets, 2);
}

TEST(a_worker_is_told_of_a_rewritten_packet_as_it_now_is)
{
    start(INSPECT());
    struct frame original = UDP(CLIENT, SERVER, 9, 53, .text = "question");
    struct frame rewritten[] = {original, UDP(PUBLIC, SERVER, 9, 53, .text = "question"),
                                frame_damage(original)};
    for (unsigned i = 0; i < COUNT(rewritten); i++) {
        rig_input(TDM_INSIDE, original);
        memcpy(lent[i].data, rewritten[i].data, original.len);
        hand_back(i, TDM_INSIDE);
    }
    rig_settle();
    assert_int_equal(rig.request_count, 3);
    assert_int_not_equal(rig.requests[1].header.flow_id, rig.requests[0].header.flow_id);
    assert_true(rig.requests[1].header.flags & TDM_H_L4_SUM_OK);
    assert_false(rig.requests[2].header.flags & TDM_H_L4_SUM_OK);
    expect_count("steps.0.retracked", 1);
    expect_count("dropped.bad_checksum", 1);
}

TEST(the_first_copy_stands_for_the_packet_and_others_are_made)
{
    start(NULL);
    struct frame frame = UDP(CLIENT, SERVER, 9, 53);
    rig_input(TDM_INSIDE, frame);
    tdm_loan_release(lent[0].loan);
    hand_back_copy(frame, lent[0].ticket);
    hand_back_copy(frame, lent[0].ticket);
    rig_settle();
    expect_count("steps.0.passed", 1);
    expect_count("packets_made", 1);

    /* The next packet has the same loan, and no other ticket stands for it. */
    rig_input(TDM_INSIDE, frame);
    assert_ptr_equal(lent[1].loan, lent[0].loan);
    const uint64_t tickets[] = {lent[0].ticket, 0, 1, UINT64_MAX};
    for (size_t i = 0; i < COUNT(tickets); i++)
        hand_back_copy(frame, tickets[i]);
    tdm_loan_release(lent[1].loan);
    rig_settle();
    expect_count("packets_made", 5);
    expect_count("packets_out", 6);
    expect_count("dropped.click", 1);
}

TEST(a_made_packet_is_inspected)
{
    start(INSPECT());
    hand_back_copy(UDP(CLIENT, SERVER, 9, 53, .text = "drop"), 0);
    rig_settle();
    expect_count("steps.1.inspected", 1);
    expect_count("packets_out", 0);
}

TEST(what_is_kept_to_the_end_is_written_off_once)
{
    start(NULL);
    rig_input(TDM_INSIDE, UDP(CLIENT, SERVER, 9, 53));
    assert_true(tdm_chain_lagging(rig.chain));
    rig_wait_ms(500);
    tdm_chain_finish(rig.chain);
    assert_true(tdm_chain_busy(rig.chain) && !tdm_chain_lagging(rig.chain));
    rig_wait_ms(600);
    tdm_chain_finish(rig.chain);
    assert_false(tdm_chain_busy(rig.chain));
    tdm_loan_release(lent[0].loan);
    rig_settle();
    expect_count("dropped.click_ended", 1);
    expect_count("dropped.click", 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(an_unchanged_packet_is_tracked_once),
        RIG_TEST(a_worker_is_told_of_a_rewritten_packet_as_it_now_is),
        RIG_TEST(the_first_copy_stands_for_the_packet_and_others_are_made),
        RIG_TEST(a_made_packet_is_inspected),
        RIG_TEST(what_is_kept_to_the_end_is_written_off_once),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
