/* Sessions by flow ID, against a plain array. */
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_never_returns_a_freed_session_or_another_flows),
        cmocka_unit_test(it_keeps_nearly_all_of_a_modest_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
