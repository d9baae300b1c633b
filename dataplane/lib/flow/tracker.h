/* Gives each packet its flow. Later fragments and ICMP errors get the flow that they belong to,
 * and never start one. One thread uses a tracker. */
#pragma once

#include "flow/flow_table.h"
#include "flow/fragments.h"
#include "flow/one_way.h"

/* As a side: outside, for a packet of which tdm_tracker_is_local_answer() is true. */
#define TDM_SIDE_LOCAL ((enum tdm_side)(TDM_SIDE_UNKNOWN + 1))

enum tdm_track_flag {
    TDM_T_NEW = 1 << 0,     /* this packet started the flow */
    TDM_T_RELATED = 1 << 1, /* an ICMP error, about the flow if there is one */
    TDM_T_STRAY = 1 << 2,   /* came in on the other side than its sender's earlier packets */
    TDM_T_ORPHAN = 1 << 3,  /* a later fragment whose head is unknown */
    TDM_T_OVERLAP = 1 << 4, /* a later fragment that would overwrite its head's headers */
    TDM_T_NEW_SYN = 1 << 5, /* a SYN that asks for a new connection, and is no retransmission */
    TDM_T_OPENS = 1 << 6,   /* a SYN-ACK that answers it */
    TDM_T_REOPENS = 1 << 7, /* the first such, where an older connection still had the ports */
};

struct tdm_track {
    struct tdm_flow_ref flow;
    uint32_t kb;   /* the flow's size in KiB, up to and with this packet */
    uint16_t idle; /* seconds for which the flow had been silent */
    uint8_t flags;
    uint8_t sender; /* the flow's end 0 or 1; for an error, the end that it does not go to */
};

struct tdm_tracker {
    struct tdm_flow_table *flows;
    struct tdm_fragments *fragments;
    uint32_t now; /* seconds; its owner moves it forward */
    /* For a packet with TDM_P_SUM_PUT_OFF: its owner's last chance to verify it before it changes
     * any flow. `flow` is the one that it goes on with, or NULL. */
    void (*found)(struct tdm_tracker *tracker, struct tdm_track *track, struct tdm_flow *flow);
    struct tdm_one_way one_way;
};

bool tdm_tracker_init(struct tdm_tracker *tracker, const struct tdm_flow_table_config *config);
void tdm_tracker_cleanup(struct tdm_tracker *tracker);

/* Tracks up to TDM_BURST parsed and verified packets from one side, in order. */
void tdm_tracker_track(struct tdm_tracker *tracker, const struct tdm_packet *const *packets,
                       struct tdm_track *const *tracks, unsigned count, enum tdm_side side);

/* Sees a packet that is not a later fragment, with its flow or NULL, before it changes that.
 * If it returns false, the packet is left out. */
typedef bool tdm_screen_fn(struct tdm_tracker *tracker, struct tdm_track *track,
                           struct tdm_flow *flow);

/* The same, with a `screen` that may be NULL. */
void tdm_tracker_track_screened(struct tdm_tracker *tracker,
                                const struct tdm_packet *const *packets,
                                struct tdm_track *const *tracks, unsigned count, enum tdm_side side,
                                tdm_screen_fn *screen);

/* The flow that a packet that is not yet tracked would go on with. It is not counted there. */
struct tdm_track tdm_tracker_peek(struct tdm_tracker *tracker, const struct tdm_packet *packet);

/* Whether a packet that is not yet tracked goes on with a flow between two inside ports. */
bool tdm_tracker_has_local_flow(struct tdm_tracker *tracker, const struct tdm_packet *packet);

/* For a packet from one inside port to another: whether its sender is the end of a flow that stands
 * outside. An end that has been heard from the real outside is not. */
bool tdm_tracker_is_local_answer(struct tdm_tracker *tracker, const struct tdm_packet *packet);

/* The key by which a packet finds its flow: for an ICMP error, that of its quote. A later
 * fragment's has no ports. False if the packet is not IP. */
bool tdm_tracker_key(const struct tdm_packet *packet, struct tdm_flow_key *key);

/* Of the two hosts: the same for a flow, its fragments and its errors. 0 if the packet is not IP.
 */
uint32_t tdm_tracker_pair_hash(const struct tdm_packet *packet);

static inline void tdm_tracker_track_one(struct tdm_tracker *tracker,
                                         const struct tdm_packet *packet, struct tdm_track *track,
                                         enum tdm_side side)
{
    tdm_tracker_track(tracker, &packet, &track, 1, side);
}
