/* What an EVE `drop`, `firewall` or `nat` record says, in a form that is quick to fill in. Any
 * thread can write it out later. docs/reference/drops.md gives the format. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "flow/flow_key.h"

/* In place of a rule's number. */
#define TDM_NO_RULE UINT32_C(0)
#define TDM_DEFAULT_RULE UINT32_MAX

enum tdm_log_type { TDM_LOG_DROP, TDM_LOG_FIREWALL, TDM_LOG_NAT };

/* How much of a packet's headers could be read. */
enum tdm_log_depth {
    TDM_LOG_NOTHING,
    TDM_LOG_ETHERNET, /* the key has the MAC addresses, and the Ethernet type as its first port */
    TDM_LOG_IP,
    TDM_LOG_TRANSPORT,
};

struct tdm_log_ends {
    struct tdm_flow_key key;
    uint8_t depth;
    uint8_t source; /* the key's end that sent the packet */
    uint8_t asker;  /* as tdm_community_id() takes it */
    uint8_t icmp_type, icmp_code;
};

struct tdm_log_entry {
    uint64_t first_ns, last_ns;
    uint64_t flow_id; /* or 0 */
    uint64_t packets, bytes;
    const char *reason, *kind; /* they last as long as the program */
    json_t *line;              /* of the firewall's rule, or NULL */
    uint32_t rule;
    uint8_t type;
    uint8_t step; /* from 1, or 0 */
    uint8_t side; /* where the first packet came in, or TDM_SIDE_UNKNOWN */
    bool left_out;
    struct tdm_log_ends ends, translated; /* the second are on the other side of a NAT */
};

struct tdm_log_ends tdm_log_ends_of(const struct tdm_packet *packet);

/* Writes one line. A `frame` is added in base64, as `packet`; it may be NULL. */
void tdm_log_entry_write(const struct tdm_log_entry *entry, const uint8_t *frame, uint32_t len,
                         FILE *out);
