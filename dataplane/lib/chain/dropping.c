/* Ends a packet that goes no further: counts it, logs it and traces it. */
#include "chain/event_log.h"
#include "chain/step.h"
#include "chain/trace.h"

/* Every packet that is dropped comes by here, with its step and rule: see chain/attribution.h. */
void tdm_chain_drop(struct tdm_chain *chain, struct tdm_buffer *buffer, enum tdm_drop reason)
{
    chain->dropped[reason]++;
    if (unlikely(chain->trace))
        tdm_trace_dropped(chain, buffer, reason);
    if (chain->event_log)
        tdm_event_log_drop(chain->event_log, buffer, reason);
    tdm_chain_count_path(chain, buffer, TDM_PATH_FRONT);
    tdm_chain_defer(chain, buffer);
    rte_pktmbuf_free(tdm_buffer_mbuf(buffer));
}

void tdm_chain_refuse(struct tdm_chain *chain, struct tdm_buffer *buffer, enum tdm_drop reason)
{
    struct tdm_flow *flow = tdm_buffer_flow(buffer);
    bool started_flow = flow && (buffer->track.flags & TDM_T_NEW);
    tdm_chain_drop(chain, buffer, reason);
    if (started_flow)
        tdm_flow_table_remove(chain->tracker.flows, flow);
}

void tdm_chain_drop_outside_steps(struct tdm_chain *chain, struct tdm_buffer *buffer,
                                  enum tdm_drop reason)
{
    buffer->slot = TDM_NO_SLOT;
    buffer->rule = TDM_NO_RULE;
    tdm_chain_drop(chain, buffer, reason);
}

void tdm_chain_drop_unbuffered(struct tdm_chain *chain, const struct tdm_step *step,
                               const uint8_t *frame, uint32_t len, enum tdm_drop reason)
{
    chain->dropped[reason]++;
    if (!chain->event_log)
        return;
    struct tdm_buffer stand_in = {.time_ns = chain->time_ns,
                                  .side = TDM_SIDE_UNKNOWN,
                                  .slot = step ? (uint8_t)step->slot : TDM_NO_SLOT};
    tdm_packet_parse(&stand_in.packet, (uint8_t *)frame, RTE_MIN(len, (uint32_t)UINT16_MAX));
    tdm_event_log_drop(chain->event_log, &stand_in, reason);
}
