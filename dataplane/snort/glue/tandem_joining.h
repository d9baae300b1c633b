/* SPDX-License-Identifier: GPL-2.0-only */
/* For fpdetect.c: tells the module which searches a TCP packet is about to meet, and which rules
 * are only for one direction. */
#include "sp_clientserver.h"
#include "tandem_lists.h"

/* In mpse.c. NULL for any other method than Tandem's. */
struct tdm_search *tandem_search_in(void *method);

/* A rule's `flow` option counts only if nothing before it has an effect. */
static unsigned tandem_senders_of(detection_option_tree_node_t **nodes, int count)
{
    unsigned senders = 0;
    while (count--) {
        const detection_option_tree_node_t *node = nodes[count];
        const ClientServerData *flow =
            node->option_type == RULE_OPTION_TYPE_FLOW ? node->option_data : NULL;
        unsigned below = tandem_is_harmless(node) && node->num_children
                             ? tandem_senders_of(node->children, node->num_children)
                             : TANDEM_FROM_EITHER;
        if (flow && flow->from_client)
            below &= TANDEM_FROM_CLIENT;
        if (flow && flow->from_server)
            below &= TANDEM_FROM_SERVER;
        senders |= below;
    }
    return senders;
}

static unsigned tandem_tree_senders(void *tree)
{
    detection_option_tree_root_t *root = tree;
    return tandem_senders_of(root->children, root->num_children);
}

static inline unsigned tandem_sender(const Packet *p)
{
    uint64_t from = ScStateful() ? p->packet_flags & (PKT_FROM_CLIENT | PKT_FROM_SERVER) : 0;
    return from == PKT_FROM_CLIENT   ? TANDEM_FROM_CLIENT
           : from == PKT_FROM_SERVER ? TANDEM_FROM_SERVER
                                     : TANDEM_FROM_EITHER;
}

static inline void tandem_join(const Packet *p, PORT_GROUP *const groups[TANDEM_JOINED_MAX])
{
    struct tdm_search *searches[TANDEM_JOINED_MAX];
    unsigned i, count = 0;
    if (!tandem_hooks->joint_begin || !do_detect_content)
        return;
    for (i = 0; i < TANDEM_JOINED_MAX; i++) {
        if (groups[i] && (searches[count] = tandem_search_in(groups[i]->pgPms[PM_TYPE__CONTENT])))
            count++;
    }
    if (count)
        tandem_hooks->joint_begin(searches, count, tandem_sender(p), tandem_tree_senders,
                                  &tandem_hooks->pieces);
}
