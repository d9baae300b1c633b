#include "planner.h"

#include "base/clock.h"

/* For each side, the newest frame of the flow that the other side has to wait for. */
struct awaited {
    uint32_t number;
    bool exists;
};

bool tdm_planner_init(struct tdm_planner *planner, const json_t *config, struct tdm_error *error)
{
    const json_t *home = json_object_get(config, "home_net");
    struct tdm_flow_table_config flows = {
        .capacity = (uint32_t)json_integer_value(json_object_get(config, "max_flows")),
        .first_id = 1};
    planner->wait = (enum tdm_wait)json_integer_value(json_object_get(config, "wait"));
    planner->translated = json_is_true(json_object_get(config, "translated"));
    planner->home_count = json_array_size(home);
    planner->home = calloc(planner->home_count + 1, sizeof *planner->home);
    if (!planner->home || !tdm_tracker_init(&planner->tracker, &flows))
        return tdm_fail(error, "out of memory");
    for (size_t i = 0; i < planner->home_count; i++) {
        if (!tdm_prefix_parse(&planner->home[i], json_string_value(json_array_get(home, i))))
            return tdm_fail(error, "home network %zu is not valid", i + 1);
    }
    return true;
}

static bool is_home(const struct tdm_planner *planner, uint8_t family, const uint8_t *address)
{
    for (size_t i = 0; i < planner->home_count; i++) {
        if (tdm_prefix_holds(&planner->home[i], family, address))
            return true;
    }
    return false;
}

static enum tdm_side side_of(const struct tdm_planner *planner, const struct tdm_packet *packet,
                             const struct tdm_track *track)
{
    if (!(packet->flags & TDM_P_IP))
        return TDM_INSIDE;
    bool from_home = is_home(planner, packet->family, tdm_packet_src(packet));
    if (from_home != is_home(planner, packet->family, tdm_packet_dst(packet)))
        return from_home ? TDM_INSIDE : TDM_OUTSIDE;
    const struct tdm_flow *flow = track->flow.flow;
    return !flow || track->sender == flow->initiator ? TDM_INSIDE : TDM_OUTSIDE;
}

static void follow_ports(struct tdm_planner *planner, const struct tdm_packet *segment,
                         uint32_t number, struct tdm_entry *entry)
{
    struct tdm_flow_key key;
    tdm_flow_key_make(&key, segment);
    uint32_t *newest = &planner->newest[tdm_flow_key_hash(&key) % TDM_PLANNER_BUCKETS];
    entry->opens = tdm_flow_is_opener(segment);
    entry->old_last = *newest;
    *newest = number;
}

struct tdm_entry tdm_planner_plan(struct tdm_planner *planner, const struct tdm_packet *packet,
                                  uint32_t number, uint64_t time_ns)
{
    uint32_t seconds = (uint32_t)(time_ns / TDM_SECOND);
    if (seconds > planner->tracker.now)
        planner->tracker.now = seconds;
    tdm_flow_table_expire(planner->tracker.flows, planner->tracker.now, 1);
    struct tdm_track track;
    tdm_tracker_track_one(&planner->tracker, packet, &track, TDM_SIDE_UNKNOWN);

    struct tdm_entry entry = {.side = side_of(planner, packet, &track)};
    if (planner->translated && planner->wait == TDM_WAIT_ALWAYS)
        entry.waits_for_all = entry.side != planner->last_side;
    else if (planner->translated && planner->wait == TDM_WAIT_FOR_OPENERS)
        entry.waits_for_all =
            !tdm_flow_is_opener(packet) &&
            ((track.flags & TDM_T_NEW) || (tdm_packet_tcp_flags(packet) & TDM_TCP_SYN));
    planner->last_side = entry.side;
    if (tdm_packet_is_tcp(packet))
        follow_ports(planner, packet, number, &entry);
    struct tdm_flow *flow = track.flow.flow;
    if (!flow || planner->wait == TDM_WAIT_NEVER)
        return entry;
    struct awaited *own = (void *)flow->step_state[entry.side];
    struct awaited *other = (void *)flow->step_state[!entry.side];
    entry.waits = other->exists;
    entry.after = other->number;
    other->exists = false;
    if (planner->wait == TDM_WAIT_ALWAYS || (track.flags & TDM_T_NEW) || tdm_flow_is_opener(packet))
        *own = (struct awaited){number, true};
    return entry;
}
