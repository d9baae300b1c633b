/* How requests and verdicts are gathered into batches. */
#include "base/clock.h"
#include "link/batch.h"
#include "support/rig.h"

#define SAY(words) UDP(CLIENT, SERVER, 1, 53, .text = (words))

/* How many requests that take this long each are served before their verdicts are due. */
static unsigned batch_of(uint64_t each_ns, unsigned pushed)
{
    struct tdm_batch batch = {0};
    unsigned served = 0;
    for (uint64_t age_ns = 0; !tdm_batch_is_due(&batch, age_ns); age_ns += each_ns)
        tdm_batch_add(&batch, &(struct tdm_header){.flags = ++served == pushed ? TDM_H_PUSH : 0});
    return served;
}

TEST(a_batch_is_due_when_it_is_full_or_old_or_pushed)
{
    assert_int_equal(batch_of(1, 0), TDM_BATCH_VERDICTS);
    assert_int_equal(batch_of(TDM_BATCH_NS / 50, 0), 50);
    assert_int_equal(batch_of(TDM_SECOND, 0), 1);
    assert_int_equal(batch_of(1, 7), 7);
}

static void queue(unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        rig_input(TDM_INSIDE, SAY("a"));
}

TEST(each_half_of_a_window_is_pushed_but_only_while_a_queue_stands)
{
    rig_start(INSPECT(.window = 16));
    for (unsigned i = 0; i < 5; i++) {
        queue(7);
        rig_settle();
    }
    queue(40);
    rig_settle();
    assert_int_equal(rig.request_count, 75);
    for (unsigned i = 0; i < rig.request_count; i++)
        assert_int_equal(!!(rig.requests[i].header.flags & TDM_H_PUSH),
                         i > 35 && (i - 34) % 8 == 0);
}

TEST(a_lone_packet_is_answered_in_the_poll_that_finds_it)
{
    rig_start(INSPECT());
    queue(1);
    rig_turn(); /* to the worker and back */
    rig_turn();
    expect_order(0);
}

static void expect_each_verdict_in_its_place(void)
{
    enum { PACKETS = 1000, DROP_EVERY = 7 };
    for (unsigned i = 0; i < PACKETS; i++)
        rig_input(TDM_INSIDE, SAY(i % DROP_EVERY == DROP_EVERY - 1 ? "drop" : "pass"));
    rig_settle();
    expect_count("dropped.ids_rule", PACKETS / DROP_EVERY);
    assert_int_equal(rig.output_count, PACKETS - PACKETS / DROP_EVERY);
    for (unsigned i = 0; i < rig.output_count; i++)
        assert_int_equal(rig.outputs[i].tag, i + i / (DROP_EVERY - 1));
}

TEST(a_queue_of_several_batches_gets_each_verdict_in_its_place)
{
    rig_start(INSPECT(.window = 512));
    expect_each_verdict_in_its_place();
}

TEST(so_does_one_on_rings)
{
    rig_start(INSPECT(.window = 512, .rings = true));
    expect_each_verdict_in_its_place();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_is_due_when_it_is_full_or_old_or_pushed),
        RIG_TEST(each_half_of_a_window_is_pushed_but_only_while_a_queue_stands),
        RIG_TEST(a_lone_packet_is_answered_in_the_poll_that_finds_it),
        RIG_TEST(a_queue_of_several_batches_gets_each_verdict_in_its_place),
        RIG_TEST(so_does_one_on_rings),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
