#include "seal.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>

#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>
#include <rte_vhost.h>

#include "packet/seal.h"

static struct tdm_seal seal;
static const char *front_sockets;
static size_t front_sockets_len;
static _Atomic uint64_t flag;
static __typeof__(rte_vhost_enqueue_burst) *dpdks_enqueue_burst;

RTE_INIT(prepare_to_seal)
{
    *(void **)&dpdks_enqueue_burst = dlsym(RTLD_NEXT, "rte_vhost_enqueue_burst");
    seal = tdm_seal_parse(getenv("TANDEM_SEAL"));
    front_sockets = getenv("TANDEM_SEAL_SOCKETS");
    front_sockets_len = front_sockets ? strnlen(front_sockets, PATH_MAX) : 0;
}

uint64_t tdm_edge_seal_flag(void)
{
    const struct rte_mbuf_dynflag wanted = {.name = "tandem_checksums_made"};
    bool seals = seal.known && front_sockets_len > 0 && front_sockets_len < PATH_MAX;
    int bit = seals ? rte_mbuf_dynflag_register(&wanted) : -1;
    flag = bit < 0 ? 0 : UINT64_C(1) << bit;
    return flag;
}

/* Asked each time, since a VM may get the number that the front end's device has had. */
static bool is_front_end(int device)
{
    char path[PATH_MAX];
    return rte_vhost_get_ifname(device, path, front_sockets_len + 1) == 0 &&
           strncmp(path, front_sockets, front_sockets_len) == 0;
}

static bool is_flagged(const struct rte_mbuf *mbuf)
{
    return mbuf->ol_flags & atomic_load_explicit(&flag, memory_order_relaxed);
}

/* The frames are left as they were, for the switch to count or to send elsewhere. The port that
 * has flagged one has made sure of the room behind it. */
static uint16_t enqueue_sealed(int device, uint16_t queue, struct rte_mbuf **mbufs, uint16_t count)
{
    for (unsigned i = 0; i < count; i++) {
        if (is_flagged(mbufs[i]))
            memcpy(rte_pktmbuf_append(mbufs[i], TDM_SEAL_LEN), seal.secret, TDM_SEAL_LEN);
    }
    uint16_t sent = dpdks_enqueue_burst(device, queue, mbufs, count);
    for (unsigned i = 0; i < count; i++) {
        if (is_flagged(mbufs[i]))
            rte_pktmbuf_trim(mbufs[i], TDM_SEAL_LEN);
    }
    return sent;
}

__attribute__((visibility("default"))) uint16_t
rte_vhost_enqueue_burst(int vid, uint16_t queue_id, struct rte_mbuf **pkts, uint16_t count)
{
    bool any = false;
    for (unsigned i = 0; i < count; i++)
        any |= is_flagged(pkts[i]);
    return any && is_front_end(vid) ? enqueue_sealed(vid, queue_id, pkts, count)
                                    : dpdks_enqueue_burst(vid, queue_id, pkts, count);
}
