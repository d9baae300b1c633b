/* SPDX-License-Identifier: GPL-2.0-only */
/* What the plug-in's files share. */
#pragma once

/* Suricata's headers depend on their order. */
// clang-format off
#include "suricata-common.h"
#include "suricata.h"
#include "decode.h"
#include "flow.h"
#include "tm-threads.h"
#include "stream-tcp.h"
// clang-format on

#include "tandem/worker.h"

/* False, with the difference, unless this binary is the one whose headers we were built with. */
bool tdm_suricata_layout_matches(struct tdm_error *error);

/* Fills in the two thread modules. */
void tdm_suricata_capture_register(TmModule *receive, TmModule *decode);

/* Has the rules that a frame matches told to the front end. Before the packet thread starts. */
bool tdm_suricata_matches_register(void);

/* Notes where the packet's flow is, and later brings it into the cache by its flow ID alone. */
void tdm_suricata_flow_note(uint64_t flow_id, const Packet *packet);
void tdm_suricata_flow_prefetch(uint64_t flow_id);

/* TDM_BYPASS or TDM_BLOCK if the packet's flow no longer needs Suricata, else TDM_PASS. */
struct tdm_verdict tdm_suricata_flow_verdict(const Packet *packet);

/* Ends the flow now if Suricata's own timeout for it has passed. True if it did. */
bool tdm_suricata_flow_release(ThreadVars *thread, const struct tdm_flow_end *end,
                               uint64_t time_ns);
