/* Small entries in a mapped file, which outlast a front end that is killed at any moment.
 *
 * An entry is in the file when the call that writes it returns, and is never found half written.
 * The file may be sparse: places are used again, the last freed first, so it takes only as much
 * memory as the most entries that it has held at once. One thread uses a journal, but several
 * journals may share a file. Until that has been opened and replayed, it takes no entry. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TDM_JOURNAL_BODY = 94, TDM_JOURNAL_PREFACE = 1024, TDM_JOURNAL_PLACE_BITS = 23 };

struct tdm_journal_entry {
    uint8_t kind;  /* its writer's, and never 0 */
    uint8_t state; /* can be changed by itself */
    uint8_t body[TDM_JOURNAL_BODY];
};

struct tdm_journal_stats {
    uint32_t entries;
    uint64_t refused; /* for want of room */
};

struct tdm_journal;

/* NULL if memory is short. */
struct tdm_journal *tdm_journal_create(void);
void tdm_journal_destroy(struct tdm_journal *journal);

/* Maps a file or a device's memory, and keeps what is there. False, with errno set, if that fails:
 * then every entry is counted as refused. */
bool tdm_journal_open(struct tdm_journal *journal, const char *path, size_t bytes);

/* Has `journal` write to the file of `first`, which has been opened, or has failed to be. One
 * replay of any of them shows all entries, and must end before other threads write. The file does
 * not tell how many have shared it. False if memory is short: then its entries are refused. */
bool tdm_journal_share(struct tdm_journal *journal, struct tdm_journal *first);

/* False if it was never to be opened, so that there is no need to make entries. */
bool tdm_journal_is_wanted(const struct tdm_journal *journal);

/* Whether it has been replayed. */
bool tdm_journal_is_writing(const struct tdm_journal *journal);

/* TDM_JOURNAL_PREFACE bytes of the file, for what all entries share. NULL unless it is open. */
void *tdm_journal_preface(struct tdm_journal *journal);

/* Shows each entry of the earlier front end, and erases it. `visit` may write new ones, and must
 * trust nothing. A second call does nothing. */
typedef void tdm_journal_visit_fn(void *context, const struct tdm_journal_entry *entry);
void tdm_journal_replay(struct tdm_journal *journal, tdm_journal_visit_fn *visit, void *context);

/* `*place` is 0, or names an entry that this one replaces. It stays 0 if there is no room. A NULL
 * entry stands for one that is too large. */
void tdm_journal_write(struct tdm_journal *journal, uint32_t *place,
                       const struct tdm_journal_entry *entry);

/* These take a place that is not 0. */
void tdm_journal_set_state(struct tdm_journal *journal, uint32_t place, uint8_t state);
void tdm_journal_erase(struct tdm_journal *journal, uint32_t place);

const struct tdm_journal_stats *tdm_journal_stats(const struct tdm_journal *journal);
