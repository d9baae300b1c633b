/* SPDX-License-Identifier: GPL-2.0-only */
/* Makes Snort take a new TCP connection on used ports for a new one.
 *
 * Hooks of version 3 delete the old session. Any other Snort is made to find it expired. A blocked
 * session never expires, so there the new connection moves to another address space, which is part
 * of Snort's key. A SYN alone ends nothing that may still be open, since anyone can forge one. */
#pragma once

#include "connection_table.h"
#include "glue/tandem_hooks.h"
#include "link/header.h"

enum { TDM_CONNECTIONS_MAX = 1 << 24 };

struct tdm_connections_config {
    uint32_t capacity;
    bool drops_evasions;  /* fragments that Snort could not join */
    bool drops_midstream; /* connections whose opening was missed */
    bool drops_anomalies; /* frames whose headers cannot be followed */
};

/* How to show Snort a frame. */
struct tdm_placing {
    bool refused; /* drop it instead, for `cause` */
    uint8_t cause;
    bool expires; /* the session that Snort has for it must expire first */
    uint16_t space;
    /* The SYN that this SYN-ACK answers, to be shown again first: it went to the old session, and
     * without its window scale Snort would ignore most of the new one. */
    const uint8_t *syn;
    uint32_t syn_len;
    struct tdm_connection *connection;
};

struct tdm_connections;

struct tdm_connections *tdm_connections_create(const struct tdm_connections_config *config,
                                               const struct tdm_snort_hooks *hooks);
void tdm_connections_destroy(struct tdm_connections *connections);

/* Also carries out TDM_H_AFRESH. The result is good until the next call. */
struct tdm_placing tdm_connections_place(struct tdm_connections *connections,
                                         const struct tdm_header *header,
                                         const struct tdm_packet *packet);

/* Snort has blocked the session of the frame that was placed last. */
void tdm_connections_blocked(const struct tdm_placing *placing);

/* The connection's next frame is to start a new session. True if the old one is gone already. */
bool tdm_connections_forget(struct tdm_connections *connections, const struct tdm_flow_key *key);
