/* A ring of words from one thread to one other. Neither ever waits, and each touches the other's
 * cache line only once for a batch. Unlike DPDK's rings, ThreadSanitizer can follow it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Members that different threads write stand this far apart: CPUs fetch cache lines in pairs. */
enum { TDM_APART = 128 };

/* Zeroed, and sharing no cache line with anything else. For free(). */
static inline void *tdm_alloc_apart(size_t size)
{
    size_t rounded = (size + TDM_APART - 1) / TDM_APART * TDM_APART;
    void *memory = aligned_alloc(TDM_APART, rounded);
    return memory ? memset(memory, 0, rounded) : NULL;
}

struct tdm_ring {
    _Alignas(TDM_APART) atomic_uint published;
    _Alignas(TDM_APART) atomic_uint released;
    _Alignas(TDM_APART) uintptr_t words[];
};

/* Each thread keeps its end in its own memory. */
struct tdm_ring_end {
    struct tdm_ring *ring;
    uint32_t mask;
    uint32_t next, limit; /* it may go on up to `limit` without looking at the other end */
};

/* `size` is a power of two. The ring is freed with free(). */
static inline bool tdm_ring_create(uint32_t size, struct tdm_ring_end *writer,
                                   struct tdm_ring_end *reader)
{
    struct tdm_ring *ring = tdm_alloc_apart(sizeof *ring + size * sizeof *ring->words);
    *writer = *reader = (struct tdm_ring_end){.ring = ring, .mask = size - 1};
    return ring != NULL;
}

/* False if it is full. The reader sees nothing before tdm_ring_publish(). */
static inline bool tdm_ring_write(struct tdm_ring_end *writer, uintptr_t word)
{
    if (writer->next == writer->limit) {
        writer->limit =
            atomic_load_explicit(&writer->ring->released, memory_order_acquire) + writer->mask + 1;
        if (writer->next == writer->limit)
            return false;
    }
    writer->ring->words[writer->next++ & writer->mask] = word;
    return true;
}

static inline void tdm_ring_publish(struct tdm_ring_end *writer)
{
    atomic_store_explicit(&writer->ring->published, writer->next, memory_order_release);
}

/* How many words the reader may take. */
static inline uint32_t tdm_ring_readable(struct tdm_ring_end *reader)
{
    reader->limit = atomic_load_explicit(&reader->ring->published, memory_order_acquire);
    return reader->limit - reader->next;
}

static inline uintptr_t tdm_ring_peek(const struct tdm_ring_end *reader, uint32_t ahead)
{
    return reader->ring->words[(reader->next + ahead) & reader->mask];
}

/* Gives the room of the next `count` words back to the writer. */
static inline void tdm_ring_release(struct tdm_ring_end *reader, uint32_t count)
{
    reader->next += count;
    atomic_store_explicit(&reader->ring->released, reader->next, memory_order_release);
}
