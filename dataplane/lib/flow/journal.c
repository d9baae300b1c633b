#include "flow/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rte_atomic.h>
#include <rte_common.h>

enum { HEADER_BYTES = 4096, RESERVED_AT_ONCE = 1 << 16, ATTEMPTS_MAX = 3 };

/* Another layout, of the file or of what is written in it, needs another of these. */
static const char magic[8] = "TDMJRNL1";

struct header {
    char magic[8];
    uint32_t reach;    /* no place above this is in use */
    uint32_t attempts; /* replays that began and did not end */
    _Alignas(8) uint8_t preface[TDM_JOURNAL_PREFACE];
};

/* appliance/runtime/saved_flows.py knows both sizes. */
_Static_assert(sizeof(struct header) <= HEADER_BYTES && sizeof(struct tdm_journal_entry) == 96,
               "the layout has changed");

enum phase { UNWANTED, FAILED, UNREAD, WRITING };

struct tdm_journal {
    enum phase phase;
    int file;
    size_t bytes, reserved;
    struct header *header;
    /* A device's memory is slow to read, so these are kept here. */
    uint32_t capacity, reach;
    uint32_t *freed, freed_count;
    struct tdm_journal_stats stats;
};

struct tdm_journal *tdm_journal_create(void)
{
    return calloc(1, sizeof(struct tdm_journal));
}

void tdm_journal_destroy(struct tdm_journal *journal)
{
    if (!journal)
        return;
    if (journal->header) {
        munmap(journal->header, journal->bytes);
        close(journal->file);
    }
    free(journal->freed);
    free(journal);
}

/* To touch a hole of a full file system would be fatal. A device has no holes. */
static bool reserve(struct tdm_journal *journal, size_t bytes)
{
    if (bytes <= journal->reserved)
        return true;
    size_t wanted = RTE_MIN(RTE_ALIGN_CEIL(bytes, (size_t)RESERVED_AT_ONCE), journal->bytes);
    if (fallocate(journal->file, 0, (off_t)journal->reserved,
                  (off_t)(wanted - journal->reserved)) != 0 &&
        errno != EOPNOTSUPP)
        return false;
    journal->reserved = wanted;
    return true;
}

static bool map(struct tdm_journal *journal)
{
    struct stat about;
    if (fstat(journal->file, &about) != 0 ||
        ((size_t)about.st_size != journal->bytes &&
         ftruncate(journal->file, (off_t)journal->bytes) != 0) ||
        !reserve(journal, HEADER_BYTES) ||
        !(journal->freed = malloc(journal->capacity * sizeof *journal->freed)))
        return false;
    void *memory = mmap(NULL, journal->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, journal->file, 0);
    journal->header = memory == MAP_FAILED ? NULL : memory;
    return journal->header != NULL;
}

bool tdm_journal_open(struct tdm_journal *journal, const char *path, size_t bytes)
{
    journal->phase = FAILED;
    if (bytes < HEADER_BYTES + sizeof(struct tdm_journal_entry) ||
        bytes >= sizeof(struct tdm_journal_entry) << TDM_JOURNAL_PLACE_BITS) {
        errno = EINVAL;
        return false;
    }
    journal->bytes = bytes;
    journal->capacity = (uint32_t)((bytes - HEADER_BYTES) / sizeof(struct tdm_journal_entry));
    journal->file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (journal->file < 0)
        return false;
    if (!map(journal)) {
        close(journal->file);
        return false;
    }
    journal->phase = UNREAD;
    return true;
}

bool tdm_journal_is_wanted(const struct tdm_journal *journal)
{
    return journal->phase != UNWANTED;
}

bool tdm_journal_is_writing(const struct tdm_journal *journal)
{
    return journal->phase == WRITING;
}

void *tdm_journal_preface(struct tdm_journal *journal)
{
    return journal->header ? journal->header->preface : NULL;
}

static struct tdm_journal_entry *entry_at(const struct tdm_journal *journal, uint32_t place)
{
    return (struct tdm_journal_entry *)((uint8_t *)journal->header + HEADER_BYTES) + (place - 1);
}

static size_t bytes_up_to(uint32_t place)
{
    return HEADER_BYTES + place * sizeof(struct tdm_journal_entry);
}

static void clear(struct tdm_journal *journal)
{
    memset(journal->header, 0, sizeof *journal->header);
    rte_compiler_barrier();
    memcpy(journal->header->magic, magic, sizeof magic);
    journal->phase = WRITING;
}

void tdm_journal_replay(struct tdm_journal *journal, tdm_journal_visit_fn *visit, void *context)
{
    if (journal->phase != UNREAD)
        return;
    struct header *header = journal->header;
    uint32_t reach = RTE_MIN(header->reach, journal->capacity);
    /* Whatever it holds must not end every front end that reads it. */
    if (memcmp(header->magic, magic, sizeof magic) != 0 || header->attempts >= ATTEMPTS_MAX ||
        !reserve(journal, bytes_up_to(reach))) {
        clear(journal);
        return;
    }
    header->attempts++;
    header->reach = journal->reach = journal->stats.entries = reach;
    journal->phase = WRITING;
    for (uint32_t place = 1; place <= reach; place++) {
        if (entry_at(journal, place)->kind) {
            struct tdm_journal_entry entry = *entry_at(journal, place);
            visit(context, &entry);
        }
        tdm_journal_erase(journal, place);
    }
    header->attempts = 0;
}

/* 0 if there is none. */
static uint32_t take_place(struct tdm_journal *journal)
{
    if (journal->freed_count)
        return journal->freed[--journal->freed_count];
    if (journal->phase != WRITING || journal->reach == journal->capacity ||
        !reserve(journal, bytes_up_to(journal->reach + 1)))
        return 0;
    entry_at(journal, ++journal->reach)->kind = 0; /* it may be from before a clearing */
    rte_compiler_barrier();
    journal->header->reach = journal->reach;
    return journal->reach;
}

void tdm_journal_write(struct tdm_journal *journal, uint32_t *place,
                       const struct tdm_journal_entry *entry)
{
    uint32_t old = *place;
    *place = entry ? take_place(journal) : 0;
    if (!*place && old && entry) { /* its own place must do */
        tdm_journal_erase(journal, old);
        old = 0;
        *place = take_place(journal);
    }
    if (*place) {
        struct tdm_journal_entry *target = entry_at(journal, *place);
        target->state = entry->state;
        memcpy(target->body, entry->body, sizeof target->body);
        rte_compiler_barrier();
        target->kind = entry->kind;
        rte_compiler_barrier();
        journal->stats.entries++;
    }
    if (old)
        tdm_journal_erase(journal, old);
    if (!*place && journal->phase != UNWANTED && journal->stats.refused++ == 0)
        fputs(
            "warning: the journal has no room, so some flows or blocks will not outlast a crash\n",
            stderr);
}

void tdm_journal_set_state(struct tdm_journal *journal, uint32_t place, uint8_t state)
{
    entry_at(journal, place)->state = state;
}

void tdm_journal_erase(struct tdm_journal *journal, uint32_t place)
{
    entry_at(journal, place)->kind = 0;
    rte_compiler_barrier();
    journal->freed[journal->freed_count++] = place;
    journal->stats.entries--;
}

const struct tdm_journal_stats *tdm_journal_stats(const struct tdm_journal *journal)
{
    return &journal->stats;
}
