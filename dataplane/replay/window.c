#include "window.h"

#include <errno.h>

#include "base/clock.h"

/* Shorter than any timeout, so that no flow ends while one of its packets is still inside. */
#define SPAN_NS (10 * TDM_SECOND)

bool tdm_window_open(struct tdm_window *window, const char *path, bool nanoseconds,
                     struct tdm_error *error)
{
    *window =
        (struct tdm_window){.out = path ? fopen(path, "wbe") : NULL, .nanoseconds = nanoseconds};
    if (!window->out)
        return tdm_fail(error, "cannot write the forwarded packets: %s", strerror(errno));
    struct {
        uint32_t magic;
        uint16_t major, minor;
        uint32_t unused[2], snap_len, link_type;
    } header = {nanoseconds ? 0xa1b23c4d : 0xa1b2c3d4, 2, 4, {0}, 262144, 1};
    fwrite(&header, sizeof header, 1, window->out);
    return true;
}

bool tdm_window_close(struct tdm_window *window, struct tdm_error *error)
{
    bool failed = ferror(window->out);
    failed |= fclose(window->out) != 0;
    return !failed || tdm_fail(error, "cannot write the forwarded packets: %s", strerror(errno));
}

bool tdm_window_has_room(const struct tdm_window *window, uint64_t time_ns)
{
    uint32_t count = window->tail - window->head;
    return count == 0 ||
           (count < TDM_WINDOW_SIZE &&
            time_ns <= window->slots[window->head % TDM_WINDOW_SIZE].time_ns + SPAN_NS);
}

void tdm_window_add(struct tdm_window *window, uint64_t time_ns, uint32_t missing)
{
    window->slots[window->tail++ % TDM_WINDOW_SIZE] =
        (struct tdm_slot){.time_ns = time_ns, .missing = missing};
}

static void write_frame(struct tdm_window *window, struct rte_mbuf *message, uint32_t missing)
{
    struct tdm_header header = {0};
    tdm_message_read(message, &header);
    uint32_t len = tdm_message_body_len(message);
    uint32_t record[4] = {
        (uint32_t)(header.time_ns / TDM_SECOND),
        (uint32_t)(header.time_ns % TDM_SECOND / (window->nanoseconds ? 1 : 1000)),
        len,
        len + (header.kind == TDM_KIND_FRAME ? missing : 0),
    };
    fwrite(record, sizeof record, 1, window->out);
    fwrite(tdm_message_body(message), len, 1, window->out);
    window->written++;
    rte_pktmbuf_free(message);
}

static void write_settled(struct tdm_window *window)
{
    for (; window->head != window->tail; window->head++, window->done++) {
        struct tdm_slot *slot = &window->slots[window->head % TDM_WINDOW_SIZE];
        if (!slot->settled)
            return;
        for (unsigned i = 0; i < slot->count; i++)
            write_frame(window, slot->frames[i], slot->missing);
    }
}

void tdm_window_take(struct tdm_window *window, struct rte_mbuf *message)
{
    struct tdm_header header = {0};
    tdm_message_read(message, &header);
    struct tdm_slot *slot = &window->slots[header.seq % TDM_WINDOW_SIZE];
    bool open = header.seq - window->head < window->tail - window->head;
    window->ended |= header.kind == TDM_KIND_END;
    if (open && (header.kind == TDM_KIND_FRAME || header.kind == TDM_KIND_SETTLED))
        slot->settled = true;

    if (header.kind != TDM_KIND_FRAME && header.kind != TDM_KIND_EXTRA)
        rte_pktmbuf_free(message);
    else if (open && slot->count < TDM_SLOT_FRAMES)
        slot->frames[slot->count++] = message;
    else
        write_frame(window, message, 0);
    write_settled(window);
}
