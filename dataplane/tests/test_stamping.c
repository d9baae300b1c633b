/* How the events that Snort has logged get their flows' IDs. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "stamping.h"
#include "support/frames.h"
#include "support/test.h"

enum { EVENT_LEN = 8 + 60, PACKET_HEAD = 8 + 28 };

static char folder[] = "/tmp/stamping-XXXXXX", path[PATH_MAX];
static struct tdm_stamping *stamping;
static int log_file;

static int start(void **state)
{
    (void)state;
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/alerts.u2.1", folder);
    log_file = open(path, O_RDWR | O_CREAT, 0600);
    stamping = tdm_stamping_create(folder, 1024);
    tdm_stamping_catch_up(stamping);
    return 0;
}

static int stop(void **state)
{
    (void)state;
    return close(log_file) | unlink(path) | rmdir(folder);
}

static void show(struct frame frame, uint64_t id, uint32_t second)
{
    struct tdm_packet packet = frame_parse(frame);
    struct tdm_header header = {.flow_id = id, .time_ns = second * TDM_SECOND};
    tdm_stamping_note(stamping, &header, &packet);
}

/* Returns its offset. */
static off_t log_event(struct frame frame, uint32_t second)
{
    uint8_t records[EVENT_LEN + PACKET_HEAD] = {0}, *packet = records + EVENT_LEN;
    tdm_put32(records, 104);
    tdm_put32(records + 4, EVENT_LEN - 8);
    tdm_put32(packet, 2);
    tdm_put32(packet + 4, PACKET_HEAD - 8 + frame.len);
    tdm_put32(packet + 20, second);
    tdm_put32(packet + 32, frame.len);
    off_t offset = lseek(log_file, 0, SEEK_END);
    assert_int_equal(write(log_file, records, sizeof records), sizeof records);
    assert_int_equal(write(log_file, frame.data, frame.len), frame.len);
    return offset;
}

/* -1 if it is not stamped. */
static int64_t id_of(off_t event)
{
    uint8_t record[EVENT_LEN];
    assert_int_equal(pread(log_file, record, sizeof record, event), sizeof record);
    uint64_t both = (uint64_t)tdm_get32(record + 8) << 32 | tdm_get32(record + 36);
    return both >> 63 ? (int64_t)(both & INT64_MAX) : -1;
}

TEST(an_event_gets_its_packets_flow_or_none)
{
    show(UDP(CLIENT, SERVER, 1, 53), UINT64_MAX, 1);
    off_t answer = log_event(UDP(SERVER, CLIENT, 53, 1), 1);
    off_t unknown = log_event(UDP(SERVER, CLIENT, 53, 2), 1);
    assert_int_equal(id_of(answer), -1);
    tdm_stamping_catch_up(stamping);
    assert_int_equal(id_of(answer), (INT64_C(1) << 51) - 1);
    assert_int_equal(id_of(unknown), 0);
}

TEST(what_is_left_of_a_connection_is_not_given_to_the_next_on_its_ports)
{
    struct frame segment = TCP(CLIENT, SERVER, 1, 80, .flags = ACK);
    show(segment, 5, 1);
    show(segment, 6, 2);
    off_t earlier = log_event(segment, 1), later = log_event(segment, 2);
    tdm_stamping_catch_up(stamping);
    assert_int_equal(id_of(earlier), 5);
    assert_int_equal(id_of(later), 6);
}

TEST(a_part_that_its_reader_has_freed_is_left_alone)
{
    struct frame datagram = UDP(CLIENT, SERVER, 3, 53);
    show(datagram, 7, 1);
    off_t hole = lseek(log_file, 0, SEEK_END);
    assert_int_equal(ftruncate(log_file, hole + EVENT_LEN), 0);
    tdm_stamping_catch_up(stamping);
    off_t next = log_event(datagram, 1);
    tdm_stamping_catch_up(stamping);
    assert_int_equal(id_of(hole), -1);
    assert_int_equal(id_of(next), 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_event_gets_its_packets_flow_or_none),
        cmocka_unit_test(what_is_left_of_a_connection_is_not_given_to_the_next_on_its_ports),
        cmocka_unit_test(a_part_that_its_reader_has_freed_is_left_alone),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
