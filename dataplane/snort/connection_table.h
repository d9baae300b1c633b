/* SPDX-License-Identifier: GPL-2.0-only */
/* A few bytes for each TCP connection that Snort has been shown.
 *
 * It is a cache with twice the room that it is asked for. A connection is known by a keyed hash,
 * and is forgotten once it has been silent for longer than the front end keeps one. Its memory is
 * not touched until it is used. */
#pragma once

#include "flow/flow_key.h"

enum { TDM_CONNECTION_TIMEOUT = 7500 };

/* In the order in which they give way to a new connection. */
enum tdm_connection_state {
    TDM_CONNECTION_UNKNOWN,
    TDM_CONNECTION_FINISHED, /* by both FINs */
    TDM_CONNECTION_RESET,
    TDM_CONNECTION_FORGOTTEN, /* what Snort may still have of it is out of date */
    TDM_CONNECTION_OPENING,
    TDM_CONNECTION_REOPENING, /* by a SYN that is known to have started a new session */
    TDM_CONNECTION_BLOCKED,
    TDM_CONNECTION_OPEN,
};

struct tdm_connection {
    uint32_t tag;
    uint32_t seen;      /* seconds */
    uint32_t handshake; /* opening: the ACK that its SYN asks for; later: the SYN-ACK's SEQ + ACK */
    uint16_t space;     /* Snort's address space */
    uint8_t state;
    uint8_t greeted : 2; /* a bit for each side that has sent a hello of TLS or SSH */
    bool away : 1;       /* it has been let go, so Snort's session has a gap */
};

struct tdm_connection_table {
    struct tdm_connection *entries;
    uint32_t sets;
    uint64_t seed;
};

bool tdm_connection_table_init(struct tdm_connection_table *table, uint32_t capacity);
void tdm_connection_table_free(struct tdm_connection_table *table);

/* The connection's entry, marked as seen. If it has none and `create` is set, an unknown one. */
struct tdm_connection *tdm_connection_table_find(struct tdm_connection_table *table,
                                                 const struct tdm_flow_key *key, uint32_t now,
                                                 bool create);
