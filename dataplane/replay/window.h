/* The frames that are inside the chain. What comes back is written to a pcap file in the order in
 * which it went in. */
#pragma once

#include "link/port.h"

/* A frame may come back with two resets, and a firewall may let as many waiting fragments go. All
 * of that must fit one ring. */
enum { TDM_WINDOW_SIZE = TDM_RING_SIZE / 4, TDM_SLOT_FRAMES = 4 };

struct tdm_slot {
    uint64_t time_ns;
    uint32_t missing;
    bool settled;
    unsigned count;
    struct rte_mbuf *frames[TDM_SLOT_FRAMES];
};

struct tdm_window {
    FILE *out;
    bool nanoseconds;
    uint32_t head, tail; /* frame numbers */
    struct tdm_slot slots[TDM_WINDOW_SIZE];
    uint64_t done, written;
    bool ended;
};

bool tdm_window_open(struct tdm_window *window, const char *path, bool nanoseconds,
                     struct tdm_error *error);
bool tdm_window_close(struct tdm_window *window, struct tdm_error *error);

/* Whether this frame or an earlier one is still in the chain. */
static inline bool tdm_window_holds(const struct tdm_window *window, uint32_t number)
{
    return number - window->head < window->tail - window->head;
}

static inline bool tdm_window_awaits(const struct tdm_window *window, uint32_t number)
{
    return tdm_window_holds(window, number) && !window->slots[number % TDM_WINDOW_SIZE].settled;
}

/* Whether a frame of this time may go in now. */
bool tdm_window_has_room(const struct tdm_window *window, uint64_t time_ns);
void tdm_window_add(struct tdm_window *window, uint64_t time_ns, uint32_t missing);

/* Takes a message from the front end. */
void tdm_window_take(struct tdm_window *window, struct rte_mbuf *message);
