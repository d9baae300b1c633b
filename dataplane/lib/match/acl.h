/* First-match classification of IPv4 and IPv6 packets. Memory and the time to build grow only with
 * the length of the rules: see match/field_index.h. It keeps no state and uses none of DPDK's
 * memory, so any thread may build one, and any number may match at once.
 *
 * An entry is a line of eight words:
 *
 *     RULE SIDES PROTOCOLS VLANS SOURCES SOURCE_PORTS DESTINATIONS DESTINATION_PORTS
 *     7 3 6,262 * 10.0.0.0-10.0.0.255,::1 * * 80,135-139
 *
 * RULE counts from 1, and never falls from one entry to the next. SIDES has a bit for each side
 * that the packet may come from. The others are `*`, or values and ranges joined by commas. A
 * protocol over IPv6 is its number plus 256, 512 is PPPoE's control frames, and 513 any other frame
 * that is not IP. The VLAN is the outermost, or 0 without a tag. ICMP has its code and its type for
 * ports.
 *
 * Addresses or ports may also be `@` and the key of a group: see match/group.h. A small group goes
 * into the index as if it had been written out. A large one is kept once, however many entries name
 * it, and is searched only for a packet that fits the rest of such an entry.
 *
 * The first release wrote an object for each combination of a rule's lists. Those are read too. */
#pragma once

#include <jansson.h>
#include <stddef.h>

#include "base/error.h"
#include "match/prefix.h"
#include "packet/packet.h"

struct tdm_acl;

/* From a JSON array of entries, whose rules have numbers below `rule_count`. */
struct tdm_acl *tdm_acl_load(const json_t *entries, size_t rule_count, struct tdm_error *error);
/* The same, where `groups` is the path of their file as a JSON string, or NULL. */
struct tdm_acl *tdm_acl_load_with_groups(const json_t *entries, const json_t *groups,
                                         size_t rule_count, struct tdm_error *error);
void tdm_acl_destroy(struct tdm_acl *acl);

/* Matches IP packets from `side`. Each result is the lowest number of a rule that fits, or 0. */
void tdm_acl_match(const struct tdm_acl *acl, const struct tdm_packet *const *packets,
                   unsigned count, enum tdm_side side, uint32_t *rules);

/* Matches a frame that is not IP. */
uint32_t tdm_acl_match_frame(const struct tdm_acl *acl, const struct tdm_packet *frame,
                             enum tdm_side side);

/* Matches the packet that `packet` would be an answer to. */
uint32_t tdm_acl_match_reversed(const struct tdm_acl *acl, const struct tdm_packet *packet,
                                enum tdm_side side);
