/* The file of a front end's EVE records. It is only appended to, in whole lines. One thread at a
 * time uses it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"
#include "flow/log_entry.h"

/* What all that append to one file share. Only writes take the lock, and no packet waits for one.
 */
struct tdm_log_end {
    pthread_mutex_t lock;
    bool torn; /* the file may end inside a line */
};

struct tdm_log_file {
    struct tdm_log_end *end; /* its owner sets this, before it is opened */
    int descriptor;
    FILE *lines; /* those that are not yet in the file */
    char *text;
    size_t len;
    uint64_t waiting; /* how many they are */
    /* If not 0, a write waits while the file takes more bytes than this. Its reader frees them. */
    uint64_t unread_max;
    _Atomic uint64_t written, lost; /* records; any thread may read these */
};

bool tdm_log_file_open(struct tdm_log_file *file, const char *path, struct tdm_error *error);

/* Also after a failed open. */
void tdm_log_file_close(struct tdm_log_file *file);

/* As tdm_log_entry_write(). The record may stay in memory until the next flush. */
void tdm_log_file_add(struct tdm_log_file *file, const struct tdm_log_entry *entry,
                      const uint8_t *frame, uint32_t len);
void tdm_log_file_flush(struct tdm_log_file *file);
