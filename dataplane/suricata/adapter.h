/* SPDX-License-Identifier: GPL-2.0-only */
/* What the plug-in's files share. */
#pragma once

/* Suricata's headers depend on their order. */
// clang-format off
#include "suricata-common.h"
#include "suricata.h"
#include "decode.h"
#include "flow.h"
#include "flow-storage.h"
#include "tm-threads.h"
#include "stream-tcp.h"
// clang-format on

#include "link/worker.h"

/* False, with the difference, unless this binary is the one whose headers we were built with. */
bool tdm_suricata_layout_matches(struct tdm_error *error);

/* capture.c */

/* Fills in the two thread modules. */
void tdm_suricata_capture_register(TmModule *receive, TmModule *decode);

/* Has each packet shown to the plug-in once the rules have run. Before the packet thread starts. */
bool tdm_suricata_watchers_register(void);

/* Whether Suricata's configuration has this setting, and it is true. */
bool tdm_suricata_is_set(const char *name);

/* Of the frame that is being inspected. */
uint16_t tdm_suricata_frame_flags(void);
bool tdm_suricata_frame_has_flow_id(void);
uint64_t tdm_suricata_frame_logged_id(void);   /* see tdm_header_logged_id() */
const Packet *tdm_suricata_frame_packet(void); /* NULL between frames */

/* decode.c */

/* Decodes a frame, with the shortcuts that its header allows. */
void tdm_suricata_decode(ThreadVars *thread, DecodeThreadVars *counters, Packet *packet,
                         const struct tdm_header *header);

/* flows.c */

/* Room in each flow for a value of the size of a pointer. While the plug-in is being loaded. */
FlowStorageId tdm_suricata_flow_storage(const char *name);

/* Notes where the packet's flow is, and later brings it into the cache by its flow ID alone. */
void tdm_suricata_flow_note(uint64_t flow_id, const Packet *packet);
void tdm_suricata_flow_prefetch(uint64_t flow_id);

/* TDM_BYPASS or TDM_BLOCK if the packet's flow no longer needs Suricata, else TDM_PASS. The cause
 * says why it is blocked. */
struct tdm_verdict tdm_suricata_flow_verdict(const Packet *packet);

/* Takes a flow out of its locked bucket, for its last inspection and to be freed. */
void tdm_suricata_flow_end(ThreadVars *thread, Flow **link);

/* Ends the flow now if Suricata's own timeout for it has passed. True if it did. */
bool tdm_suricata_flow_release(ThreadVars *thread, const struct tdm_flow_end *end,
                               uint64_t time_ns);

/* For a SYN-ACK that opens a connection: ends the flow of an older one on its ports. */
void tdm_suricata_flow_end_previous(ThreadVars *thread, const Packet *answer);

/* For a locked flow: if it has just been picked up, allows each end the largest window. */
void tdm_suricata_flow_open_windows(Flow *flow);

void tdm_suricata_open_window(TcpStream *stream);

/* flow_records.c */

/* While the plug-in is being loaded. */
bool tdm_suricata_flow_records_register(void);

/* Whether Suricata writes a record for each flow that ends. */
bool tdm_suricata_logs_flows(void);

/* Has a locked flow's record say that its parser failed. */
void tdm_suricata_record_parser_error(Flow *flow);

/* identity.c */

/* While the plug-in is being loaded. */
bool tdm_suricata_identity_register(void);

/* letting_go.c */

/* While the plug-in is being loaded. */
bool tdm_suricata_letting_go_register(void);

/* Analyses the rules, if they are new. Between bursts, and before the first. */
void tdm_suricata_follow_rules(void);
uint32_t tdm_suricata_rules_edition(void *context);
void tdm_suricata_report(void *context, json_t *out);
void tdm_suricata_print_holding_rules(void);

/* For a frame's own segment, with its flow locked, once the rules have run. True if the front end
 * may carry the flow by itself from now on. */
bool tdm_suricata_lets_go(Packet *packet);

/* Whether the flow is let go now, and whether it ever was. */
bool tdm_suricata_is_away(const Flow *flow);
bool tdm_suricata_has_gap(const Flow *flow);

/* buffers.c */

extern uint64_t tdm_suricata_flows_evicted;

/* The first is for a packet's locked flow, once the rules have run. The second then frees the
 * buffers of a connection that has ended, when Suricata is done with the frame. */
void tdm_suricata_buffers_watch(const Flow *flow);
void tdm_suricata_buffers_settle(ThreadVars *thread);

/* Makes some room, if memory is short. Between frames. */
void tdm_suricata_buffers_reclaim(ThreadVars *thread, uint64_t time_ns, bool may_evict);

/* irregular.c: for a packet whose flow is locked, once the rules have run. */

extern uint64_t tdm_suricata_parser_errors;

/* Lets a segment pass that Suricata has dropped as invalid, if it is harmless or if no rule reads
 * its stream. True if it did. */
bool tdm_suricata_tolerate_segment(Packet *packet, bool stream_is_unread);

/* Counts a parser's failure on this packet. With `guard`, drops it if a rule needs that parser. */
void tdm_suricata_note_parser_error(Packet *packet, bool guard);

/* search.c */

/* Once the keywords are registered, and before any rule is read. */
void tdm_suricata_search_register(void);

/* content_search.c */

/* While the plug-in is being loaded. */
void tdm_suricata_content_search_register(void);

/* url_buffer.c */

/* While the plug-in is being loaded. */
bool tdm_suricata_url_buffer_register(void);

/* profile.c */

/* Times each rule from now on, and prints that at the end. Before the packet thread is made. */
void tdm_suricata_profile_rules(void);

/* stats.c */

/* Once the packet thread has its counters. */
bool tdm_suricata_stats_start(ThreadVars *thread, struct tdm_error *error);
uint64_t tdm_suricata_skipped(enum tdm_skip skip);
void tdm_suricata_stats(void *context, struct tdm_engine_stats *stats);
