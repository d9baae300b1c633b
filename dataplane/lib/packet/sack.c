#include "packet/sack.h"

#include <stddef.h>

#include "base/bytes.h"
#include "packet/checksum.h"

enum { TCP_LEN = 20, TCP_SUM = 16, BLOCK_LEN = 8 };
enum { OPTION_END = 0, OPTION_NOP = 1, OPTION_SACK = 5, OPTION_AUTHENTICATION = 29 };

/* NULL if there is none that may be changed. */
static uint8_t *find_sack(uint8_t *option, const uint8_t *end)
{
    uint8_t *sack = NULL;
    while (option < end && *option != OPTION_END) {
        if (*option == OPTION_NOP) {
            option++;
            continue;
        }
        if (end - option < 2 || option[1] < 2 || option[1] > end - option ||
            *option == OPTION_AUTHENTICATION)
            return NULL;
        if (*option == OPTION_SACK && option[1] % BLOCK_LEN == 2)
            sack = option;
        option += option[1];
    }
    return sack;
}

static uint32_t sum_of(const uint8_t *options, const uint8_t *end)
{
    uint32_t sum = 0;
    for (; options < end; options += 2)
        sum += tdm_get16(options);
    return sum;
}

void tdm_sack_remove_from(struct tdm_packet *segment, uint32_t seq)
{
    uint8_t *header = segment->data + segment->l4, *options = header + TCP_LEN;
    const uint8_t *end = segment->data + segment->payload;
    uint8_t *sack = find_sack(options, end);
    if (!sack)
        return;
    uint32_t old_sum = sum_of(options, end);
    size_t len = sack[1], kept = 2;
    for (size_t at = 2; at < len; at += BLOCK_LEN) {
        if ((int32_t)(tdm_get32(sack + at) - seq) < 0) {
            memmove(sack + kept, sack + at, BLOCK_LEN);
            kept += BLOCK_LEN;
        }
    }
    if (kept == len)
        return;
    sack[1] = (uint8_t)kept;
    kept = kept > 2 ? kept : 0;
    memset(sack + kept, OPTION_NOP, len - kept);
    tdm_checksum_adjust(header + TCP_SUM, old_sum, sum_of(options, end));
}
