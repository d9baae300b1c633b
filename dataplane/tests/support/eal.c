#include "eal.h"

#include <ftw.h>
#include <sched.h>
#include <stdio.h>

#include <rte_common.h>
#include <rte_eal.h>
#include <rte_random.h>

#include "test.h"

static int remove_entry(const char *path, __rte_unused const struct stat *status,
                        __rte_unused int type, __rte_unused struct FTW *walk)
{
    return remove(path);
}

int eal_start(__rte_unused void **unused_state)
{
    return eal_start_with(512);
}

int eal_start_with(unsigned megabytes)
{
    /* Even with --no-shconf, DPDK makes its runtime folder. */
    char runtime[] = P_tmpdir "/tandem-test-XXXXXX";
    assert_non_null(mkdtemp(runtime));
    setenv("RUNTIME_DIRECTORY", runtime, 1);

    char lcores[32], memory[32];
    snprintf(memory, sizeof memory, "-m%u", megabytes);
    snprintf(lcores, sizeof lcores, "--lcores=0@%d", sched_getcpu());
    char *arguments[] = {"test", "--no-huge",           "--no-shconf", "--no-pci", "--no-telemetry",
                         memory, "--log-level=*:error", lcores,        NULL};
    int status = rte_eal_init(COUNT(arguments) - 1, arguments);
    nftw(runtime, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    rte_srand(1); /* hash seeds and first request numbers */
    return status < 0 ? -1 : 0;
}
