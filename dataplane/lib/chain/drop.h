/* The reasons for which the front end drops a packet. docs/reference/counters.md explains each. */
#pragma once

#include <rte_common.h>

/* Those that the chain itself uses, or several steps. */
#define TDM_DROP_REASONS(X)                                                                        \
    X(TOO_SHORT, "too_short")                                                                      \
    X(TOO_LONG, "too_long")                                                                        \
    X(BAD_CHECKSUM, "bad_checksum")                                                                \
    X(FLOW_TABLE_FULL, "flow_table_full")                                                          \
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
    X(ADDRESS_BLOCKED, "address_blocked")                                                          \
    X(NAT_UNTRANSLATABLE, "nat_untranslatable")                                                    \
    X(TTL_EXPIRED, "ttl_expired")                                                                  \
    X(NO_NEIGHBOUR, "no_neighbour")                                                                \
    X(ADDRESS_CLASH, "address_clash")                                                              \
    X(CONSUMED, "consumed")                                                                        \
    X(OUT_OF_PATH, "out_of_path")                                                                  \
    X(STANDBY, "standby")                                                                          \
    X(STEP_REMOVED, "step_removed")                                                                \
    X(SHARD_OVERLOAD, "shard_overload")                                                            \
    X(OUTPUT_FULL, "output_full")

enum { TDM_DROPS_MAX = 128 };

/* The reasons that steps register follow the shared ones. */
#define TDM_DROP_ENUMERATOR(symbol, name) TDM_DROP_##symbol,
enum tdm_drop {
    TDM_DROP_REASONS(TDM_DROP_ENUMERATOR) TDM_DROPS_SHARED,
    TDM_DROP_NONE = TDM_DROPS_MAX, /* the packet is not to be dropped */
};
#undef TDM_DROP_ENUMERATOR

/* The reasons are numbered from 0 up to this. */
unsigned tdm_drop_count(void);
const char *tdm_drop_name(enum tdm_drop reason);

/* Only before main(). A name that is known keeps its number. Aborts if there are too many. */
enum tdm_drop tdm_drop_register(const char *name);

/* At file scope: defines `variable` as a reason of a step's own, which reports list as `name`. */
#define TDM_REGISTER_DROP(variable, name)                                                          \
    static enum tdm_drop variable;                                                                 \
    RTE_INIT(register_##variable)                                                                  \
    {                                                                                              \
        (variable) = tdm_drop_register(name);                                                      \
    }
