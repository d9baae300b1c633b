/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps for a flow's record what the plug-in takes out of the flow while that lives. */
#include "adapter.h"

#include "flow-callbacks.h"
#include "flow-storage.h"
#include "output-flow.h"
#include "util-exception-policy.h"

static bool logs_flows;
static FlowStorageId parser_failed; /* any pointer but NULL means that it has */

bool tdm_suricata_logs_flows(void)
{
    return logs_flows;
}

void tdm_suricata_record_parser_error(Flow *flow)
{
    if (logs_flows)
        FlowSetStorageById(flow, parser_failed, &parser_failed);
}

static int restore(ThreadVars *thread, void *data, Flow *flow)
{
    (void)thread, (void)data;
    if (FlowGetStorageById(flow, parser_failed))
        flow->applied_exception_policy |= EXCEPTION_TARGET_FLAG_APPLAYER_ERROR;
    return 0;
}

/* Suricata leaves these set when it uses a flow's memory again. The new flow's record would have
 * them, and its first packet would be taken for one on which a parser has failed. */
static void forget_exceptions(ThreadVars *thread, Flow *flow, const Packet *packet, void *unused)
{
    (void)thread, (void)packet, (void)unused;
    flow->applied_exception_policy = 0;
}

static TmEcode thread_init(ThreadVars *thread, const void *unused, void **data)
{
    (void)thread, (void)unused;
    *data = &parser_failed;
    return TM_ECODE_OK;
}

bool tdm_suricata_flow_records_register(void)
{
    if (!SCFlowRegisterInitCallback(forget_exceptions, NULL))
        return false;
    logs_flows = tdm_suricata_is_set("tandem.log-flows");
    if (!logs_flows)
        return true;
    parser_failed = tdm_suricata_flow_storage("tandem-parser");
    /* Loggers run in the order in which they are registered, and Suricata's own come later. */
    return parser_failed.id >= 0 &&
           SCOutputRegisterFlowLogger("TandemFlows", restore, NULL, thread_init, NULL) == 0;
}
