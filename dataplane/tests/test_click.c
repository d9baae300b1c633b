/* The click step, under a host that routes and stands in for the user's elements. */
#include "chain/step.h"
#include "steps/click/click.h"
#include "support/rig.h"

#define CLICK json_pack("{ss}", "kind", "click")
#define PUBLIC "192.0.2.1"

/* What the click step, which is the first, has passed to its host. */
static struct held {
    struct tdm_click_handle *handle;
    uint64_t cookie;
    uint8_t *data;
    uint32_t len;
} held[8];
static unsigned held_count;

static void route(__rte_unused void *context, int after, struct tdm_buffer **buffers,
                  unsigned count)
{
    int steps = (int)rig.chain->step_count;
    int stride = buffers[0]->side == TDM_INSIDE ? 1 : -1;
    if (after == TDM_ARRIVED) {
        count = tdm_chain_admit(rig.chain, buffers, count);
        after = stride == 1 ? -1 : steps;
    }
    for (int step = after + stride; step >= 0 && step < steps && count; step += stride) {
        count = tdm_chain_cross(rig.chain, (unsigned)step, buffers, count);
        if (step > 0)
            continue;
        for (unsigned i = 0; i < count; i++) {
            struct tdm_click_handle *handle = tdm_click_handle_of(rig.chain->steps[0], buffers[i]);
            assert_true(held_count < COUNT(held));
            held[held_count++] = (struct held){handle, tdm_click_cookie(handle),
                                               buffers[i]->packet.data, buffers[i]->packet.len};
        }
        return;
    }
    tdm_chain_leave(rig.chain, buffers, count);
}

static void start(json_t *second_step)
{
    held_count = 0;
    rig.route = route;
    rig_start(CLICK, second_step);
}

static void hand_back(unsigned index, enum tdm_side side)
{
    const struct held *one = &held[index];
    assert_true(tdm_click_reinject(rig.chain->steps[0], side, one->data, one->len, 0, one->handle));
}

static void hand_back_copy(struct frame frame, uint64_t cookie)
{
    assert_false(
        tdm_click_reinject(rig.chain->steps[0], TDM_INSIDE, frame.data, frame.len, cookie, NULL));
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
        memcpy(held[i].data, rewritten[i].data, original.len);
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

TEST(a_changed_answer_from_another_vm_stays_in_its_flow)
{
    start(NULL);
    rig.chain->shares_uplink = true;
    struct frame sent[] = {TCP(CLIENT, PUBLIC, 9, 80, .flags = SYN),
                           TCP(PUBLIC, CLIENT, 80, 9, .flags = SYN | ACK, .ack = 1)};
    for (unsigned i = 0; i < COUNT(sent); i++) {
        sent[i].data[6] |= 1; /* as the switch flags a frame for another VM */
        rig_input(TDM_INSIDE, sent[i]);
    }
    struct frame reset = TCP(PUBLIC, CLIENT, 80, 9, .flags = RST | ACK, .seq = 1, .ack = 1);
    memcpy(held[1].data, reset.data, reset.len);
    hand_back(0, TDM_INSIDE);
    hand_back(1, TDM_OUTSIDE);
    rig_settle();
    assert_int_equal(tdm_flow_table_at(rig.chain->tracker.flows, 0)->state, TDM_FLOW_CLOSED);
}

TEST(the_first_copy_stands_for_the_packet_and_others_are_made)
{
    start(NULL);
    struct frame frame = UDP(CLIENT, SERVER, 9, 53);
    rig_input(TDM_INSIDE, frame);
    tdm_click_release(held[0].handle);
    hand_back_copy(frame, held[0].cookie);
    hand_back_copy(frame, held[0].cookie);
    rig_settle();
    expect_count("steps.0.passed", 1);
    expect_count("packets_made", 1);

    /* The next packet has the same handle, and no other cookie stands for it. */
    rig_input(TDM_INSIDE, frame);
    assert_ptr_equal(held[1].handle, held[0].handle);
    const uint64_t tickets[] = {held[0].cookie, 0, 1, UINT64_MAX};
    for (size_t i = 0; i < COUNT(tickets); i++)
        hand_back_copy(frame, tickets[i]);
    tdm_click_release(held[1].handle);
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
    tdm_click_release(held[0].handle);
    rig_settle();
    expect_count("dropped.click_ended", 1);
    expect_count("dropped.click", 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(an_unchanged_packet_is_tracked_once),
        RIG_TEST(a_worker_is_told_of_a_rewritten_packet_as_it_now_is),
        RIG_TEST(a_changed_answer_from_another_vm_stays_in_its_flow),
        RIG_TEST(the_first_copy_stands_for_the_packet_and_others_are_made),
        RIG_TEST(a_made_packet_is_inspected),
        RIG_TEST(what_is_kept_to_the_end_is_written_off_once),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
