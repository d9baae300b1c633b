/* What a million flows cost. It has a program to itself, so that no page is resident beforehand. */
#include <rte_malloc.h>
#include <unistd.h>

#include "flow/tracker.h"
#include "support/eal.h"
#include "support/frames.h"
#include "support/test.h"

enum { FLOWS = 1000000, BYTES_MAX = 256000000 };

static size_t resident_bytes(void)
{
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    assert_non_null(file);
    assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    return strtoul(line + strcspn(line, " "), NULL, 10) * (size_t)getpagesize();
}

static size_t dpdk_heap_bytes(void)
{
    size_t total = 0;
    for (int socket = 0; socket < RTE_MAX_NUMA_NODES; socket++) {
        struct rte_malloc_socket_stats stats;
        if (rte_malloc_get_socket_stats(socket, &stats) == 0)
            total += stats.heap_allocsz_bytes;
    }
    return total;
}

TEST(a_million_flows_fit_in_256_megabytes)
{
    struct tdm_packet packet = frame_parse(UDP(CLIENT6, SERVER6, 40000, 53));
    size_t resident = resident_bytes(), heap = dpdk_heap_bytes();
    struct tdm_tracker tracker;
    assert_true(tdm_tracker_init(
        &tracker, &(struct tdm_flow_table_config){.capacity = FLOWS, .first_id = 1}));

    /* The first pass starts every flow, and the second finds each again. */
    for (uint32_t i = 0; i < 2 * FLOWS; i++) {
        struct tdm_track track;
        tdm_put32(tdm_packet_src(&packet) + 12, i % FLOWS);
        tdm_tracker_track_one(&tracker, &packet, &track, TDM_INSIDE);
        assert_int_equal(track.flow.id, 1 + i % FLOWS);
    }
    assert_int_equal(tdm_flow_table_stats(tracker.flows)->active, FLOWS);

    resident = resident_bytes() - resident;
    heap = dpdk_heap_bytes() - heap;
    print_message("%zu bytes resident, %zu taken from DPDK's heap\n", resident, heap);
    size_t least = FLOWS * (sizeof(struct tdm_flow) + sizeof(struct tdm_flow_key));
    assert_in_range(resident, least, BYTES_MAX);
    assert_in_range(heap, least, BYTES_MAX);
    tdm_tracker_cleanup(&tracker);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_million_flows_fit_in_256_megabytes)};
    return cmocka_run_group_tests(tests, eal_start, NULL);
}
