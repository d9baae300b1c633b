#include "rotation.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* 0 unless the name is one of the series. */
static unsigned long number_of(const struct tdm_rotation *rotation, const char *name)
{
    size_t len = strlen(rotation->prefix);
    if (strncmp(name, rotation->prefix, len) != 0 || name[len] != '-' ||
        strspn(name + len + 1, "0123456789") < 8)
        return 0;
    char *end;
    unsigned long number = strtoul(name + len + 1, &end, 10);
    return *end == '.' && strcmp(end + 1, rotation->suffix) == 0 ? number : 0;
}

static bool open_next(struct tdm_rotation *rotation)
{
    DIR *folder = opendir(rotation->folder);
    if (!folder)
        return false;
    unsigned long next = 1;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        unsigned long number = number_of(rotation, entry->d_name);
        next = number >= next ? number + 1 : next;
    }
    rewinddir(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        unsigned long number = number_of(rotation, entry->d_name);
        if (number && number + rotation->files <= next)
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    char name[NAME_MAX + 1];
    snprintf(name, sizeof name, "%s-%08lu.%s", rotation->prefix, next, rotation->suffix);
    int file = openat(dirfd(folder), name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    closedir(folder);
    rotation->file = file < 0 ? NULL : fdopen(file, "w");
    if (!rotation->file) {
        if (file >= 0)
            close(file);
        return false;
    }
    rotation->opened++;
    rotation->size = rotation->preamble_len;
    if (rotation->preamble_len)
        fwrite(rotation->preamble, 1, rotation->preamble_len, rotation->file);
    return true;
}

void tdm_rotation_close(struct tdm_rotation *rotation)
{
    if (rotation->file)
        rotation->errors += fclose(rotation->file) != 0;
    rotation->file = NULL;
}

bool tdm_rotation_write(struct tdm_rotation *rotation, const void *record, size_t len)
{
    if (rotation->size + len > rotation->file_bytes)
        tdm_rotation_close(rotation);
    /* A file that has lost bytes takes no more, but lasts as long as any other. Otherwise a full
     * disk would rotate every good file away at once. */
    bool open = rotation->file || open_next(rotation);
    bool written = open && !ferror(rotation->file) && fwrite(record, 1, len, rotation->file) == len;
    rotation->size += len;
    rotation->errors += !written;
    return written;
}

void tdm_rotation_flush(struct tdm_rotation *rotation)
{
    if (rotation->file && !ferror(rotation->file))
        rotation->errors += fflush(rotation->file) != 0;
}
