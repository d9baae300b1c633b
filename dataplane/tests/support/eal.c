#include "eal.h"

#include <ftw.h>
#include <sched.h>

#include "tandem/port.h"
#include "test.h"

static int remove_entry(const char *path, __rte_unused const struct stat *status,
                        __rte_unused int type, __rte_unused struct FTW *walk)
{
    return remove(path);
}

int eal_start(__rte_unused void **unused_state)
{
    /* Even with --no-shconf, DPDK makes its runtime folder. */
    char runtime[] = P_tmpdir "/tandem-test-XXXXXX";
    assert_non_null(mkdtemp(runtime));
    setenv("RUNTIME_DIRECTORY", runtime, 1);

    json_t *arguments =
        json_pack("[sssssso]", "--no-huge", "--no-shconf", "--no-pci", "--no-telemetry", "-m512",
                  "--log-level=*:error", json_sprintf("--lcores=0@%d", sched_getcpu()));
    struct tdm_error error;
    bool started = tdm_eal_start(arguments, &error);
    json_decref(arguments);
    nftw(runtime, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    if (!started)
        print_error("%s\n", error.text);
    return started ? 0 : -1;
}
