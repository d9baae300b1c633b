/* SPDX-License-Identifier: GPL-2.0-only */
/* Registers the capture method:
 *
 *     suricata --capture-plugin tandem --capture-plugin-args WORKER.json
 *
 * with tandem.ips and tandem.replay set in Suricata's configuration. With tandem.check instead,
 * it prints the rules that hold flows with the engine, and exits. With tandem.profile, it prints
 * what each rule has cost when it stops. */
#include "adapter.h"

#include "detect-engine-register.h"
#include "detect.h"
#include "runmodes.h"
#include "suricata-plugin.h"
#include "tm-modules.h"
#include "util-time.h"

static const char *config_path;
static int (*stock_replace_setup)(DetectEngineCtx *, Signature *, const char *);

/* Suricata honours `replace` only on the capture methods that it knows can send a changed packet.
 */
static int replace_setup(DetectEngineCtx *engine, Signature *signature, const char *text)
{
    SCRunMode saved = SCRunmodeGet();
    SCRunmodeSet(RUNMODE_NFQ);
    int result = stock_replace_setup(engine, signature, text);
    SCRunmodeSet(saved);
    return result;
}

/* Runs once the keywords are registered, and before any rule is read. */
static TmEcode enable_replace(void)
{
    if (EngineModeIsIPS()) {
        stock_replace_setup = sigmatch_table[DETECT_REPLACE].Setup;
        sigmatch_table[DETECT_REPLACE].Setup = replace_setup;
    }
    return TM_ECODE_OK;
}

static TmEcode prepare_worker(void)
{
    tdm_suricata_search_register();
    return enable_replace();
}

static int skip_patterns(MpmConfig *config, MpmCtx *patterns)
{
    (void)config, (void)patterns;
    return 0;
}

/* A check searches nothing, and preparing for that would take most of its time. */
static void skip_searches(void)
{
    for (unsigned i = 0; i < MPM_TABLE_SIZE; i++)
        mpm_table[i].Prepare = skip_patterns;
}

static int start_thread(void)
{
    if (tdm_suricata_is_set("tandem.check")) {
        tdm_suricata_print_holding_rules();
        _exit(fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    if (tdm_suricata_is_set("tandem.replay"))
        TimeModeSetOffline();
    if (tdm_suricata_is_set("tandem.profile"))
        tdm_suricata_profile_rules();
    ThreadVars *thread = TmThreadCreatePacketHandler("W#01", "packetpool", "packetpool",
                                                     "packetpool", "packetpool", "pktacqloop");
    if (!thread || !tdm_suricata_watchers_register())
        FatalError("Tandem: cannot create the packet thread");
    TmSlotSetFuncAppend(thread, &tmm_modules[TMM_RECEIVEPLUGIN], config_path);
    TmSlotSetFuncAppend(thread, &tmm_modules[TMM_DECODEPLUGIN], NULL);
    TmSlotSetFuncAppend(thread, &tmm_modules[TMM_FLOWWORKER], NULL);
    if (TmThreadSpawn(thread) != TM_ECODE_OK)
        FatalError("Tandem: cannot start the packet thread");
    return 0;
}

static const char *default_mode(void)
{
    return "single";
}

static void capture_init(const char *arguments, int mode, int receive_slot, int decode_slot)
{
    config_path = arguments;
    RunModeRegisterNewRunMode(mode, default_mode(), "One worker of a Tandem chain", start_thread,
                              NULL);
    tdm_suricata_capture_register(&tmm_modules[receive_slot], &tmm_modules[decode_slot]);
    tmm_modules[receive_slot].Init =
        tdm_suricata_is_set("tandem.check") ? enable_replace : prepare_worker;
}

static void plugin_init(void)
{
    struct tdm_error error;
    if (!tdm_suricata_layout_matches(&error))
        FatalError("Tandem's plug-in does not fit this Suricata: %s. `sudo tandem suricata update` "
                   "builds it again",
                   error.text);
    if (tdm_suricata_is_set("tandem.ips"))
        EngineModeSetIPS();
    tdm_suricata_content_search_register();
    if (SCRunmodeGet() == RUNMODE_CONF_TEST || tdm_suricata_is_set("tandem.check"))
        skip_searches();
    if (!tdm_suricata_letting_go_register() || !tdm_suricata_identity_register())
        FatalError("Tandem: cannot follow Suricata's flows");
    if (!tdm_suricata_flow_records_register())
        FatalError("Tandem: cannot follow Suricata's flow records");
    if (!tdm_suricata_url_buffer_register())
        FatalError("Tandem: cannot add its keyword to Suricata");
    static SCCapturePlugin method = {
        .name = "tandem", .Init = capture_init, .GetDefaultMode = default_mode};
    SCPluginRegisterCapture(&method);
}

__attribute__((visibility("default"))) SCPlugin *SCPluginRegister(void);

SCPlugin *SCPluginRegister(void)
{
    static SCPlugin plugin = {.version = SC_API_VERSION,
                              .suricata_version = SC_PACKAGE_VERSION,
                              .name = "tandem",
                              .plugin_version = "1",
                              .license = "GPL-2.0-only",
                              .author = "The Tandem project",
                              .Init = plugin_init};
    return &plugin;
}
