/* Every reason for which the front end drops a packet. docs/counters.md explains each. */
#pragma once

#define TDM_DROP_REASONS(X)                                                                        \
    X(TOO_SHORT, "too_short")                                                                      \
    X(TOO_LONG, "too_long")                                                                        \
    X(BAD_CHECKSUM, "bad_checksum")                                                                \
    X(FLOW_TABLE_FULL, "flow_table_full")                                                          \
    X(FIREWALL, "firewall")                                                                        \
    X(FIREWALL_MALFORMED, "firewall_malformed")                                                    \
    X(FRAGMENT_ORPHAN, "fragment_orphan")                                                          \
    X(FRAGMENT_OVERLAP, "fragment_overlap")                                                        \
    X(FLOW_BLOCKED, "flow_blocked")                                                                \
    X(IDS_RULE, "ids_rule")                                                                        \
    X(IDS_RATE_FILTER, "ids_rate_filter")                                                          \
    X(IDS_DECODE_ERROR, "ids_decode_error")                                                        \
    X(IDS_STREAM_ERROR, "ids_stream_error")                                                        \
    X(IDS_MIDSTREAM, "ids_midstream")                                                              \
    X(IDS_PROTOCOL_ERROR, "ids_protocol_error")                                                    \
    X(IDS_MEMORY, "ids_memory")                                                                    \
    X(IDS_INNER_PACKET, "ids_inner_packet")                                                        \
    X(IDS_OTHER, "ids_other")                                                                      \
    X(IDS_OVERLOAD, "ids_overload")                                                                \
    X(IDS_DOWN, "ids_down")                                                                        \
    X(IDS_LOST, "ids_lost")                                                                        \
    X(CLICK, "click")                                                                              \
    X(CLICK_FULL, "click_full")                                                                    \
    X(CLICK_ENDED, "click_ended")                                                                  \
    X(ADDRESS_BLOCKED, "address_blocked")                                                          \
    X(BLOCKLIST, "blocklist")                                                                      \
    X(NAT_NO_BINDING, "nat_no_binding")                                                            \
    X(NAT_PORTS_EXHAUSTED, "nat_ports_exhausted")                                                  \
    X(NAT_UNTRANSLATABLE, "nat_untranslatable")                                                    \
    X(TTL_EXPIRED, "ttl_expired")                                                                  \
    X(NO_NEIGHBOUR, "no_neighbour")                                                                \
    X(ADDRESS_CLASH, "address_clash")                                                              \
    X(BALANCE_NO_BACKEND, "balance_no_backend")                                                    \
    X(BALANCE_BACKEND_GONE, "balance_backend_gone")                                                \
    X(RATE_LIMIT, "rate_limit")                                                                    \
    X(DIVERTED, "diverted")                                                                        \
    X(CONSUMED, "consumed")                                                                        \
    X(STEP_REMOVED, "step_removed")                                                                \
    X(OUTPUT_FULL, "output_full")

#define TDM_DROP_ENUMERATOR(symbol, name) TDM_DROP_##symbol,
enum tdm_drop { TDM_DROP_REASONS(TDM_DROP_ENUMERATOR) TDM_DROPS };
#undef TDM_DROP_ENUMERATOR

static inline const char *tdm_drop_name(enum tdm_drop reason)
{
#define TDM_DROP_NAME(symbol, name) name,
    static const char *const names[] = {TDM_DROP_REASONS(TDM_DROP_NAME)};
#undef TDM_DROP_NAME
    return names[reason];
}
