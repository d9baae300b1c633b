#include "flow/checkpoint.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ENTRIES_A_FLOW = 4, ENTRIES_MAX = 1 << 22 };

/* An entry is the top 24 bits of a hash, and then a byte of zeros, XORed with its value. */
struct tdm_checkpoint {
    uint32_t *entries;
    uint32_t count;
};

struct tdm_checkpoint *tdm_checkpoint_open(const char *path, uint32_t flows)
{
    int file = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (file < 0)
        return NULL;
    uint32_t count = flows < ENTRIES_MAX / ENTRIES_A_FLOW ? flows * ENTRIES_A_FLOW : ENTRIES_MAX;
    size_t size = count * sizeof(uint32_t);
    void *entries =
        posix_fallocate(file, 0, (off_t)size) == 0
            ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0)
            : MAP_FAILED;
    close(file);
    struct tdm_checkpoint *checkpoint = entries == MAP_FAILED ? NULL : malloc(sizeof *checkpoint);
    if (checkpoint)
        *checkpoint = (struct tdm_checkpoint){entries, count};
    return checkpoint;
}

void tdm_checkpoint_close(struct tdm_checkpoint *checkpoint)
{
    if (checkpoint)
        munmap(checkpoint->entries, checkpoint->count * sizeof(uint32_t));
    free(checkpoint);
}

static uint32_t tag(uint64_t hash)
{
    return (uint32_t)(hash >> 40);
}

uint16_t tdm_checkpoint_read(const struct tdm_checkpoint *checkpoint, uint64_t hash)
{
    uint32_t entry = checkpoint ? checkpoint->entries[(uint32_t)hash % checkpoint->count] : 0;
    uint32_t value = entry ^ tag(hash) << 8;
    return entry && value < TDM_CHECKPOINT_VALUES ? (uint16_t)value : 0;
}

void tdm_checkpoint_write(struct tdm_checkpoint *checkpoint, uint64_t hash, uint16_t value)
{
    if (checkpoint && (value || tdm_checkpoint_read(checkpoint, hash)))
        checkpoint->entries[(uint32_t)hash % checkpoint->count] = tag(hash) << 8 ^ value;
}
