#include "chain/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FLUSH_BYTES = 1 << 16, READER_PAUSE_US = 10000 };

/* Its last writer may have crashed. Zeros are lines that its reader has freed. */
static bool ends_inside_a_line(int descriptor)
{
    off_t size = lseek(descriptor, 0, SEEK_END);
    char last = 0;
    return size > 0 && pread(descriptor, &last, 1, size - 1) == 1 && last && last != '\n';
}

bool tdm_log_file_open(struct tdm_log_file *file, const char *path, struct tdm_error *error)
{
    file->descriptor = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (file->descriptor < 0)
        return tdm_fail(error, "cannot open %s: %s", path, strerror(errno));
    file->end->torn = ends_inside_a_line(file->descriptor);
    file->lines = open_memstream(&file->text, &file->len);
    return file->lines || tdm_fail(error, "out of memory");
}

void tdm_log_file_close(struct tdm_log_file *file)
{
    if (file->lines)
        fclose(file->lines);
    free(file->text);
    if (file->descriptor >= 0)
        close(file->descriptor);
}

void tdm_log_file_add(struct tdm_log_file *file, const struct tdm_log_entry *entry,
                      const uint8_t *frame, uint32_t len)
{
    tdm_log_entry_write(entry, frame, len, file->lines);
    file->waiting++;
    if (ftell(file->lines) >= FLUSH_BYTES)
        tdm_log_file_flush(file);
}

static void await_reader(const struct tdm_log_file *file)
{
    struct stat about;
    while (file->unread_max && fstat(file->descriptor, &about) == 0 &&
           (uint64_t)about.st_blocks * S_BLKSIZE > file->unread_max)
        usleep(READER_PAUSE_US);
}

/* Returns how many bytes the file took. */
static size_t append(struct tdm_log_file *file, const char *text, size_t len)
{
    size_t done = 0;
    while (done < len) {
        ssize_t count = write(file->descriptor, text + done, len - done);
        if (count <= 0 && errno != EINTR)
            break;
        done += count > 0 ? (size_t)count : 0;
    }
    if (done)
        file->end->torn = text[done - 1] != '\n';
    return done;
}

void tdm_log_file_flush(struct tdm_log_file *file)
{
    if (!file->waiting)
        return;
    await_reader(file);
    pthread_mutex_lock(&file->end->lock);
    if (file->end->torn)
        append(file, "\n", 1);
    bool ready = !file->end->torn && fflush(file->lines) == 0 && !ferror(file->lines);
    size_t done = ready ? append(file, file->text, file->len) : 0;
    pthread_mutex_unlock(&file->end->lock);
    uint64_t whole = 0;
    for (const char *at = file->text;
         done && (at = memchr(at, '\n', done - (size_t)(at - file->text))); at++)
        whole++;
    file->written += whole;
    file->lost += file->waiting - whole;
    file->waiting = 0;
    rewind(file->lines);
}
