#include "chain/editor.h"

#include "link/port.h"

static void build(void *argument)
{
    struct tdm_editor *editor = argument;
    json_t *config = tdm_config_load(editor->path, &editor->error);
    editor->next_cpus = tdm_cpu_set_read(json_object_get(config, "spare_cpus"));
    editor->edit = config ? tdm_edit_prepare(editor->chain, config, &editor->error) : NULL;
    json_decref(config);
}

static void dispose(void *edit)
{
    tdm_edit_destroy(edit);
}

static void conclude(struct tdm_editor *editor, bool done)
{
    struct tdm_error ignored;
    if (editor->edit &&
        !tdm_background_start(&editor->background, &editor->cpus, dispose, editor->edit, &ignored))
        dispose(editor->edit);
    free(editor->path);
    editor->path = NULL;
    editor->edit = NULL;
    editor->failed = !done;
    editor->state = TDM_EDITOR_CLEARING;
}

void tdm_editor_begin(struct tdm_editor *editor, const char *path)
{
    editor->path = path ? strdup(path) : NULL;
    editor->state = TDM_EDITOR_BUILDING;
    if (!tdm_background_start(&editor->background, &editor->cpus, build, editor, &editor->error))
        conclude(editor, false);
}

enum tdm_editor_state tdm_editor_poll(struct tdm_editor *editor)
{
    if (editor->state == TDM_EDITOR_BUILDING && !tdm_background_busy(&editor->background)) {
        if (editor->edit)
            editor->state = TDM_EDITOR_READY;
        else
            conclude(editor, false);
    } else if (editor->state == TDM_EDITOR_CLEARING && !tdm_chain_sweep(editor->chain) &&
               !tdm_background_busy(&editor->background)) {
        editor->state = TDM_EDITOR_IDLE;
    }
    return editor->state;
}

void tdm_editor_swap(struct tdm_editor *editor)
{
    bool done = tdm_edit_commit(editor->edit, &editor->error);
    if (done)
        editor->cpus = editor->next_cpus;
    conclude(editor, done);
}
