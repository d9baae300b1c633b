#include "match/scanner.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "match/database.h"
#include "match/substring.h"

enum {
    /* So many of a buffer's first bytes say where in the window it begins. */
    ANCHOR = 64,
    /* A window's memory grows in steps of this. */
    GROWTH = 1024,
    EXPRESSION_SIZE = sizeof "(?i)" + TDM_LITERAL_MAX * (sizeof "\\x00" - 1),
};

struct tdm_scanner {
    uint64_t serial;
    const struct tdm_literal *literals;
    uint32_t longest;
    struct tdm_database database;

    /* The scan that is under way. */
    bool *is_hit;
    struct tdm_hit *hits;
    uint32_t hit_count;
    uint32_t origin; /* where in the buffer Hyperscan began */
};

struct tdm_scan_totals tdm_scan_totals;

const uint8_t *tdm_literal_find(struct tdm_literal literal, const uint8_t *data, size_t len)
{
    return literal.caseless ? tdm_substring_find_caseless(data, len, literal.bytes, literal.len)
                            : tdm_substring_find(data, len, literal.bytes, literal.len);
}

/* As a regular expression, since Hyperscan 5.4.2 refuses a literal that begins with a NUL. */
static void write_expression(char *to, struct tdm_literal literal)
{
    static const char digits[] = "0123456789abcdef";
    to = stpcpy(to, literal.caseless ? "(?i)" : "");
    for (uint32_t i = 0; i < literal.len; i++)
        to = stpcpy(to, (char[]){'\\', 'x', digits[literal.bytes[i] >> 4],
                                 digits[literal.bytes[i] & 15], 0});
}

static bool compile(struct tdm_scanner *scanner, uint32_t count, const char *cache,
                    struct tdm_error *error)
{
    char(*expressions)[EXPRESSION_SIZE] = calloc(count, sizeof *expressions);
    const char **texts = calloc(count, sizeof *texts);
    bool compiled = false;
    if (expressions && texts) {
        for (uint32_t i = 0; i < count; i++) {
            write_expression(expressions[i], scanner->literals[i]);
            texts[i] = expressions[i];
        }
        struct tdm_patterns patterns = {texts, NULL, count, HS_FLAG_SINGLEMATCH, cache};
        compiled = tdm_database_compile(&scanner->database, &patterns, error);
    } else {
        tdm_fail(error, "out of memory");
    }
    free(expressions);
    free(texts);
    return compiled;
}

struct tdm_scanner *tdm_scanner_create(const struct tdm_literal *literals, uint32_t count,
                                       const char *cache, struct tdm_error *error)
{
    static _Atomic uint64_t created;
    struct tdm_scanner *scanner = calloc(1, sizeof *scanner);
    if (scanner)
        *scanner = (struct tdm_scanner){.serial = ++created,
                                        .literals = literals,
                                        .is_hit = calloc(count, sizeof *scanner->is_hit),
                                        .hits = calloc(count, sizeof *scanner->hits)};
    if (!scanner || !scanner->is_hit || !scanner->hits) {
        tdm_fail(error, "out of memory");
    } else if (compile(scanner, count, cache, error)) {
        for (uint32_t i = 0; i < count; i++)
            scanner->longest = MAX(scanner->longest, literals[i].len);
        return scanner;
    }
    tdm_scanner_destroy(scanner);
    return NULL;
}

void tdm_scanner_destroy(struct tdm_scanner *scanner)
{
    if (!scanner)
        return;
    tdm_database_cleanup(&scanner->database);
    free(scanner->is_hit);
    free(scanner->hits);
    free(scanner);
}

void tdm_window_clear(struct tdm_window *window)
{
    free(window->hits);
    *window = (struct tdm_window){0};
}

static uint8_t *bytes_of(const struct tdm_window *window)
{
    return (uint8_t *)(window->hits + window->hit_count);
}

/* The parts of a buffer are taken from left to right, so a literal's first hit is kept. */
static void note(struct tdm_scanner *scanner, uint32_t literal, uint32_t start)
{
    if (!scanner->is_hit[literal])
        scanner->hits[scanner->hit_count++] = (struct tdm_hit){literal, start};
    scanner->is_hit[literal] = true;
}

/* Notes the hits in the buffer's beginning, if the window has that. Returns its length. */
static uint32_t recall_beginning(struct tdm_scanner *scanner, struct tdm_buffer buffer)
{
    const struct tdm_window *window = buffer.window;
    if (!window || window->scanner != scanner->serial)
        return 0;
    const uint8_t *before = bytes_of(window);
    const uint8_t *place = tdm_substring_find(before, window->len, buffer.bytes,
                                              MIN(MIN(buffer.len, window->len), ANCHOR));
    if (!place)
        return 0;
    uint32_t slid = (uint32_t)(place - before), known = MIN(window->len - slid, buffer.len);
    if (memcmp(place, buffer.bytes, known) != 0)
        return 0;
    for (uint32_t i = 0; i < window->hit_count; i++) {
        struct tdm_hit hit = window->hits[i];
        struct tdm_literal literal = scanner->literals[hit.literal];
        if (hit.start < slid) { /* that one has left the window, but a later one may be in it */
            const uint8_t *later = tdm_literal_find(literal, buffer.bytes, known);
            if (later)
                note(scanner, hit.literal, (uint32_t)(later - buffer.bytes));
        } else if (hit.start - slid + literal.len <= known) {
            note(scanner, hit.literal, hit.start - slid);
        }
    }
    return known;
}

static bool has_ending(const struct tdm_scanner *scanner, struct tdm_buffer buffer)
{
    const struct tdm_window *ending = buffer.ending;
    return ending && ending->scanner == scanner->serial && ending->len <= buffer.len &&
           memcmp(buffer.bytes + buffer.len - ending->len, bytes_of(ending), ending->len) == 0;
}

static int on_match(unsigned id, __attribute__((unused)) unsigned long long from,
                    unsigned long long end, __attribute__((unused)) unsigned flags, void *context)
{
    struct tdm_scanner *scanner = context;
    note(scanner, id, scanner->origin + (uint32_t)end - scanner->literals[id].len);
    return 0;
}

/* Notes the hits that lie neither wholly before `from` nor wholly behind `to`. */
static bool scan_between(struct tdm_scanner *scanner, struct tdm_buffer buffer, uint32_t from,
                         uint32_t to)
{
    uint32_t margin = scanner->longest - 1;
    uint32_t start = from - MIN(from, margin), end = to + MIN(buffer.len - to, margin);
    if (from == buffer.len || to == 0 || start >= end)
        return true;
    scanner->origin = start;
    tdm_scan_totals.scanned += end - start;
    return tdm_database_scan(&scanner->database, buffer.bytes + start, end - start, on_match,
                             scanner) == HS_SUCCESS;
}

static void remember(const struct tdm_scanner *scanner, struct tdm_buffer buffer)
{
    struct tdm_window *window = buffer.window;
    window->scanner = 0;
    if (buffer.len > TDM_WINDOW_MAX || scanner->hit_count > TDM_WINDOW_HITS_MAX)
        return;
    uint32_t hits_size = scanner->hit_count * (uint32_t)sizeof *scanner->hits;
    if (hits_size + buffer.len > window->size) {
        tdm_window_clear(window);
        uint32_t size = roundup(hits_size + buffer.len + buffer.len / 4, GROWTH);
        window->hits = malloc(size);
        if (!window->hits)
            return;
        window->size = size;
    }
    window->scanner = scanner->serial;
    window->len = buffer.len;
    window->hit_count = scanner->hit_count;
    memcpy(window->hits, scanner->hits, hits_size);
    memcpy(bytes_of(window), buffer.bytes, buffer.len);
}

const struct tdm_hit *tdm_scanner_scan(struct tdm_scanner *scanner, struct tdm_buffer buffer,
                                       uint32_t *count)
{
    *count = scanner->hit_count = 0;
    if (buffer.len == 0)
        return scanner->hits;
    tdm_scan_totals.given += buffer.len;
    const struct tdm_window *ending = has_ending(scanner, buffer) ? buffer.ending : NULL;
    uint32_t ending_start = buffer.len - (ending ? ending->len : 0);

    bool scanned = scan_between(scanner, buffer, recall_beginning(scanner, buffer), ending_start);
    for (uint32_t i = 0; ending && i < ending->hit_count; i++)
        note(scanner, ending->hits[i].literal, ending_start + ending->hits[i].start);

    for (uint32_t i = 0; i < scanner->hit_count; i++)
        scanner->is_hit[scanner->hits[i].literal] = false;
    if (!scanned)
        return NULL;
    if (buffer.window)
        remember(scanner, buffer);
    *count = scanner->hit_count;
    return scanner->hits;
}
