#include "rolling.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"

#define SUFFIX ".segment"

enum {
    DIGITS = 12,
    SEGMENT_MIN = 512 << 10,
    /* To remove a larger one would stop the recorder for longer than the front end can queue. */
    SEGMENT_USUAL_MAX = 32 << 20,
    SEGMENTS_MIN = 32,
    SEGMENTS_USUAL_MAX = 4096,
    FILE_OVERHEAD = 8192, /* for what a file system adds to a file's blocks as it is written */
    /* Of the disk, for alerts and for everything else. */
    LEFT_FREE = 64 << 20,
};

static uint32_t segment_size(uint64_t size)
{
    uint64_t bytes = SEGMENT_MIN;
    while ((bytes < SEGMENT_USUAL_MAX && 2 * bytes * SEGMENTS_MIN <= size) ||
           bytes * SEGMENTS_USUAL_MAX < size)
        bytes *= 2;
    return (uint32_t)bytes;
}

/* The folder's segments, from the oldest. */
struct listing {
    int folder;
    struct dirent **entries;
    int count, removed;
};

static int is_segment(const struct dirent *entry)
{
    return strspn(entry->d_name, "0123456789") == DIGITS &&
           strcmp(entry->d_name + DIGITS, SUFFIX) == 0;
}

static uint64_t room_taken(int folder, const char *name)
{
    struct stat about;
    if (fstatat(folder, name, &about, 0) != 0)
        return 0;
    off_t blocks = about.st_blocks * 512;
    return (uint64_t)(blocks > about.st_size ? blocks : about.st_size) + FILE_OVERHEAD;
}

static bool list(struct tdm_rolling *rolling, struct listing *listing)
{
    *listing = (struct listing){open(rolling->folder, O_DIRECTORY | O_CLOEXEC), NULL, -1, 0};
    if (listing->folder >= 0)
        listing->count = scandirat(listing->folder, ".", &listing->entries, is_segment, alphasort);
    if (listing->count < 0)
        return false;
    if (listing->count && !rolling->last_number) /* the last recorder may have been killed */
        tdm_segment_trim(listing->folder, listing->entries[listing->count - 1]->d_name);
    rolling->used = room_taken(listing->folder, ".");
    for (int i = 0; i < listing->count; i++) {
        uint64_t number = strtoull(listing->entries[i]->d_name, NULL, 10);
        rolling->last_number = number > rolling->last_number ? number : rolling->last_number;
        rolling->used += room_taken(listing->folder, listing->entries[i]->d_name);
    }
    return true;
}

static const char *oldest(const struct listing *listing)
{
    return listing->entries[listing->removed]->d_name;
}

static uint64_t time_of_oldest(const struct listing *listing)
{
    struct tdm_segment_header header = {0};
    int file = openat(listing->folder, oldest(listing), O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    bool known = read(file, &header, sizeof header) == sizeof header;
    close(file);
    return known ? header.began : 0;
}

static void end_listing(struct tdm_rolling *rolling, struct listing *listing)
{
    if (listing->removed < listing->count)
        rolling->began = time_of_oldest(listing);
    else
        rolling->began = rolling->segment.header ? rolling->segment.header->began : 0;
    for (int i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free((void *)listing->entries);
    if (listing->folder >= 0)
        close(listing->folder);
}

static bool remove_oldest(struct tdm_rolling *rolling, struct listing *listing)
{
    uint64_t room = room_taken(listing->folder, oldest(listing));
    if (unlinkat(listing->folder, oldest(listing), 0) != 0 && errno != ENOENT)
        return false;
    rolling->used -= room < rolling->used ? room : rolling->used;
    listing->removed++;
    return true;
}

static bool keep_to_size(struct tdm_rolling *rolling, struct listing *listing, uint64_t added)
{
    while (rolling->used + added > rolling->size && listing->removed < listing->count) {
        if (!remove_oldest(rolling, listing))
            return false;
    }
    return true;
}

/* On a full disk a new segment may take the room of as much of the old ones, but no more. Otherwise
 * whatever is filling the disk would wipe the capture out. */
static bool spare_the_disk(struct tdm_rolling *rolling, struct listing *listing, uint64_t added)
{
    struct statvfs disk;
    if (fstatvfs(listing->folder, &disk) != 0)
        return false;
    uint64_t available = (uint64_t)disk.f_bavail * disk.f_frsize;
    rolling->short_of_room = available < LEFT_FREE + added;
    if (!rolling->short_of_room)
        return true;
    errno = ENOSPC;
    if (available < LEFT_FREE / 2 || rolling->used < 2 * added)
        return false;
    for (uint64_t goal = rolling->used - added;
         rolling->used > goal && listing->removed < listing->count;) {
        if (!remove_oldest(rolling, listing))
            return false;
    }
    return true;
}

static bool add_segment(struct tdm_rolling *rolling, struct listing *listing)
{
    uint32_t size = segment_size(rolling->size);
    uint64_t added = (uint64_t)size + FILE_OVERHEAD;
    char name[sizeof "18446744073709551615" SUFFIX];
    snprintf(name, sizeof name, "%0*" PRIu64 SUFFIX, DIGITS, rolling->last_number + 1);
    if (!keep_to_size(rolling, listing, added) || !spare_the_disk(rolling, listing, added) ||
        !tdm_segment_open(&rolling->segment, listing->folder, name, size))
        return false;
    rolling->last_number++;
    rolling->used += added;
    return true;
}

static void set_failed(const struct tdm_rolling *rolling, uint64_t number, uint64_t failed)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%0*" PRIu64 SUFFIX, rolling->folder, DIGITS, number);
    tdm_segment_set_failed(path, failed);
}

static void fail(struct tdm_rolling *rolling)
{
    bool had_failed = rolling->error;
    rolling->error = errno;
    rolling->retry_ns = tdm_clock_ns(CLOCK_MONOTONIC) + TDM_SECOND;
    tdm_segment_close(&rolling->segment);
    if (!had_failed)
        set_failed(rolling, rolling->last_number, (uint64_t)time(NULL));
}

static void roll(struct tdm_rolling *rolling)
{
    struct listing listing;
    tdm_segment_close(&rolling->segment);
    if (!list(rolling, &listing) || !add_segment(rolling, &listing)) {
        fail(rolling);
    } else if (rolling->error) { /* the front end's notes will now say what was missed */
        rolling->error = 0;
        set_failed(rolling, rolling->last_number - 1, 0);
    }
    end_listing(rolling, &listing);
}

void tdm_rolling_resize(struct tdm_rolling *rolling, uint64_t size)
{
    if (size == rolling->size)
        return;
    rolling->size = size;
    roll(rolling);
}

bool tdm_rolling_add(struct tdm_rolling *rolling, const uint8_t *body, uint32_t len)
{
    if (!rolling->error && !tdm_segment_has_room(&rolling->segment))
        roll(rolling);
    if (!rolling->error && !tdm_segment_add(&rolling->segment, body, len))
        fail(rolling);
    return !rolling->error;
}

void tdm_rolling_recover(struct tdm_rolling *rolling)
{
    if (rolling->error && tdm_clock_ns(CLOCK_MONOTONIC) >= rolling->retry_ns)
        roll(rolling);
}

void tdm_rolling_close(struct tdm_rolling *rolling)
{
    tdm_segment_close(&rolling->segment);
}
