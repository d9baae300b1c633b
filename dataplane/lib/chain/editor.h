/* Edits a live chain beside its traffic: a thread reads the file and builds the tables, the loop
 * swaps the steps between two bursts, and a thread frees the old ones. Only the loop calls this. */
#pragma once

#include "base/background.h"
#include "chain/chain.h"

enum tdm_editor_state {
    TDM_EDITOR_IDLE,
    TDM_EDITOR_BUILDING,
    TDM_EDITOR_READY,    /* for tdm_editor_swap() */
    TDM_EDITOR_CLEARING, /* the outcome is known, but the next edit must wait */
};

/* Set the first two, and zero the rest. */
struct tdm_editor {
    struct tdm_chain *chain;
    cpu_set_t cpus; /* for the threads; each edit brings its own "spare_cpus" */

    enum tdm_editor_state state;
    bool failed; /* the last edit has changed nothing, and `error` says why */
    struct tdm_error error;

    struct tdm_background background;
    char *path;
    cpu_set_t next_cpus;
    struct tdm_edit *edit;
};

/* Only while it is idle. `path` names a front end's configuration, or is NULL and fails. */
void tdm_editor_begin(struct tdm_editor *editor, const char *path);

/* For each turn of the loop. */
enum tdm_editor_state tdm_editor_poll(struct tdm_editor *editor);

void tdm_editor_swap(struct tdm_editor *editor);

static inline bool tdm_editor_undecided(const struct tdm_editor *editor)
{
    return editor->state == TDM_EDITOR_BUILDING || editor->state == TDM_EDITOR_READY;
}
