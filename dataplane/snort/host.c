/* SPDX-License-Identifier: GPL-2.0-only */
/* daq-host FOLDER inline|passive [NAME=VALUE]...: for tests. Runs the module through libdaq, as
 * Snort would, until SIGTERM. Then it prints the module's statistics.
 *
 * A frame that ends in `=` and the name of a verdict gets that verdict; for Replace, its last byte
 * is changed. One that ends in `=Inject` is sent on and sent back, each with its last byte changed,
 * and is then passed. */
#include <daq.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>

static const DAQ_Module_t *module;
static void *handle;
static volatile sig_atomic_t stopping;

static void stop(__attribute__((unused)) int number)
{
    stopping = 1;
}

static bool ends_in(const DAQ_PktHdr_t *about, const uint8_t *frame, const char *word)
{
    size_t len = strlen(word);
    return about->caplen > len && frame[about->caplen - len - 1] == '=' &&
           memcmp(frame + about->caplen - len, word, len) == 0;
}

static DAQ_Verdict analyse(__attribute__((unused)) void *user, const DAQ_PktHdr_t *about,
                           const uint8_t *frame)
{
    for (int reverse = 0; reverse < 2 && ends_in(about, frame, "Inject"); reverse++) {
        static uint8_t copy[UINT16_MAX];
        memcpy(copy, frame, about->caplen);
        copy[about->caplen - 1] = reverse ? '<' : '>';
        daq_inject(module, handle, about, copy, about->caplen, reverse);
    }
    static const char *const names[MAX_DAQ_VERDICT] = {
        "Pass", "Block", "Replace", "Whitelist", "Blacklist", "Ignore", "Retry"};
    for (DAQ_Verdict verdict = 0; verdict < MAX_DAQ_VERDICT; verdict++) {
        if (ends_in(about, frame, names[verdict])) {
            if (verdict == DAQ_VERDICT_REPLACE)
                ((uint8_t *)frame)[about->caplen - 1] = '!';
            return verdict;
        }
    }
    return DAQ_VERDICT_PASS;
}

static int fail(const char *reason)
{
    fprintf(stderr, "ERROR: %s\n", reason);
    return 1;
}

int main(int argc, char **argv)
{
    if (argc < 3 || daq_load_modules((const char *[]){argv[1], NULL}) != DAQ_SUCCESS ||
        !(module = daq_find_module("tandem")))
        return fail("no module");
    DAQ_Config_t config = {.timeout = 1000,
                           .mode =
                               strcmp(argv[2], "inline") == 0 ? DAQ_MODE_INLINE : DAQ_MODE_PASSIVE};
    for (int i = 3; i < argc; i++) {
        const char *name = strsep(&argv[i], "=");
        daq_config_set_value(&config, name, argv[i]);
    }
    char message[256];
    int status = daq_initialize(module, &config, &handle, message, sizeof message);
    daq_config_clear_values(&config);
    if (status != DAQ_SUCCESS)
        return fail(message);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = stop}, NULL);
    status = daq_start(module, handle);
    puts(status == DAQ_SUCCESS ? "started" : "failed");
    fflush(stdout);
    while (status == DAQ_SUCCESS && !stopping)
        status = daq_acquire(module, handle, 0, analyse, NULL);
    if (status != DAQ_SUCCESS)
        return fail(daq_get_error(module, handle));
    DAQ_Stats_t stats;
    daq_get_stats(module, handle, &stats);
    daq_print_stats(&stats, stdout);
    daq_stop(module, handle);
    daq_shutdown(module, handle);
    daq_unload_modules();
    return 0;
}
