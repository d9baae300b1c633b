/* The back ends of a virtual address: which one a connection gets, and whether each is healthy. */
#pragma once

#include "chain/neighbours.h"
#include "chain/rewrite.h"

enum { TDM_BACKENDS_MAX = 64 };

struct tdm_backend {
    struct tdm_endpoint at;
    unsigned weight;
    bool draining, up;
    bool blocked;      /* its step sets this before a pick */
    uint8_t only_side; /* beside a gateway, where it must be; or else TDM_SIDE_UNKNOWN */
    uint8_t side;      /* where it has answered a check, or TDM_SIDE_UNKNOWN */
    /* Checks in a row whose result was not `up`, and the one that is unanswered. */
    unsigned streak;
    bool awaited, unsent;
    uint16_t probe_port;
    uint32_t probe_seq;
    uint64_t active, connections, failures;
};

/* What the shards of a step share: a bit for each back end that is down, by its place in the list.
 * The first shard writes it. */
struct tdm_backends_health {
    _Atomic uint64_t down;
};

enum tdm_check { TDM_CHECK_NONE, TDM_CHECK_TCP, TDM_CHECK_PING };

struct tdm_backends {
    struct tdm_chain *chain;
    struct tdm_endpoint virtual;
    uint8_t mac[TDM_MAC_LEN];
    struct tdm_backend each[TDM_BACKENDS_MAX];
    unsigned count;

    enum tdm_check check;
    uint16_t check_port; /* 0 for each one's own */
    unsigned fall, rise;
    uint64_t interval_ns, next_check_ns;
    uint32_t arp_heard;
    struct tdm_backends_health *health; /* its step sets this */
    uint64_t followed;                  /* the `down` that `up` was last set by */
    struct tdm_tagging tagging;         /* the VLAN on which checks are sent */

    /* Beside a gateway: */
    bool parted, retags; /* the second if clients are on another VLAN than that */
    uint8_t gateway_mac[TDM_MAC_LEN];
};

/* Every back end starts healthy. False if `config` is not valid. */
bool tdm_backends_init(struct tdm_backends *backends, struct tdm_chain *chain,
                       const json_t *config);

/* Takes over the health and counts of those that both have. */
void tdm_backends_adopt(struct tdm_backends *backends, struct tdm_backends *old);

struct tdm_backend *tdm_backends_find(struct tdm_backends *backends, struct tdm_endpoint at);
bool tdm_backends_has_address(const struct tdm_backends *backends, uint32_t address);

/* By weighted rendezvous hashing: a client keeps its back end whatever happens to the others. NULL
 * if none takes new connections. One that is blocked takes none. */
struct tdm_backend *tdm_backends_pick(struct tdm_backends *backends, struct tdm_endpoint client);

/* Sends the checks that are due. A replay has none, and of several shards only the first has. */
void tdm_backends_poll(struct tdm_backends *backends, uint64_t now_ns);

/* The first shard publishes `up` after an edit, and by itself after a check. Each shard follows
 * that before it uses it. */
void tdm_backends_publish(const struct tdm_backends *backends);
void tdm_backends_follow(struct tdm_backends *backends);

/* Whether a packet has the addresses and port of an answer to a check. */
bool tdm_backends_may_answer(const struct tdm_backends *backends, const struct tdm_packet *packet);

void tdm_backends_announce(const struct tdm_backends *backends);

/* True if the packet is ARP for the virtual address, or answers a check. */
bool tdm_backends_hear(struct tdm_backends *backends, const struct tdm_buffer *buffer);

json_t *tdm_backends_report(const struct tdm_backends *backends);
