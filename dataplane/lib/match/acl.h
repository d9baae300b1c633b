/* First-match classification of IPv4 and IPv6 packets on rte_acl. It keeps no state, so any number
 * of threads may match at once. */
#pragma once

#include <jansson.h>
#include <stddef.h>

#include "base/error.h"
#include "match/prefix.h"
#include "packet/packet.h"

/* One box of a rule. A rule with lists has several, with the same number. */
struct tdm_acl_entry {
    uint32_t rule;               /* from 1; the lowest that matches wins */
    uint8_t sides;               /* a bit for each side that the packet may come from */
    int proto;                   /* or -1 for any */
    struct tdm_prefix src, dst;  /* of one family */
    uint16_t sport[2], dport[2]; /* inclusive; for ICMP, the code and the type */
};

struct tdm_acl;

struct tdm_acl *tdm_acl_create(const struct tdm_acl_entry *entries, size_t count,
                               struct tdm_error *error);
/* From a JSON array of entries, whose rules have numbers below `rule_count`. */
struct tdm_acl *tdm_acl_load(const json_t *boxes, size_t rule_count, struct tdm_error *error);
void tdm_acl_destroy(struct tdm_acl *acl);

/* Matches up to TDM_BURST IP packets from `side`. Each result is a rule's number, or 0. */
void tdm_acl_match(const struct tdm_acl *acl, const struct tdm_packet *const *packets,
                   unsigned count, enum tdm_side side, uint32_t *rules);

/* Matches the packet that `packet` would be an answer to. */
uint32_t tdm_acl_match_reversed(const struct tdm_acl *acl, const struct tdm_packet *packet,
                                enum tdm_side side);
