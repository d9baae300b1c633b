/* A kernel interface as a source and sink of wire frames, on packet sockets.
 *
 * Frames come out as they were, or would be, on the wire: the VLAN tag that the kernel strips is
 * put back with its own type, checksums left to offload are finished, and offloaded frames are cut
 * into segments. Whatever is lost on the way is counted.
 *
 * It has queues each way, and one thread at a time uses each. A flow arrives on one of them. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/uio.h>

#include <rte_common.h>

#include "assignment.h"
#include "packet/join.h"
#include "packet/segment.h"
#include "receiver.h"

enum { TDM_INTERFACE_OFFLOAD_MAX = 1 << 19, TDM_INTERFACE_SEND_MAX = 32 };
enum { TDM_INTERFACE_PEERS = 4093 /* a prime */ };

/* Open vSwitch wants a send queue for each poller, and one for all of its other threads. */
enum { TDM_INTERFACE_QUEUES_MAX = 32, TDM_INTERFACE_SEND_QUEUES = TDM_INTERFACE_QUEUES_MAX + 1 };

struct tdm_receive_queue {
    struct tdm_interface *interface;
    struct tdm_receiver *receiver;
    struct tdm_segmenter segmenter;
    uint8_t whole[TDM_INTERFACE_OFFLOAD_MAX]; /* a frame too long for the ring */
};

struct tdm_sender {
    int lone;
    int joined; /* it takes an offload header, which would make each lone frame dearer */
};

struct tdm_send_queue {
    struct tdm_interface *interface;
    const struct tdm_sender *sender; /* threads may share one */
    pthread_mutex_t sending;         /* another thread holds it to keep frames waiting */
} __rte_cache_aligned;

struct tdm_interface {
    struct tdm_send_queue send_queues[TDM_INTERFACE_SEND_QUEUES];
    _Atomic int index; /* 0 while it has none */
    int namespace;
    unsigned queues; /* that receive. There are as many senders */
    bool joins;      /* whether it sends the segments of an offloaded frame as one again */
    bool lacks_group;
    struct tdm_edge_losses *losses;
    struct tdm_receive_queue *receive_queues;
    struct tdm_sender senders[TDM_INTERFACE_QUEUES_MAX];

    pthread_mutex_t binding;                               /* guards `newest` */
    struct tdm_receiver *newest[TDM_INTERFACE_QUEUES_MAX]; /* each queue's, or its last successor */

    /* A veth passes an offloaded frame on whole, even to a program that cannot take it. So there,
     * only connections whose own packets arrive offloaded get one. These are their ports. */
    _Atomic bool is_veth;
    _Atomic uint32_t offloading_peers[TDM_INTERFACE_PEERS];
};

/* For all of the switch's interfaces, since one sends what another has cut. */
extern struct tdm_joiner tdm_interface_joiner;

/* Makes sockets in the network namespace at `namespace_path`, which are on no interface yet.
 * Returns 0 or a negative errno. */
int tdm_interface_open(struct tdm_interface *interface, const char *namespace_path, unsigned queues,
                       struct tdm_edge_losses *losses);
void tdm_interface_close(struct tdm_interface *interface);

/* Moves to the interface with this index, which is promiscuous meanwhile. With 0, or if there is no
 * such interface, it is left on none. Frames that have arrived can still be received. Only one
 * thread may call this and the next, but the queues may be in use. */
void tdm_interface_bind(struct tdm_interface *interface, int index);

/* Whether its interface was down when it was bound, and is now up. It should be bound again. */
bool tdm_interface_can_use_more_queues(const struct tdm_interface *interface);

bool tdm_interface_has_frame(struct tdm_receive_queue *queue);

/* Copies the next frame, and returns its length; 0 if none is waiting. `sealable` tells whether it
 * suits a seal and has checksums that were made here, from nothing but its bytes. */
uint32_t tdm_interface_receive(struct tdm_receive_queue *queue, uint8_t frame[TDM_FRAME_MAX],
                               bool *sealable);

/* Tries each of up to TDM_INTERFACE_SEND_MAX frames once, and returns how many went. Joined
 * or not, they go in order, and each counts as one. */
unsigned tdm_interface_send(struct tdm_send_queue *queue, struct iovec *frames, unsigned count);

/* The rest may be called from any thread. */

/* False once its interface has been deleted or has left the namespace, even if that is back. */
bool tdm_interface_is_bound(const struct tdm_interface *interface);
bool tdm_interface_has_link(const struct tdm_interface *interface);
uint64_t tdm_interface_missed(struct tdm_interface *interface);

/* Has an eBPF socket filter pick the frames that it receives, until it is bound again. The filter
 * may also see those that are sent, and must refuse them. Returns 0 or a negative errno. */
int tdm_interface_filter(struct tdm_interface *interface, int program);

/* Calls `change` with its index, while nothing is sent. */
void tdm_interface_while_paused(struct tdm_interface *interface, void (*change)(int index));
