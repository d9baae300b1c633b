#include "flow/tracker.h"

#include <string.h>

#include <rte_branch_prediction.h>
#include <rte_common.h>

#include "flow/tcp_state.h"

/* After so long a silence, a stock engine has forgotten a connection. */
enum { ABANDONED_SECONDS = 600 };

bool tdm_tracker_init(struct tdm_tracker *tracker, const struct tdm_flow_table_config *config)
{
    *tracker = (struct tdm_tracker){.flows = tdm_flow_table_create(config),
                                    .fragments = tdm_fragments_create()};
    return tracker->flows && tracker->fragments;
}

void tdm_tracker_cleanup(struct tdm_tracker *tracker)
{
    tdm_flow_table_destroy(tracker->flows);
    tdm_fragments_destroy(tracker->fragments);
}

static void attach(struct tdm_track *track, struct tdm_flow *flow, uint32_t now)
{
    if (flow) {
        track->flow = (struct tdm_flow_ref){flow, flow->id};
        track->idle = (uint16_t)RTE_MIN(now - flow->last_seen, (uint32_t)UINT16_MAX);
    }
}

static void track_tail(struct tdm_tracker *tracker, const struct tdm_packet *packet,
                       struct tdm_track *track)
{
    const struct tdm_datagram *datagram =
        tdm_fragments_find(tracker->fragments, packet, tracker->now);
    if (!datagram) {
        track->flags |= TDM_T_ORPHAN;
        return;
    }
    if (packet->fragment_offset < datagram->headers_end)
        track->flags |= TDM_T_OVERLAP;
    track->sender = datagram->sender;
    attach(track, tdm_flow_deref(datagram->flow), tracker->now);
}

static struct tdm_flow *start_flow(struct tdm_tracker *tracker, const struct tdm_packet *packet,
                                   const struct tdm_flow_key *key, unsigned sender,
                                   enum tdm_side side)
{
    enum tdm_flow_state state = tdm_packet_is_tcp(packet) ? TDM_FLOW_OPENING : TDM_FLOW_UNANSWERED;
    struct tdm_flow *flow = tdm_flow_table_add(tracker->flows, key, state, tracker->now);
    if (flow) {
        bool answer = (tdm_packet_tcp_flags(packet) & TDM_TCP_SYN) && !tdm_flow_is_opener(packet);
        flow->initiator = (uint8_t)(sender ^ answer);
        bool outside = side != TDM_INSIDE;
        flow->initiator_side = side != TDM_SIDE_UNKNOWN && outside != answer;
    }
    return flow;
}

static bool stands_outside(const struct tdm_flow *flow, unsigned end)
{
    return tdm_flow_side_of(flow, end) == TDM_OUTSIDE;
}

/* Where both ends' packets come in on one side, one end can forge a whole handshake. */
static bool could_be_forged(const struct tdm_flow *flow, const struct tdm_packet *packet,
                            const struct tdm_track *track, enum tdm_side side)
{
    return (side == TDM_SIDE_UNKNOWN || flow->local) && flow->state == TDM_FLOW_ESTABLISHED &&
           track->idle < ABANDONED_SECONDS && tdm_flow_is_opener(packet);
}

static __rte_always_inline void update_flow(struct tdm_tracker *tracker, struct tdm_flow *flow,
                                            const struct tdm_packet *packet,
                                            struct tdm_track *track, enum tdm_side side)
{
    unsigned sender = track->sender;
    enum tdm_flow_state state = flow->state;
    /* The receiver will discard a damaged packet, so it changes no state here. */
    if (!(packet->flags & TDM_P_BAD_SUM)) {
        if (tdm_packet_is_tcp(packet)) {
            if (unlikely(state == TDM_FLOW_OPENING) && flow->heard == 1u << sender &&
                side != TDM_SIDE_UNKNOWN && tdm_one_way_is_shown_by(packet, flow, sender))
                tdm_one_way_note(&tracker->one_way, tracker->flows, flow, sender,
                                 tracker->now - flow->first_seen, tracker->now);
            if (!could_be_forged(flow, packet, track, side))
                track->flags |= tdm_tcp_handshake_update(flow, packet, sender);
            state = tdm_tcp_state_update(flow, packet, sender, track->flags);
        } else if (flow->heard & (1u << !sender)) {
            state = TDM_FLOW_ANSWERED;
        }
        flow->heard |= (uint8_t)(1u << sender);
    }
    tdm_flow_table_touch(tracker->flows, flow, state, tracker->now);
}

/* Whether `key` has its ends the other way round than the flow that it leads to. */
static bool by_swapped_alias(const struct tdm_tracker *tracker, const struct tdm_flow *flow,
                             const struct tdm_flow_key *key)
{
    if (!flow || !flow->alias_link)
        return false;
    bool swapped;
    const struct tdm_flow_key *alias = tdm_flow_table_alias_key(tracker->flows, flow, &swapped);
    return swapped && memcmp(alias, key, sizeof *key) == 0;
}

/* `flow` is the live entry for `key`, if any. */
static __rte_always_inline void track_own(struct tdm_tracker *tracker,
                                          const struct tdm_packet *packet,
                                          const struct tdm_flow_key *key, struct tdm_flow *flow,
                                          struct tdm_track *track, enum tdm_side side)
{
    if (flow && tdm_flow_is_surely_closed(flow) && tdm_flow_is_opener(packet) &&
        !(packet->flags & TDM_P_BAD_SUM)) {
        track->sender ^= by_swapped_alias(tracker, flow, key);
        tdm_flow_table_remove(tracker->flows, flow);
        flow = NULL;
    }
    if (!flow) {
        flow = start_flow(tracker, packet, key, track->sender, side);
        if (!flow)
            return;
        track->flags |= TDM_T_NEW;
    }
    attach(track, flow, tracker->now);
    /* The first packet of the end that stands outside shows where that end is. */
    if (side == TDM_SIDE_LOCAL && !(flow->heard & (1u << track->sender)))
        flow->local = true;
    enum tdm_side far_side = flow->local ? TDM_SIDE_LOCAL : TDM_OUTSIDE;
    enum tdm_side expected_side = stands_outside(flow, track->sender) ? far_side : TDM_INSIDE;
    if (side != TDM_SIDE_UNKNOWN && side != expected_side)
        track->flags |= TDM_T_STRAY;
    else
        update_flow(tracker, flow, packet, track, side);
}

/* Fills in what needs no lookup. False if there is nothing to look up by `key`. */
static __rte_always_inline bool prepare(const struct tdm_packet *packet, struct tdm_flow_key *key,
                                        struct tdm_track *track)
{
    *track = (struct tdm_track){0};
    if (!(packet->flags & TDM_P_IP))
        return false;
    track->sender = (uint8_t)tdm_flow_key_make(key, packet);
    bool keyed = !(packet->flags & (TDM_P_MALFORMED | TDM_P_TAIL));
    if (tdm_packet_is_icmp_error(packet)) {
        struct tdm_packet quote;
        track->flags |= TDM_T_RELATED;
        /* A fragmented error stays with its own tails, which quote nothing. */
        keyed = !(packet->flags & TDM_P_HEAD) && tdm_packet_parse_quote(packet, &quote);
        if (keyed)
            track->sender = !tdm_flow_key_make(key, &quote);
    }
    return keyed;
}

struct tdm_track tdm_tracker_peek(struct tdm_tracker *tracker, const struct tdm_packet *packet)
{
    struct tdm_flow_key key;
    struct tdm_track track;
    if (prepare(packet, &key, &track) && !tdm_flow_is_opener(packet)) {
        struct tdm_flow *found = tdm_flow_table_find(tracker->flows, &key);
        attach(&track, tdm_flow_table_check(tracker->flows, found, tracker->now), tracker->now);
        track.sender ^= by_swapped_alias(tracker, track.flow.flow, &key);
    } else if (packet->flags & TDM_P_TAIL) {
        track_tail(tracker, packet, &track);
    }
    return track;
}

bool tdm_tracker_has_local_flow(struct tdm_tracker *tracker, const struct tdm_packet *packet)
{
    const struct tdm_flow *flow = tdm_tracker_peek(tracker, packet).flow.flow;
    return flow && flow->local;
}

bool tdm_tracker_is_local_answer(struct tdm_tracker *tracker, const struct tdm_packet *packet)
{
    struct tdm_track track = tdm_tracker_peek(tracker, packet);
    const struct tdm_flow *flow = track.flow.flow;
    return flow && !flow->alias_link && stands_outside(flow, track.sender) &&
           (flow->local || !(flow->heard & (1u << track.sender)));
}

bool tdm_tracker_key(const struct tdm_packet *packet, struct tdm_flow_key *key)
{
    struct tdm_track track;
    prepare(packet, key, &track);
    return packet->flags & TDM_P_IP;
}

uint32_t tdm_tracker_pair_hash(const struct tdm_packet *packet)
{
    struct tdm_flow_key key;
    return tdm_tracker_key(packet, &key) ? tdm_flow_key_pair_hash(&key) : 0;
}

/* Without `screen`, a constant, it has no code for one. */
static __rte_always_inline void track_burst(struct tdm_tracker *tracker,
                                            const struct tdm_packet *const *packets,
                                            struct tdm_track *const *tracks, unsigned count,
                                            enum tdm_side side, tdm_screen_fn *screen)
{
    struct tdm_flow_key keys[TDM_BURST];
    struct tdm_flow_ref found[TDM_BURST];
    bool keyed[TDM_BURST];
    unsigned key_count = 0;
    for (unsigned i = 0; i < count; i++) {
        keyed[i] = prepare(packets[i], &keys[key_count], tracks[i]);
        key_count += keyed[i];
    }
    if (key_count)
        tdm_flow_table_find_burst(tracker->flows, keys, key_count, found);

    for (unsigned i = 0, k = 0; i < count; i++) {
        const struct tdm_packet *packet = packets[i];
        struct tdm_track *track = tracks[i];
        if (keyed[i]) {
            /* An earlier packet of the burst may have started, ended or replaced this flow. */
            struct tdm_flow *flow = tdm_flow_deref(found[k]);
            if (!flow)
                flow = tdm_flow_table_find(tracker->flows, &keys[k]);
            flow = tdm_flow_table_check(tracker->flows, flow, tracker->now);
            if (by_swapped_alias(tracker, flow, &keys[k]))
                track->sender ^= 1;
            if (packet->flags & TDM_P_SUM_PUT_OFF)
                tracker->found(tracker, track, flow);
            bool goes_on = !screen || screen(tracker, track, flow);
            if (goes_on && (track->flags & TDM_T_RELATED))
                attach(track, flow, tracker->now);
            else if (goes_on)
                track_own(tracker, packet, &keys[k], flow, track, side);
            k++;
        } else if (packet->flags & TDM_P_TAIL) {
            track_tail(tracker, packet, track);
        }

        if (packet->flags & TDM_P_HEAD) {
            struct tdm_datagram datagram = {track->flow, packet->fragment_offset, track->sender};
            tdm_fragments_remember(tracker->fragments, packet, datagram, tracker->now);
        }
        if (track->flow.flow) {
            track->flow.flow->packets++;
            track->flow.flow->bytes += packet->len;
            track->kb = (uint32_t)(track->flow.flow->bytes >> 10);
        }
    }
}

void tdm_tracker_track(struct tdm_tracker *tracker, const struct tdm_packet *const *packets,
                       struct tdm_track *const *tracks, unsigned count, enum tdm_side side)
{
    track_burst(tracker, packets, tracks, count, side, NULL);
}

void tdm_tracker_track_screened(struct tdm_tracker *tracker,
                                const struct tdm_packet *const *packets,
                                struct tdm_track *const *tracks, unsigned count, enum tdm_side side,
                                tdm_screen_fn *screen)
{
    track_burst(tracker, packets, tracks, count, side, screen);
}
