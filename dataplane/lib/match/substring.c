/* Two of the pattern's bytes are compared at 16 or 32 places at once, and the whole pattern only
 * where both fit. Data that makes that happen too often goes to Crochemore and Perrin's two-way
 * search, which is slower but linear. */
#include "match/substring.h"

#include <immintrin.h>
#include <stdbool.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define AVX2 __attribute__((target("avx2")))

enum {
    CASE_BIT = 0x20,
    NARROW = 16,
    WIDE = 32,
    /* Bytes that may be compared in vain: so many at first, and so many more for each place. */
    FIRST_ALLOWANCE = 256,
    ALLOWANCE_PER_PLACE = 2,
};

struct pattern {
    const uint8_t *bytes;
    size_t len;
    bool caseless;
};

/* A byte of the data fits if it equals `value` once the bits of `ignored` are set. */
struct probe {
    size_t offset;
    uint8_t value, ignored;
};

/* A bit for each of the places from `data` on at which the probe fits. */
typedef uint32_t fits_fn(const uint8_t *data, struct probe probe);

INLINE uint8_t case_bit(struct pattern pattern, uint8_t byte)
{
    return pattern.caseless && (uint8_t)((byte | CASE_BIT) - 'a') < 26 ? CASE_BIT : 0;
}

INLINE uint8_t folded(struct pattern pattern, uint8_t byte)
{
    return byte | case_bit(pattern, byte);
}

INLINE uint8_t byte_at(struct pattern pattern, size_t offset)
{
    return folded(pattern, pattern.bytes[offset]);
}

/* The first offset in [from, to) at which the data differs from the pattern, or `to`. */
INLINE size_t mismatch(struct pattern pattern, const uint8_t *data, size_t from, size_t to)
{
    while (from < to && (data[from] == pattern.bytes[from] ||
                         folded(pattern, data[from]) == byte_at(pattern, from)))
        from++;
    return from;
}

struct suffix {
    size_t start, period;
};

static struct suffix greatest_suffix(struct pattern pattern, bool reversed)
{
    struct suffix best = {0, 1};
    for (size_t rival = 1, equal = 0; rival + equal < pattern.len;) {
        uint8_t theirs = byte_at(pattern, rival + equal);
        uint8_t ours = byte_at(pattern, best.start + equal);
        if (theirs == ours && ++equal < best.period)
            continue;
        if (theirs == ours) {
            rival += equal;
        } else if ((theirs < ours) != reversed) {
            rival += equal + 1;
            best.period = rival - best.start;
        } else {
            best = (struct suffix){rival++, 1};
        }
        equal = 0;
    }
    return best;
}

/* It stops at the first occurrence, so it is linear without remembering what has matched. */
static const uint8_t *find_two_way(const uint8_t *data, size_t len, struct pattern pattern)
{
    struct suffix one = greatest_suffix(pattern, false), other = greatest_suffix(pattern, true);
    struct suffix right = one.start > other.start ? one : other;
    size_t cut = right.start, shift = right.period;
    if (mismatch(pattern, pattern.bytes + right.period, 0, cut) < cut)
        shift = (cut > pattern.len - cut ? cut : pattern.len - cut) + 1;
    for (size_t place = 0; place + pattern.len <= len;) {
        size_t end = mismatch(pattern, data + place, cut, pattern.len);
        if (end == pattern.len && mismatch(pattern, data + place, 0, cut) == cut)
            return data + place;
        place += end == pattern.len ? shift : end - cut + 1;
    }
    return NULL;
}

INLINE struct probe probe_at(struct pattern pattern, size_t offset)
{
    return (struct probe){offset, byte_at(pattern, offset),
                          case_bit(pattern, pattern.bytes[offset])};
}

INLINE uint32_t fits_one(const uint8_t *data, struct probe probe)
{
    return (data[probe.offset] | probe.ignored) == probe.value;
}

INLINE uint32_t fits_narrow(const uint8_t *data, struct probe probe)
{
    __m128i bytes = _mm_loadu_si128((const void *)(data + probe.offset));
    bytes = _mm_or_si128(bytes, _mm_set1_epi8((char)probe.ignored));
    return (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)probe.value)));
}

AVX2 INLINE uint32_t fits_wide(const uint8_t *data, struct probe probe)
{
    __m256i bytes = _mm256_loadu_si256((const void *)(data + probe.offset));
    bytes = _mm256_or_si256(bytes, _mm256_set1_epi8((char)probe.ignored));
    bytes = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8((char)probe.value));
    return (uint32_t)_mm256_movemask_epi8(bytes);
}

/* The pattern must have at least `width` places in the data. The last block overlaps the one
 * before it. */
INLINE const uint8_t *find_in_blocks(const uint8_t *data, size_t len, struct pattern pattern,
                                     fits_fn *fits, size_t width)
{
    /* Two bytes that differ cannot both fit in a run of one, such as padding. */
    struct probe last = probe_at(pattern, pattern.len - 1);
    size_t offset = 0;
    while (offset + 2 < pattern.len && byte_at(pattern, offset) == last.value)
        offset++;
    struct probe first = probe_at(pattern, offset);

    size_t last_block = len - pattern.len + 1 - width, compared = 0;
    for (size_t block = 0;; block += width) {
        uint32_t places = 0;
        while (block < last_block &&
               !(places = fits(data + block, first) & fits(data + block, last)))
            block += width;
        if (!places) {
            block = last_block;
            places = fits(data + block, first) & fits(data + block, last);
        }
        for (; places; places &= places - 1) {
            size_t place = block + (size_t)__builtin_ctz(places);
            size_t equal = mismatch(pattern, data + place, 0, pattern.len);
            if (equal == pattern.len)
                return data + place;
            compared += equal;
            if (compared > FIRST_ALLOWANCE + ALLOWANCE_PER_PLACE * place)
                return find_two_way(data + place, len - place, pattern);
        }
        if (block == last_block)
            return NULL;
    }
}

AVX2 static const uint8_t *find_wide(const uint8_t *data, size_t len, const uint8_t *bytes,
                                     size_t pattern_len, bool caseless)
{
    if (caseless)
        return find_in_blocks(data, len, (struct pattern){bytes, pattern_len, true}, fits_wide,
                              WIDE);
    return find_in_blocks(data, len, (struct pattern){bytes, pattern_len, false}, fits_wide, WIDE);
}

INLINE const uint8_t *find(const uint8_t *data, size_t len, struct pattern pattern)
{
    if (pattern.len == 0)
        return data;
    if (pattern.len > len)
        return NULL;
    size_t places = len - pattern.len + 1;
    if (places < NARROW)
        return find_in_blocks(data, len, pattern, fits_one, 1);
    if (places < WIDE || !__builtin_cpu_supports("avx2"))
        return find_in_blocks(data, len, pattern, fits_narrow, NARROW);
    return find_wide(data, len, pattern.bytes, pattern.len, pattern.caseless);
}

const uint8_t *tdm_substring_find(const uint8_t *data, size_t len, const uint8_t *pattern,
                                  size_t pattern_len)
{
    if (pattern_len == 1 && len >= NARROW)
        return memchr(data, pattern[0], len);
    return find(data, len, (struct pattern){pattern, pattern_len, false});
}

const uint8_t *tdm_substring_find_caseless(const uint8_t *data, size_t len, const uint8_t *pattern,
                                           size_t pattern_len)
{
    return find(data, len, (struct pattern){pattern, pattern_len, true});
}
