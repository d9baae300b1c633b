/* What the Snort module remembers of sessions, connections and datagrams. */
#include "connection_table.h"
#include "datagrams.h"
#include "sessions.h"
#include "support/test.h"

/* More sessions than entries, and IDs that share entries, so that both kinds of collision occur. */
enum { POOL = 2 * TDM_SESSIONS, IDS = 4 * TDM_SESSIONS };

static struct tdm_sessions sessions;
static char pool[POOL][8];
static uint64_t id_of[POOL]; /* 0 once freed */

TEST(it_never_returns_a_freed_session_or_another_flows)
{
    uint64_t seed = 3;
    unsigned hits = 0;
    for (unsigned round = 0; round < 4000000; round++) {
        unsigned index = random_below(&seed, POOL);
        uint64_t id = 1 + random_below(&seed, IDS);
        if (round % 4 == 0) {
            tdm_sessions_forget(&sessions, pool[index]);
            id_of[index] = 0;
        } else if (round % 4 == 1) {
            tdm_sessions_bind(&sessions, id, pool[index]);
            id_of[index] = id;
            assert_ptr_equal(tdm_sessions_find(&sessions, id), pool[index]);
        } else {
            char(*found)[8] = tdm_sessions_find(&sessions, id);
            assert_true(!found || id_of[found - pool] == id);
            hits += found != NULL;
        }
    }
    assert_true(hits > 100000);
    assert_null(tdm_sessions_find(&sessions, 0));
}

TEST(it_keeps_nearly_all_of_a_modest_number)
{
    enum { FLOWS = 10000 };
    memset(&sessions, 0, sizeof sessions);
    for (unsigned i = 0; i < FLOWS; i++)
        tdm_sessions_bind(&sessions, 1 + i, pool[(size_t)i * 50]);
    unsigned kept = 0;
    for (unsigned i = 0; i < FLOWS; i++)
        kept += tdm_sessions_find(&sessions, 1 + i) == pool[(size_t)i * 50];
    assert_in_range(kept, FLOWS * 95 / 100, FLOWS);
}

static struct tdm_connection *connection(struct tdm_connection_table *table, uint32_t number,
                                         uint32_t now, bool create)
{
    struct tdm_flow_key key = {.proto = IPPROTO_TCP};
    memcpy(key.address[0], &number, sizeof number);
    return tdm_connection_table_find(table, &key, now, create);
}

TEST(open_connections_outlast_a_flood_of_others_until_they_time_out)
{
    enum { OPEN = 10000 };
    struct tdm_connection_table table;
    assert_true(tdm_connection_table_init(&table, OPEN));
    table.seed = 1;
    for (uint32_t i = 0; i < OPEN; i++)
        connection(&table, i, 1, true)->state = TDM_CONNECTION_OPEN;
    for (uint32_t i = OPEN; i < 20 * OPEN; i++)
        connection(&table, i, 2, true)->state = TDM_CONNECTION_FINISHED;
    unsigned kept = 0;
    for (uint32_t i = 0; i < OPEN; i++)
        kept += connection(&table, i, 7441, false) != NULL;
    assert_in_range(kept, OPEN * 99 / 100, OPEN);
    assert_null(connection(&table, 0, 7442 + TDM_CONNECTION_TIMEOUT, false));
    tdm_connection_table_free(&table);
}

/* The space that a fragment goes to, or -1 if Snort could not join its datagram. */
static int place(uint32_t id, uint16_t part, uint16_t space, uint32_t now)
{
    static struct tdm_datagrams datagrams;
    static uint8_t header[20];
    struct tdm_packet fragment = {.data = header, .family = 4, .fragment_id = id, .flags = part};
    return tdm_datagrams_place(&datagrams, &fragment, now, &space) ? space : -1;
}

TEST(a_datagram_is_never_split_between_address_spaces)
{
    assert_int_equal(place(1, TDM_P_HEAD, 7, 1), 7);
    assert_int_equal(place(1, TDM_P_TAIL, 0, 1), 7);
    assert_int_equal(place(1, TDM_P_HEAD, 0, 1), -1);
    assert_int_equal(place(2, TDM_P_TAIL, 0, 1), 0);
    assert_int_equal(place(2, TDM_P_HEAD, 7, 1), -1);
    assert_int_equal(place(2, TDM_P_HEAD, 0, 1), 0);
    assert_int_equal(place(2, TDM_P_HEAD, 7, 200), 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_never_returns_a_freed_session_or_another_flows),
        cmocka_unit_test(it_keeps_nearly_all_of_a_modest_number),
        cmocka_unit_test(open_connections_outlast_a_flood_of_others_until_they_time_out),
        cmocka_unit_test(a_datagram_is_never_split_between_address_spaces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
