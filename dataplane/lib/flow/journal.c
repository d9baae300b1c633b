#include "flow/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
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
    _Atomic uint32_t reach; /* no place above this is in use */
    uint32_t attempts;      /* replays that began and did not end */
    _Alignas(8) uint8_t preface[TDM_JOURNAL_PREFACE];
};

/* appliance/runtime/saved_flows.py knows both sizes. */
_Static_assert(sizeof(struct header) <= HEADER_BYTES && sizeof(struct tdm_journal_entry) == 96,
               "the layout has changed");

enum phase { UNREAD, REPLAYING, WRITING };

/* A file, as the journals that share it know it. */
struct store {
    enum phase phase;
    _Atomic unsigned users;
    int file;
    size_t bytes;
    _Atomic size_t reserved;
    struct header *header;
    /* A device's memory is slow to read, so these are kept here. */
    uint32_t capacity;
    _Atomic uint32_t reach;
    /* The places that the replay has freed. After that, they are only taken. */
    uint32_t *spare;
    _Atomic uint32_t spare_count;
};

struct tdm_journal {
    bool wanted;
    struct store *store; /* NULL unless it is open */
    uint32_t *freed, freed_count;
    struct tdm_journal_stats stats;
};

struct tdm_journal *tdm_journal_create(void)
{
    return calloc(1, sizeof(struct tdm_journal));
}

static void close_store(struct store *store)
{
    if (store->header)
        munmap(store->header, store->bytes);
    if (store->file >= 0)
        close(store->file);
    free(store->spare);
    free(store);
}

void tdm_journal_destroy(struct tdm_journal *journal)
{
    if (!journal)
        return;
    if (journal->store && --journal->store->users == 0)
        close_store(journal->store);
    free(journal->freed);
    free(journal);
}

/* To touch a hole of a full file system would be fatal. A device has no holes. */
static bool reserve(struct store *store, size_t bytes)
{
    size_t reserved = store->reserved;
    if (bytes <= reserved)
        return true;
    size_t wanted = RTE_MIN(RTE_ALIGN_CEIL(bytes, (size_t)RESERVED_AT_ONCE), store->bytes);
    if (fallocate(store->file, 0, (off_t)reserved, (off_t)(wanted - reserved)) != 0 &&
        errno != EOPNOTSUPP)
        return false;
    store->reserved = wanted;
    return true;
}

static bool map(struct store *store)
{
    struct stat about;
    if (fstat(store->file, &about) != 0 ||
        ((size_t)about.st_size != store->bytes &&
         ftruncate(store->file, (off_t)store->bytes) != 0) ||
        !reserve(store, HEADER_BYTES) ||
        !(store->spare = malloc(store->capacity * sizeof *store->spare)))
        return false;
    void *memory = mmap(NULL, store->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, store->file, 0);
    store->header = memory == MAP_FAILED ? NULL : memory;
    return store->header != NULL;
}

static bool join(struct tdm_journal *journal, struct store *store)
{
    if (!(journal->freed = malloc(store->capacity * sizeof *journal->freed)))
        return false;
    journal->store = store;
    store->users++;
    return true;
}

bool tdm_journal_open(struct tdm_journal *journal, const char *path, size_t bytes)
{
    journal->wanted = true;
    if (bytes < HEADER_BYTES + sizeof(struct tdm_journal_entry) ||
        bytes >= sizeof(struct tdm_journal_entry) << TDM_JOURNAL_PLACE_BITS) {
        errno = EINVAL;
        return false;
    }
    struct store *store = calloc(1, sizeof *store);
    if (!store)
        return false;
    store->bytes = bytes;
    store->capacity = (uint32_t)((bytes - HEADER_BYTES) / sizeof(struct tdm_journal_entry));
    store->file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (store->file >= 0 && map(store) && join(journal, store))
        return true;
    close_store(store);
    return false;
}

bool tdm_journal_share(struct tdm_journal *journal, struct tdm_journal *first)
{
    journal->wanted = true;
    return !first->store || join(journal, first->store);
}

bool tdm_journal_is_wanted(const struct tdm_journal *journal)
{
    return journal->wanted;
}

bool tdm_journal_is_writing(const struct tdm_journal *journal)
{
    return journal->store && journal->store->phase != UNREAD;
}

void *tdm_journal_preface(struct tdm_journal *journal)
{
    return journal->store ? journal->store->header->preface : NULL;
}

static struct tdm_journal_entry *entry_at(const struct store *store, uint32_t place)
{
    return (struct tdm_journal_entry *)((uint8_t *)store->header + HEADER_BYTES) + (place - 1);
}

static size_t bytes_up_to(uint32_t place)
{
    return HEADER_BYTES + place * sizeof(struct tdm_journal_entry);
}

static void clear(struct store *store)
{
    memset(store->header, 0, sizeof *store->header);
    rte_compiler_barrier();
    memcpy(store->header->magic, magic, sizeof magic);
    store->phase = WRITING;
}

void tdm_journal_replay(struct tdm_journal *journal, tdm_journal_visit_fn *visit, void *context)
{
    struct store *store = journal->store;
    if (!store || store->phase != UNREAD)
        return;
    struct header *header = store->header;
    uint32_t written = header->reach, reach = RTE_MIN(written, store->capacity);
    /* Whatever it holds must not end every front end that reads it. */
    if (memcmp(header->magic, magic, sizeof magic) != 0 || header->attempts >= ATTEMPTS_MAX ||
        !reserve(store, bytes_up_to(reach))) {
        clear(store);
        return;
    }
    header->attempts++;
    store->reach = journal->stats.entries = reach;
    atomic_store_explicit(&header->reach, reach, memory_order_release);
    store->phase = REPLAYING;
    for (uint32_t place = 1; place <= reach; place++) {
        if (entry_at(store, place)->kind) {
            struct tdm_journal_entry entry = *entry_at(store, place);
            visit(context, &entry);
        }
        tdm_journal_erase(journal, place);
    }
    store->phase = WRITING;
    header->attempts = 0;
}

/* 0 if there is none. */
static uint32_t take_spare_place(struct store *store)
{
    uint32_t count = store->spare_count;
    while (count && !atomic_compare_exchange_weak(&store->spare_count, &count, count - 1))
        continue;
    return count ? store->spare[count - 1] : 0;
}

/* Likewise. */
static uint32_t take_new_place(struct store *store)
{
    uint32_t reach = store->reach;
    do {
        if (reach == store->capacity || !reserve(store, bytes_up_to(reach + 1)))
            return 0;
    } while (!atomic_compare_exchange_weak(&store->reach, &reach, reach + 1));
    uint32_t place = reach + 1;
    entry_at(store, place)->kind = 0; /* it may be from before a clearing */
    /* Another thread may have written a higher one meanwhile. A locked instruction would tell, but
     * on a device's memory it would lock the whole bus. */
    do {
        reach = store->reach;
        atomic_store_explicit(&store->header->reach, reach, memory_order_release);
    } while (atomic_fetch_add(&store->reach, 0) != reach);
    return place;
}

/* Likewise. */
static uint32_t take_place(struct tdm_journal *journal)
{
    if (journal->freed_count)
        return journal->freed[--journal->freed_count];
    if (!tdm_journal_is_writing(journal))
        return 0;
    uint32_t place = take_spare_place(journal->store);
    return place ? place : take_new_place(journal->store);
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
        struct tdm_journal_entry *target = entry_at(journal->store, *place);
        target->state = entry->state;
        memcpy(target->body, entry->body, sizeof target->body);
        rte_compiler_barrier();
        target->kind = entry->kind;
        rte_compiler_barrier();
        journal->stats.entries++;
    }
    if (old)
        tdm_journal_erase(journal, old);
    if (!*place && journal->wanted && journal->stats.refused++ == 0)
        fputs(
            "warning: the journal has no room, so some flows or blocks will not outlast a crash\n",
            stderr);
}

void tdm_journal_set_state(struct tdm_journal *journal, uint32_t place, uint8_t state)
{
    entry_at(journal->store, place)->state = state;
}

void tdm_journal_erase(struct tdm_journal *journal, uint32_t place)
{
    struct store *store = journal->store;
    entry_at(store, place)->kind = 0;
    rte_compiler_barrier();
    if (store->phase == REPLAYING)
        store->spare[store->spare_count++] = place;
    else
        journal->freed[journal->freed_count++] = place;
    journal->stats.entries--;
}

const struct tdm_journal_stats *tdm_journal_stats(const struct tdm_journal *journal)
{
    return &journal->stats;
}
