/* One scan for several searches, against each search by itself. */
#include "compiler.h"
#include "joint_search.h"
#include "literals.h"
#include "pattern_search.h"
#include "support/test.h"

enum { SEARCHES = 5, PATTERNS = 80, TEXT_MAX = 1500, BUFFERS = 4 };

/* It also stands for its group's tree, if it is the group's first. */
static struct pattern {
    unsigned senders;
} patterns[SEARCHES][PATTERNS];

static struct tdm_pieces pieces;

struct reports {
    unsigned sender, count, others;
    const void *trees[PATTERNS];
};

static int build_tree(__attribute__((unused)) struct _SnortConfig *config, void *pattern,
                      void **tree)
{
    static struct pattern empty;
    if (!*tree)
        *tree = pattern ? pattern : &empty;
    return 0;
}

static int negate(void *pattern, void **list)
{
    *list = pattern;
    return 0;
}

static unsigned senders_of(void *tree)
{
    return ((struct pattern *)tree)->senders;
}

static void keep_pattern(__attribute__((unused)) void *pattern)
{
}

static void keep_list(__attribute__((unused)) void **list)
{
}

static int collect(void *pattern, void *tree, __attribute__((unused)) int index, void *context,
                   void *negated)
{
    struct reports *reports = context;
    if (negated || (senders_of(tree) & reports->sender))
        reports->trees[reports->count++] = pattern;
    else
        reports->others++;
    return 0;
}

static void random_text(uint64_t *seed, uint8_t *to, unsigned len)
{
    for (unsigned i = 0; i < len; i++)
        to[i] = (uint8_t) "aAbB\0.z"[random_below(seed, 7)];
}

static struct tdm_search *build(uint64_t *seed, struct pattern *some, unsigned count)
{
    struct tdm_search *search =
        tdm_search_create((struct tdm_search_owner){keep_pattern, keep_list, keep_list});
    for (unsigned i = 0; i < count; i++) {
        uint8_t bytes[7];
        unsigned len = 1 + random_below(seed, sizeof bytes);
        random_text(seed, bytes, len);
        some[i].senders = 1 + random_below(seed, TANDEM_FROM_EITHER);
        tdm_search_add(search, bytes, (int)len, random_below(seed, 10) == 0, &some[i]);
    }
    assert_int_equal(tdm_search_prepare(search, NULL, build_tree, negate), 0);
    return search;
}

/* Whether a joint scans for them, once they have met enough bytes. */
static bool earn(struct tdm_search **searches, unsigned count, unsigned sender)
{
    static uint8_t filler[TDM_JOINT_EARNED];
    struct reports reports = {.sender = sender};
    tdm_joint_begin(searches, count, sender, senders_of, &pieces);
    tdm_joint_run(searches[0], filler, sizeof filler, collect, &reports);
    tdm_compiler_wait();
    uint64_t before = tdm_joint_scans;
    tdm_joint_run(searches[0], filler, 1, collect, &reports);
    tdm_joint_end();
    return tdm_joint_scans > before;
}

/* Returns how many trees were left out. */
static unsigned expect_same(struct tdm_search *search, unsigned sender, const uint8_t *text,
                            int len)
{
    struct reports alone = {.sender = sender}, joint = {.sender = sender};
    tdm_search_run(search, text, len, collect, &alone);
    tdm_joint_run(search, text, len, collect, &joint);
    assert_int_equal(joint.count, alone.count);
    assert_memory_equal(joint.trees, alone.trees, sizeof alone.trees);
    return alone.others - joint.others;
}

TEST(each_search_gets_its_own_trees_in_its_own_order)
{
    uint64_t seed = 1;
    unsigned left_out = 0;
    for (unsigned round = 0; round < 24; round++) {
        struct tdm_search *searches[SEARCHES];
        unsigned count = 1 + round % (SEARCHES - 1), sender = 1 + round % 3;
        for (unsigned i = 0; i < SEARCHES; i++)
            searches[i] = build(&seed, patterns[i], round < 6 ? 1 : PATTERNS);
        assert_true(earn(searches, count, sender));
        for (unsigned packet = 0; packet < 30; packet++) {
            static uint8_t text[TEXT_MAX]; /* at the same address for each packet */
            random_text(&seed, text, TEXT_MAX);
            int len = BUFFERS + (int)random_below(&seed, packet % 2 ? 20 : TEXT_MAX - BUFFERS);
            uint64_t before = tdm_joint_scans;
            tdm_joint_begin(searches, count, sender, senders_of, &pieces);
            for (unsigned i = 0; i < SEARCHES; i++) { /* and some are not in the joint */
                for (int buffer = 0; buffer < BUFFERS; buffer++)
                    left_out += expect_same(searches[i], sender, text + buffer % 2, len - buffer);
            }
            tdm_joint_end();
            assert_int_equal(tdm_joint_scans - before, BUFFERS - 1);
            random_text(&seed, text, TEXT_MAX);
            assert_int_equal(expect_same(searches[0], sender, text, len), 0);
        }
        for (unsigned i = 0; i < SEARCHES; i++)
            tdm_search_destroy(searches[i]);
    }
    assert_true(left_out > 1000);
}

/* Few patterns occur in it, and many of those near its ends. */
static void sparse_text(uint64_t *seed, uint8_t *to, unsigned len)
{
    memset(to, '-', len);
    random_text(seed, to, random_below(seed, 4));
    random_text(seed, to + random_below(seed, len - 4), random_below(seed, 4));
    unsigned last = random_below(seed, 4);
    random_text(seed, to + len - last, last);
}

static void expect_same_in_packet(struct tdm_search **searches, unsigned sender,
                                  const uint8_t *text, unsigned len)
{
    tdm_joint_begin(searches, 2, sender, senders_of, &pieces);
    expect_same(searches[0], sender, text, (int)len);
    expect_same(searches[1], sender, text, (int)len);
    tdm_joint_end();
}

/* Some segments meet another joint, or change between their two scans, or lie only partly in the
 * buffer. */
TEST(a_reassembled_buffer_has_the_same_hits_for_fewer_bytes_read)
{
    enum { SEGMENTS = 8 };
    uint64_t seed = 3, given = 0, read = 0;
    struct tdm_search *searches[] = {build(&seed, patterns[0], 20), build(&seed, patterns[1], 20)};
    assert_true(earn(searches, 2, TANDEM_FROM_CLIENT) && earn(searches, 2, TANDEM_FROM_SERVER));
    for (unsigned round = 0; round < 2000; round++) {
        static uint8_t payloads[SEGMENTS][TEXT_MAX], frame[TEXT_MAX], stream[SEGMENTS * TEXT_MAX];
        struct tdm_kept_scan scans[SEGMENTS] = {0};
        struct tdm_pieces flushed = {.count = 1 + random_below(&seed, SEGMENTS)};
        unsigned end = 0;
        for (unsigned i = 0; i < flushed.count; i++) {
            unsigned len = 20 + random_below(&seed, TEXT_MAX - 20), fate = random_below(&seed, 16);
            sparse_text(&seed, payloads[i], len);
            memcpy(frame, payloads[i], len);
            memcpy(stream + end, payloads[i], len);
            if (fate < 2)
                sparse_text(&seed, fate ? frame : stream + end, len);
            pieces = (struct tdm_pieces){.queued = {frame, payloads[i], len, &scans[i]}};
            expect_same_in_packet(searches, fate == 2 ? TANDEM_FROM_CLIENT : TANDEM_FROM_SERVER,
                                  frame, len);
            flushed.flushed[i] = (struct tdm_piece){stream + end, payloads[i], len, &scans[i]};
            end += len;
        }
        pieces = flushed;
        unsigned cut = round % 4 ? 0 : random_below(&seed, end / 2), len = end - 2 * cut;
        uint64_t before = tdm_literals_bytes_read;
        expect_same_in_packet(searches, TANDEM_FROM_SERVER, stream + cut, len);
        given += len;
        read += tdm_literals_bytes_read - before - 2 * (uint64_t)len; /* less the two alone */
    }
    assert_true(read < given / 2);
    pieces = (struct tdm_pieces){0};
    tdm_search_destroy(searches[0]);
    tdm_search_destroy(searches[1]);
}

TEST(joints_that_are_in_use_give_way_only_after_a_reload)
{
    uint64_t seed = 2;
    struct tdm_search *searches[TDM_JOINTS_MAX + 1];
    for (unsigned i = 0; i <= TDM_JOINTS_MAX; i++) {
        searches[i] = build(&seed, patterns[0], 1);
        assert_int_equal(earn(&searches[i], 1, TANDEM_FROM_EITHER), i < TDM_JOINTS_MAX);
    }
    for (unsigned i = 0; i < TDM_JOINTS_MAX; i++)
        tdm_search_destroy(searches[i]);
    assert_true(earn(&searches[TDM_JOINTS_MAX], 1, TANDEM_FROM_EITHER));
    tdm_search_destroy(searches[TDM_JOINTS_MAX]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_search_gets_its_own_trees_in_its_own_order),
        cmocka_unit_test(a_reassembled_buffer_has_the_same_hits_for_fewer_bytes_read),
        cmocka_unit_test(joints_that_are_in_use_give_way_only_after_a_reload),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
