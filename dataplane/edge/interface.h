/* A kernel interface as a source and sink of wire frames, on packet sockets.
 *
 * Frames come out as they were, or would be, on the wire: the VLAN tag that the kernel strips is
 * put back with its own type, checksums left to offload are finished, and offloaded frames are cut
 * into segments. Whatever is lost on the way is counted. One thread receives, and one sends. */
#pragma once

#include <stdatomic.h>
#include <sys/uio.h>

#include "packet/segment.h"

enum { TDM_INTERFACE_OFFLOAD_MAX = 1 << 19, TDM_INTERFACE_SEND_MAX = 32 };

struct tdm_interface {
    int index;
    int receiver, sender;
    uint8_t *ring;
    unsigned next_slot;
    struct tdm_segmenter segmenter;
    uint8_t whole[TDM_INTERFACE_OFFLOAD_MAX]; /* a frame too long for the ring */

    _Atomic uint64_t missed; /* the ring was full */
    uint64_t unusable;       /* too long, or offloaded in a way that cannot be undone */
};

/* Opens the interface with this index in the network namespace at `namespace_path`, and makes it
 * promiscuous for as long as it stays open. Returns 0 or a negative errno. */
int tdm_interface_open(struct tdm_interface *interface, int index, const char *namespace_path);
void tdm_interface_close(struct tdm_interface *interface);

bool tdm_interface_has_frame(const struct tdm_interface *interface);

/* Copies the next frame, and returns its length; 0 if none is waiting. */
uint32_t tdm_interface_receive(struct tdm_interface *interface, uint8_t frame[TDM_FRAME_MAX]);

/* Tries each of up to TDM_INTERFACE_SEND_MAX frames once, and returns how many went. */
unsigned tdm_interface_send(struct tdm_interface *interface, struct iovec *frames, unsigned count);

/* These two may be called from any thread. */
uint64_t tdm_interface_missed(struct tdm_interface *interface);
bool tdm_interface_has_link(const struct tdm_interface *interface);
