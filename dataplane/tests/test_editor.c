/* Edits that are built beside the traffic, and the sweep of the flows that follows. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "chain/editor.h"
#include "support/rig.h"

static char folder[] = "/tmp/tandem-editor-XXXXXX", config_path[64], table_path[64];
static struct tdm_editor editor;

static int set_up(void **state)
{
    if (!mkdtemp(folder))
        return -1;
    snprintf(config_path, sizeof config_path, "%s/front.json", folder);
    snprintf(table_path, sizeof table_path, "%s/table", folder);
    return mkfifo(table_path, 0600) == 0 ? rig_setup(state) : -1;
}

static int tear_down(__attribute__((unused)) void **state)
{
    unlink(config_path);
    unlink(table_path);
    return rmdir(folder);
}

/* Allows what goes out to these ports, each with a rule that has the port for its ID. */
static json_t *firewall(int first, int second)
{
    return rig_step("{'kind': 'firewall', 'allow': [false, true, true], 'ids': [0, %d, %d], "
                    "'entries': ['1 1 17 * * * * %d', '2 1 17 * * * * %d']}",
                    first, second, first, second);
}

/* Takes the references. `second` may be NULL. */
static void begin(json_t *first, json_t *second)
{
    json_t *config = json_pack("{si s[oo*]}", "drop_log_rate", 1, "steps", first, second);
    assert_int_equal(json_dump_file(config, config_path, 0), 0);
    json_decref(config);
    editor.chain = rig.chain;
    tdm_editor_begin(&editor, config_path);
}

static void wait_for(enum tdm_editor_state state)
{
    for (unsigned tries = 0; tdm_editor_poll(&editor) != state; tries++) {
        assert_true(tries < 60000);
        usleep(1000);
    }
}

static void swap(void)
{
    wait_for(TDM_EDITOR_READY);
    tdm_editor_swap(&editor);
}

TEST(the_old_steps_carry_traffic_while_the_new_ones_load)
{
    rig_start(firewall(53, 54));
    begin(firewall(53, 54), rig_step("{'kind': 'blocklist', 'table': '%s'}", table_path));
    int table = open(table_path, O_WRONLY | O_CLOEXEC); /* which returns once it is being read */
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), "out");
    expect_count("steps.0.rule_hits.0", 1);
    assert_int_equal(tdm_editor_poll(&editor), TDM_EDITOR_BUILDING);

    const uint8_t server[17] = {[10] = 0xff, 0xff, 198, 51, 100, 7, 128};
    assert_int_equal(write(table, server, sizeof server), sizeof server);
    close(table);
    wait_for(TDM_EDITOR_READY);
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), "out");
    tdm_editor_swap(&editor);
    assert_false(editor.failed);
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), "blocklist");
    wait_for(TDM_EDITOR_IDLE);
}

TEST(a_failure_in_either_half_leaves_the_old_steps)
{
    rig_start(firewall(53, 54));
    begin(firewall(1, 2), rig_step("{'kind': 'firewall', 'allow': [true], 'entries': ['x']}"));
    wait_for(TDM_EDITOR_IDLE);
    assert_true(editor.failed);
    assert_string_equal(editor.error.text, "firewall entry 1 is not valid");

    begin(firewall(1, 2), rig_step("{'kind': 'limit'}"));
    swap();
    wait_for(TDM_EDITOR_IDLE);
    assert_true(editor.failed);
    assert_string_equal(editor.error.text, "step 2 (limit) is not valid");
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), "out");
}

TEST(a_rule_keeps_its_hits_wherever_it_moves)
{
    rig_start(firewall(53, 54));
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), "out");
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 54), "out");
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 55), "firewall");
    begin(firewall(55, 53), NULL);
    wait_for(TDM_EDITOR_READY);
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 6, 53), "out");
    swap();
    wait_for(TDM_EDITOR_IDLE);
    expect_count("steps.0.rule_hits.0", 0);
    expect_count("steps.0.rule_hits.1", 2);
    expect_count("steps.0.default_hits", 1);
}

/* More edits than a flow's `edition` can count. */
TEST(each_open_flow_is_judged_again_once_whether_or_not_the_sweep_has_reached_it)
{
    rig_start(firewall(53, 54));
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), "out");
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 6, 53), "out");
    for (unsigned round = 1; round <= 300; round++) {
        begin(firewall(53, 100 + (int)round), NULL);
        swap();
        expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), "out");
        expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), "out");
        wait_for(TDM_EDITOR_IDLE);
        expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), "out");
        expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 6, 53), "out");
        expect_count("steps.0.rule_hits.0", 2 + 2 * round);
    }
}

TEST(a_new_match_holds_from_the_swap_on)
{
    rig_start(rig_with(firewall(1, 2), "'match': ['1 3 17 * * * * 54']"));
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), "out");
    begin(rig_with(firewall(1, 2), "'match': ['1 3 17 * * * * 53']"), NULL);
    swap();
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), "firewall");
    wait_for(TDM_EDITOR_IDLE);
}

static void note_cpus(void *cpus)
{
    sched_getaffinity(0, sizeof(cpu_set_t), cpus);
}

TEST(a_job_runs_only_on_the_cpus_that_it_is_given)
{
    cpu_set_t own, given, found;
    note_cpus(&own);
    struct tdm_background background = {0};
    struct tdm_error error;
    CPU_ZERO(&given);
    CPU_SET((size_t)sched_getcpu(), &given);
    assert_true(tdm_background_start(&background, &given, note_cpus, &found, &error));
    tdm_background_wait(&background);
    assert_true(CPU_EQUAL(&found, &given));

    CPU_ZERO(&given);
    CPU_SET(CPU_SETSIZE - 1, &given); /* which is not there */
    assert_true(tdm_background_start(&background, &given, note_cpus, &found, &error));
    tdm_background_wait(&background);
    assert_true(CPU_EQUAL(&found, &own));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_old_steps_carry_traffic_while_the_new_ones_load),
        RIG_TEST(a_failure_in_either_half_leaves_the_old_steps),
        RIG_TEST(a_rule_keeps_its_hits_wherever_it_moves),
        RIG_TEST(each_open_flow_is_judged_again_once_whether_or_not_the_sweep_has_reached_it),
        RIG_TEST(a_new_match_holds_from_the_swap_on),
        cmocka_unit_test(a_job_runs_only_on_the_cpus_that_it_is_given),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
