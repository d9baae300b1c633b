#include "drop_audit.h"

#include <fnmatch.h>
#include <sys/mman.h>
#include <unistd.h>

#include "chain/trace.h"
#include "test.h"

/* Patterns of reasons, and of the kinds that drop for them. "none" is for no step. */
static const char *const kinds[][2] = {
    {"@(too_short|out_of_path|standby|output_full)", "none"},
    {"@(too_long|address_blocked|consumed)", "@(none|nat|balance)"},
    {"firewall*", "firewall"},
    {"flow_table_full", "@(firewall|nat|balance)"},
    {"fragment_*", "@(firewall|nat|balance|inspect)"},
    {"@(ids_*|flow_blocked|step_removed)", "inspect"},
    {"bad_checksum", "@(inspect|nat|balance)"},
    {"shard_overload", "@(nat|balance)"},
    {"blocklist", "blocklist"},
    {"@(nat_no_binding|nat_ports_exhausted|gateway_*)", "nat"},
    {"@(nat_untranslatable|ttl_expired|no_neighbour|address_clash)", "@(nat|balance)"},
    {"balance_*", "balance"},
    {"rate_limit", "limit"},
    {"diverted", "divert"},
    {"click*", "click"},
};

static int log_file;
static char log_path[32];

static bool can_drop(const char *kind, const char *reason)
{
    for (size_t i = 0; i < COUNT(kinds); i++) {
        if (fnmatch(kinds[i][0], reason, FNM_EXTMATCH) == 0 &&
            fnmatch(kinds[i][1], kind ? kind : "none", FNM_EXTMATCH) == 0)
            return true;
    }
    print_error("%s is laid to %s\n", reason, kind ? kind : "no step");
    return false;
}

const char *audit_begin_log(void)
{
    log_file = memfd_create("events", 0);
    snprintf(log_path, sizeof log_path, "/proc/self/fd/%d", log_file);
    return log_path;
}

bool audit_log_agrees(const uint64_t drops[TDM_DROPS_MAX])
{
    uint64_t logged[TDM_DROPS_MAX] = {0};
    bool agrees = true;
    FILE *lines = fdopen(log_file, "r");
    for (json_t *record; (record = json_loadf(lines, JSON_DISABLE_EOF_CHECK, NULL));) {
        const char *reason, *kind = NULL;
        json_int_t packets;
        int left_out = false;
        if (json_unpack(record, "{s{ss s?s sI s?b}}", "drop", "reason", &reason, "kind", &kind,
                        "packets", &packets, "left_out", &left_out) == 0) {
            /* Past the causes that the log tells apart, it counts bare reasons. */
            agrees &= (left_out && !kind) || can_drop(kind, reason);
            for (unsigned i = 0; i < tdm_drop_count(); i++)
                logged[i] += strcmp(tdm_drop_name(i), reason) == 0 ? (uint64_t)packets : 0;
        }
        json_decref(record);
    }
    fclose(lines);
    for (unsigned i = 0; i < tdm_drop_count(); i++) {
        if (logged[i] != drops[i])
            print_error("the log has another count of %s\n", tdm_drop_name(i));
        agrees &= logged[i] == drops[i];
    }
    return agrees;
}

void audit_begin_trace(struct tdm_chain *chain, uint64_t now_ns)
{
    json_t *request = json_pack("{si si}", "count", 1, "seconds", 3600);
    json_decref(tdm_trace_start(chain, request, now_ns));
    json_decref(request);
}

void audit_end_trace(struct tdm_chain *chain, const char *reason)
{
    json_t *report = tdm_trace_first_report(chain);
    tdm_trace_destroy(chain);
    const char *named;
    assert_int_equal(json_unpack(report, "{s{ss}}", "end", "reason", &named), 0);
    json_int_t step = json_integer_value(json_object_get(json_object_get(report, "end"), "step"));
    assert_string_equal(named, reason);
    assert_true(can_drop(step ? chain->steps[step - 1]->kind->name : NULL, reason));
    json_decref(report);
}
