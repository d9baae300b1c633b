/* The index of prefixes, against a plain array. */
#include "match/prefix_index.h"
#include "support/test.h"

enum { PREFIXES = 600 };

static struct {
    uint8_t address[16];
    unsigned len, found;
} plain[PREFIXES];

/* Few bits vary, so that prefixes nest and repeat. */
static void random_address(uint64_t *seed, uint8_t address[16])
{
    for (unsigned i = 0; i < 16; i++)
        address[i] = random_below(seed, 6) ? 0 : (uint8_t)(0x81 & random_below(seed, 256));
}

static unsigned holds(unsigned prefix, const uint8_t address[16])
{
    for (unsigned bit = 0; bit < plain[prefix].len; bit++) {
        if ((plain[prefix].address[bit / 8] ^ address[bit / 8]) & (0x80 >> bit % 8))
            return 0;
    }
    return 1;
}

static void note(__attribute__((unused)) void *context, uint32_t value)
{
    plain[value].found++;
}

TEST(it_finds_each_prefix_that_holds_an_address_once)
{
    uint64_t seed = 5;
    unsigned total = 0;
    for (unsigned count = 0; count <= PREFIXES; count += 1 + count / 2) {
        struct tdm_prefix_index *index = tdm_prefix_index_create();
        assert_non_null(index);
        for (unsigned i = 0; i < count; i++) {
            random_address(&seed, plain[i].address);
            plain[i].len = i % 3 ? random_below(&seed, 129) : 128;
            assert_int_equal(tdm_prefix_index_add(index, plain[i].address, plain[i].len, i), 0);
        }
        tdm_prefix_index_seal(index);
        for (unsigned round = 0; round < 1000; round++) {
            uint8_t address[16];
            random_address(&seed, address);
            if (round < count)
                memcpy(address, plain[round].address, 16);
            unsigned found = tdm_prefix_index_find(index, address, note, NULL);
            total += found;
            for (unsigned i = 0; i < count; i++) {
                assert_int_equal(plain[i].found, holds(i, address));
                found -= plain[i].found;
                plain[i].found = 0;
            }
            assert_int_equal(found, 0);
        }
        tdm_prefix_index_destroy(index);
    }
    assert_true(total > 10000);
}

TEST(it_refuses_a_prefix_that_is_too_long)
{
    struct tdm_prefix_index *index = tdm_prefix_index_create();
    assert_non_null(index);
    assert_int_equal(tdm_prefix_index_add(index, (uint8_t[16]){0}, 129, 0), -1);
    tdm_prefix_index_destroy(index);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_finds_each_prefix_that_holds_an_address_once),
        cmocka_unit_test(it_refuses_a_prefix_that_is_too_long),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
