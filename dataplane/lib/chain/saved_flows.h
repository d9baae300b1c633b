/* The flows that a front end writes down when it stops in good order, for the next one to go on
 * with. That one may have other steps. It trusts nothing that it reads. For one that is killed,
 * see chain/recovery.h. */
#pragma once

#include "chain/neighbours.h"
#include "chain/rewrite.h"

/* What a nat or balance step has made of a flow. */
struct tdm_translation {
    uint32_t own_address, host_address; /* the step's, and that of the host for which it stands */
    uint16_t own_port, host_port;
    uint8_t mac[TDM_MAC_LEN]; /* the host's, with TDM_SAVED_MAC */
    uint8_t kind, flags;
};

enum { TDM_SAVED_NAT = 1, TDM_SAVED_BALANCE };
enum { TDM_SAVED_MAC = 1, TDM_SAVED_FORWARDED = 2, TDM_SAVED_CLIENT_OUTSIDE = 4 };

enum { TDM_SAVED_PEERS = 4, TDM_BINDING_SECONDS_MAX = 300 };

/* A NAT's binding that is to outlast its flows. */
struct tdm_saved_binding {
    struct tdm_translation translation;
    uint32_t until;                  /* seconds since 1970 */
    uint32_t peers[TDM_SAVED_PEERS]; /* of the flows that have ended last, or 0 */
    uint16_t vlan, proto;
};

/* What the ips steps have made of a flow. The highest of them counts. */
enum tdm_saved_verdict {
    TDM_SAVED_UNSEEN,
    TDM_SAVED_ACCEPTED,
    TDM_SAVED_UNACCEPTED, /* an engine was asked and has let nothing through, or it was cut */
    TDM_SAVED_BLOCKED,
};

/* The steps' part of a saved flow. */
struct tdm_saved_flow {
    enum tdm_saved_verdict verdict;
    unsigned translation_count;
    struct tdm_translation *translations; /* with room for one from each step */
};

/* How a kind of step takes part. Each member is optional. */
struct tdm_saving {
    void (*save)(const struct tdm_step *step, struct tdm_flow *flow, struct tdm_saved_flow *saved);
    /* True if the translation is this step's, and it goes on with it. */
    bool (*translate)(struct tdm_step *step, struct tdm_flow *flow,
                      const struct tdm_translation *translation);
    /* For a flow that has all of its translations back. */
    void (*restore)(struct tdm_step *step, struct tdm_flow *flow, enum tdm_saved_verdict verdict);
    /* For a flow that another host has told of, each time that it does: see chain/copying.h. The
     * flow may be in use here, and no verdict takes back an earlier one. */
    void (*follow)(struct tdm_step *step, struct tdm_flow *flow, enum tdm_saved_verdict verdict);
    /* Whether it blocks a flow that is not TCP. Only other hosts are told that. */
    bool (*blocks_datagrams)(const struct tdm_step *step, struct tdm_flow *flow);
    /* For a walk from a cursor of 0. False at the end. */
    bool (*next_binding)(const struct tdm_step *step, uint32_t *cursor,
                         struct tdm_saved_binding *saved);
    /* Is shown every one, and takes those that are its own. */
    void (*restore_binding)(struct tdm_step *step, const struct tdm_saved_binding *saved);
};

/* Both take the first shard and do all, while those have no threads. The file does not tell how
 * many there were. */

/* Writes to an empty file. False, with errno set, if that fails. */
bool tdm_flows_save(struct tdm_chain *chain, int file);

/* Into a chain that has seen no packet, but has been told the time. Leaves out the flows that have
 * timed out meanwhile. False if the file is damaged or of another version. */
bool tdm_flows_restore(struct tdm_chain *chain, int file);
