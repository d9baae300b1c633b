/* The files of a rolling capture, written from whatever a front end sends. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../recorder/rolling.h"
#include "support/test.h"

#define SIZE (UINT64_C(16) << 20)

static char folder[32];
static struct tdm_rolling rolling;

/* As `du` counts it. */
static uint64_t disk_used(bool remove)
{
    DIR *listing = opendir(folder);
    assert_non_null(listing);
    uint64_t used = 0;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat about;
        assert_int_equal(fstatat(dirfd(listing), entry->d_name, &about, 0), 0);
        used += strcmp(entry->d_name, "..") != 0 ? (uint64_t)about.st_blocks * 512 : 0;
        if (remove)
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
    return used;
}

static void start(uint64_t size)
{
    rolling = (struct tdm_rolling){.folder = folder};
    tdm_rolling_resize(&rolling, size);
    assert_int_equal(rolling.error, 0);
}

static int set_up(__attribute__((unused)) void **unused_state)
{
    strcpy(folder, "/tmp/tandem-rolling-XXXXXX");
    return mkdtemp(folder) ? 0 : -1;
}

static int tear_down(__attribute__((unused)) void **unused_state)
{
    tdm_rolling_close(&rolling);
    disk_used(true);
    return rmdir(folder);
}

/* Messages that are full of packets of one length, each of a new flow if `flood`. */
static void write_messages(unsigned count, uint16_t len, bool flood)
{
    static uint64_t flow_id = 1;
    for (unsigned i = 0; i < count; i++) {
        uint8_t body[TDM_FRAME_MAX] = {0};
        uint32_t used = 0;
        for (; used + sizeof(struct tdm_captured) + len <= sizeof body; flow_id += flood) {
            struct tdm_captured captured = {.flow_id = flow_id, .len = len};
            memcpy(body + used, &captured, sizeof captured);
            used += (uint32_t)sizeof captured + len;
        }
        assert_true(tdm_rolling_add(&rolling, body, used));
        if (i % 16 == 0)
            assert_true(disk_used(false) <= rolling.size);
    }
}

TEST(it_keeps_to_its_size_and_uses_most_of_it)
{
    start(2 * SIZE);
    write_messages(4000, 1500, false);
    assert_in_range(disk_used(false), 2 * SIZE / 10 * 9, 2 * SIZE);
    tdm_rolling_close(&rolling);
    start(SIZE);
    assert_in_range(disk_used(false), SIZE / 10 * 8, SIZE);
    write_messages(1000, 60, true);
    write_messages(100, 0, true);
}

TEST(a_recorder_that_keeps_dying_wastes_no_room)
{
    for (unsigned i = 0; i < 40; i++) {
        start(SIZE);
        write_messages(1, 1500, false);
        free(rolling.segment.latest);
        close(rolling.segment.file);
    }
    start(SIZE);
    assert_true(disk_used(false) < SIZE / 4);
}

TEST(nonsense_does_no_harm)
{
    start(SIZE);
    uint64_t seed = 1;
    for (unsigned i = 0; i < 1000; i++) {
        uint32_t len = random_below(&seed, TDM_FRAME_MAX + 1);
        uint8_t *body = malloc(len + 1);
        for (uint32_t at = 0; at < len; at++) /* mostly zeros, so that lengths often fit */
            body[at] = random_below(&seed, 8) ? 0 : (uint8_t)random_next(&seed);
        assert_true(tdm_rolling_add(&rolling, body, len));
        free(body);
    }
    assert_true(disk_used(false) <= SIZE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(it_keeps_to_its_size_and_uses_most_of_it, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_recorder_that_keeps_dying_wastes_no_room, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(nonsense_does_no_harm, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
