/* SPDX-License-Identifier: GPL-2.0-only */
/* For fpcreate.c and fpdetect.c: an index of the address lists in a tree of rules without content.
 *
 * A node is "listed" if every rule under it needs an address from a list, and nothing on the way
 * has an effect unless a rule matches. Such a node is skipped unless the index has found one of
 * its rules for this packet. Snort itself tries all the others, in the tree and the order that it
 * always had, so thresholds and flowbits see what they would have seen. */
#pragma once

#include "session_common.h"
#include "sp_flowbits.h"
#include "tandem_hooks.h"

#define TANDEM_TOP UINT32_MAX
#define TANDEM_LONG_VARIABLE 8

struct tandem_lists {
    struct tdm_prefix_index *by_end[2]; /* source, destination; the values are places */
    struct tandem_place {
        detection_option_tree_node_t *node;
        uint32_t parent;
    } * places;
    uint32_t place_count, rule_count;
    int *next_unlisted; /* for each child of the root */
    uint32_t serial;    /* never 0, nor that of an index before a reload */
    uint64_t turn;
    int found;
};

/* IPv4 as the index wants it. Snort compares only the last word of such an address. */
static inline void tandem_address(uint8_t out[16], const sfaddr_t *address)
{
    memcpy(out, sfaddr_get_ip6_ptr(address), 16);
    if (sfaddr_family(address) == AF_INET)
        memcpy(out, "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12);
}

/* How good a key this end of a rule makes; 0 if it can match an address that it does not list. */
static inline unsigned tandem_merit(const sfip_var_t *list)
{
    const sfip_node_t *item;
    unsigned count = 0;
    for (item = list ? list->head : NULL; item; item = item->next, count++) {
        const sfcidr_t *net = item->ip;
        if (!sfaddr_is_set(&net->addr) ||
            (sfip_family(net) == AF_INET && (!sfip_get_ip4_value(net) || sfip_bits(net) <= 96)))
            return 0;
    }
    /* A short variable is most likely the home network, which nearly every packet is in. */
    return !count ? 0 : list->name ? count >= TANDEM_LONG_VARIABLE : count + 1;
}

static inline void tandem_add_list(struct tdm_prefix_index *index, const sfip_var_t *list,
                                   uint32_t place)
{
    const sfip_node_t *item;
    uint8_t address[16];
    for (item = list->head; item; item = item->next) {
        tandem_address(address, &item->ip->addr);
        if (tandem_hooks->index_add(index, address, sfip_bits(item->ip), place) != 0)
            FatalError("Tandem's index of addresses is out of memory\n");
    }
}

static inline int tandem_add_rule(struct tandem_lists *lists, OptTreeNode *rule, uint32_t place)
{
    const RuleTreeNode *head = rule->proto_node_num == 1 ? rule->proto_nodes[0] : NULL;
    unsigned source, destination;
    int end;
    if (!head || (head->flags & (EXCEPT_SRC_IP | EXCEPT_DST_IP)))
        return 0;
    source = head->flags & ANY_SRC_IP ? 0 : tandem_merit(head->sip);
    destination = head->flags & ANY_DST_IP ? 0 : tandem_merit(head->dip);
    if (!source && !destination)
        return 0;
    end = destination > source;
    tandem_add_list(lists->by_end[end], end ? head->dip : head->sip, place);
    if (head->flags & BIDIRECTIONAL)
        tandem_add_list(lists->by_end[!end], end ? head->dip : head->sip, place);
    lists->rule_count++;
    return 1;
}

static inline int tandem_is_harmless(const detection_option_tree_node_t *node)
{
    switch (node->option_type) {
    case RULE_OPTION_TYPE_FLOWBIT: /* is set only after a match; a failed test is remembered */
        return FlowBits_SetOperation(node->option_data);
    case RULE_OPTION_TYPE_DSIZE:
    case RULE_OPTION_TYPE_FLOW:
    case RULE_OPTION_TYPE_ICMP_CODE:
    case RULE_OPTION_TYPE_ICMP_TYPE:
    case RULE_OPTION_TYPE_IP_PROTO:
    case RULE_OPTION_TYPE_TCP_FLAG:
        return 1;
    default:
        return 0;
    }
}

static inline uint32_t tandem_count_nodes(detection_option_tree_node_t **nodes, int count)
{
    uint32_t total = count;
    while (count--)
        total += tandem_count_nodes(nodes[count]->children, nodes[count]->num_children);
    return total;
}

static inline int tandem_add_node(struct tandem_lists *lists, detection_option_tree_node_t *node,
                                  uint32_t parent)
{
    uint32_t place = lists->place_count++;
    int i, listed = node->num_children && tandem_is_harmless(node);
    lists->places[place] = (struct tandem_place){node, parent};
    if (node->option_type == RULE_OPTION_TYPE_LEAF_NODE)
        listed = tandem_add_rule(lists, node->option_data, place);
    for (i = 0; i < node->num_children; i++)
        listed &= tandem_add_node(lists, node->children[i], place);
    return node->tandem_listed = listed;
}

static inline void tandem_free_lists(detection_option_tree_root_t *root)
{
    struct tandem_lists *lists = root ? root->tandem_lists : NULL;
    if (!lists)
        return;
    tandem_hooks->index_destroy(lists->by_end[0]);
    tandem_hooks->index_destroy(lists->by_end[1]);
    free(lists->places);
    free(lists->next_unlisted);
    free(lists);
    root->tandem_lists = NULL;
}

/* Without split-any-any, every group of ports would hold a copy of every list. */
static inline void tandem_index_lists(SnortConfig *config, detection_option_tree_root_t *root)
{
    struct tandem_lists *lists;
    int i, next;
    if (!tandem_hooks->index_create || !config->fast_pattern_config->split_any_any || !root ||
        !root->num_children)
        return;
    lists = root->tandem_lists = SnortAlloc(sizeof *lists);
    lists->serial = ++tandem_hooks->indexes_built;
    lists->places =
        SnortAlloc(tandem_count_nodes(root->children, root->num_children) * sizeof *lists->places);
    lists->next_unlisted = SnortAlloc(root->num_children * sizeof *lists->next_unlisted);
    for (i = 0; i < 2; i++) {
        if (!(lists->by_end[i] = tandem_hooks->index_create()))
            FatalError("Tandem's index of addresses is out of memory\n");
    }
    for (next = root->num_children, i = next - 1; i >= 0; i--) {
        if (!tandem_add_node(lists, root->children[i], TANDEM_TOP))
            next = i;
        lists->next_unlisted[i] = next;
    }
    tandem_hooks->index_seal(lists->by_end[0]);
    tandem_hooks->index_seal(lists->by_end[1]);
    if (!lists->rule_count)
        tandem_free_lists(root);
}

static inline void tandem_wake(void *context, uint32_t place)
{
    struct tandem_lists *lists = context;
    for (; place != TANDEM_TOP; place = lists->places[place].parent)
        lists->places[place].node->tandem_turn = lists->turn;
}

/* Whether the session has had a packet for which the index found nothing. `question` names the
 * index and the direction. */
static inline int tandem_is_unlisted(const SessionControlBlock *session, uint32_t question)
{
    size_t i;
    for (i = 0; i < sizeof session->tandem_unlisted / sizeof question; i++) {
        if (session->tandem_unlisted[i] == question)
            return 1;
    }
    return 0;
}

static inline void tandem_note_unlisted(SessionControlBlock *session, uint32_t question)
{
    memmove(session->tandem_unlisted + 1, session->tandem_unlisted,
            sizeof session->tandem_unlisted - sizeof question);
    session->tandem_unlisted[0] = question;
}

/* Returns the turn: listed nodes with an earlier one are skipped. For a tunnelled packet it is 0,
 * since Snort may carry a node's result over from one of its IP headers to the other. */
static inline uint64_t tandem_look_up(detection_option_tree_root_t *root, Packet *p)
{
    static uint64_t turns;
    struct tandem_lists *lists = root ? root->tandem_lists : NULL;
    SessionControlBlock *session;
    uint8_t source[16], destination[16];
    uint32_t question;
    if (!lists || !IPH_IS_VALID(p) || p->encapsulated)
        return 0;
    lists->turn = ++turns;
    lists->found = 0;
    tandem_address(source, GET_SRC_IP(p));
    tandem_address(destination, GET_DST_IP(p));
    /* An ICMP error may have the session of the packet that it quotes. */
    session = tandem_hooks->remembers_unlisted && (p->tcph || p->udph) ? p->ssnptr : NULL;
    question = 2 * lists->serial + (memcmp(source, destination, sizeof source) > 0);
    if (session && tandem_is_unlisted(session, question))
        return lists->turn;
    tandem_hooks->list_lookups++;
    lists->found = tandem_hooks->index_find(lists->by_end[0], source, tandem_wake, lists) +
                   tandem_hooks->index_find(lists->by_end[1], destination, tandem_wake, lists);
    if (session && !lists->found)
        tandem_note_unlisted(session, question);
    return lists->turn;
}

/* The root's first child from `i` on that may need trying. */
static inline int tandem_next_child(const detection_option_tree_root_t *root, uint64_t turn, int i)
{
    const struct tandem_lists *lists = root->tandem_lists;
    return turn && turn == lists->turn && !lists->found ? lists->next_unlisted[i] : i;
}
