/* A packet socket that receives into a ring. */
#pragma once

#include <linux/if_packet.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A frame too long for a slot is queued on the socket as well, and its slot keeps its turn. */
enum { TDM_RECEIVER_SLOTS = 4096, TDM_RECEIVER_SLOT_SIZE = 2048 };

struct tdm_receiver {
    int fd;
    uint8_t *ring;
    unsigned next_slot;
    /* A socket in a fanout group cannot move to another interface, so a new one takes over. */
    _Atomic(struct tdm_receiver *) successor;
};

/* On no interface, in the network namespace with this descriptor. NULL, and errno, if it fails. */
struct tdm_receiver *tdm_receiver_open(int namespace);

/* Its successors too. */
void tdm_receiver_close(struct tdm_receiver *receiver);

/* A packet socket cannot be unbound: to bind(), index 0 means every interface. One that is deaf
 * takes no frame, and otherwise it takes those that arrive. Either replaces any other filter. */
bool tdm_receiver_deafen(struct tdm_receiver *receiver);
bool tdm_receiver_listen(struct tdm_receiver *receiver, bool in_group);

/* Has the kernel spread frames over these by a hash of their flow, or for fragments of their
 * addresses. They must be bound to one interface, which is up. */
bool tdm_receivers_group(struct tdm_receiver *const *receivers, unsigned count);

/* The frames that its ring has had no room for since the last call. */
unsigned tdm_receiver_take_missed(struct tdm_receiver *receiver);

/* NULL if no frame is waiting. */
static inline struct tpacket2_hdr *tdm_receiver_slot(const struct tdm_receiver *receiver)
{
    uint8_t *at = receiver->ring + (size_t)receiver->next_slot * TDM_RECEIVER_SLOT_SIZE;
    struct tpacket2_hdr *slot = (struct tpacket2_hdr *)at;
    return __atomic_load_n(&slot->tp_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER ? slot : NULL;
}

static inline void tdm_receiver_release(struct tdm_receiver *receiver, struct tpacket2_hdr *slot)
{
    __atomic_store_n(&slot->tp_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
    receiver->next_slot = (receiver->next_slot + 1) % TDM_RECEIVER_SLOTS;
}
