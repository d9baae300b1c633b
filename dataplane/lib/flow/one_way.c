#include "flow/one_way.h"

#include <arpa/inet.h>

#include "flow/tcp_state.h"

/* In a failover the two directions move a moment apart. So it is a problem only if one flow stays
 * that way, or short ones keep coming for so many of the last 64 seconds. */
enum { LONG_SECONDS = 5, BUSY_SECONDS = 12, PROBLEM_SECONDS = 60 };

enum { ADVANCE_MAX = 1 << 24 };

void tdm_one_way_note(struct tdm_one_way *one_way, const struct tdm_flow_table *table,
                      struct tdm_flow *flow, unsigned sender, uint32_t seconds, uint32_t now)
{
    uint32_t passed = now - one_way->noted_at;
    one_way->recent = (passed < 64 ? one_way->recent << passed : 0) | 1;
    one_way->noted_at = now;
    if (seconds <= LONG_SECONDS && __builtin_popcountll(one_way->recent) < BUSY_SECONDS)
        return;
    one_way->lasting_until = now + PROBLEM_SECONDS;
    one_way->flows += !flow->tcp.one_way;
    flow->tcp.one_way = true;
    one_way->example = *tdm_flow_table_key(table, flow);
    one_way->sender = (uint8_t)sender;
    one_way->side = (uint8_t)tdm_flow_side_of(flow, sender);
}

bool tdm_one_way_is_shown_by(const struct tdm_packet *segment, const struct tdm_flow *flow,
                             unsigned sender)
{
    const struct tdm_flow_tcp *tcp = &flow->tcp;
    if (!tdm_tcp_acknowledges(segment))
        return false;
    bool follows_syn = tcp->handshake == TDM_HANDSHAKE_ASKED &&
                       tdm_tcp_seq(segment) - tcp->syn_seq - 1 < ADVANCE_MAX;
    bool follows_syn_ack = sender != flow->initiator;
    bool advances = tdm_tcp_ack(segment) - tcp->acknowledged[!sender] - 1 < ADVANCE_MAX;
    return follows_syn || follows_syn_ack || advances;
}

static json_t *report_end(const struct tdm_flow_key *key, unsigned end)
{
    char text[INET6_ADDRSTRLEN];
    inet_ntop(key->flags & TDM_KEY_IPV6 ? AF_INET6 : AF_INET, key->address[end], text, sizeof text);
    return json_sprintf("%s port %u", text, key->port[end]);
}

json_t *tdm_one_way_report(const struct tdm_one_way *one_way, uint32_t now)
{
    json_t *example = NULL;
    if (now < one_way->lasting_until)
        example = json_pack("{so so ss}", "sender", report_end(&one_way->example, one_way->sender),
                            "receiver", report_end(&one_way->example, !one_way->sender), "side",
                            one_way->side == TDM_INSIDE ? "inside" : "outside");
    return json_pack("{sI so?}", "flows", (json_int_t)one_way->flows, "example", example);
}
