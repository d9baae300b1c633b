#include "base/time_slice.h"

#include <sched.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SHORTEST_NS = 100000 };

/* The kernel's struct sched_attr, which glibc declares only from version 2.41. */
struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns, deadline_ns, period_ns;
};

void tdm_time_slice_shorten(void)
{
    struct scheduling own = {0};
    if (syscall(SYS_sched_getattr, 0, &own, sizeof own, 0) != 0 || own.policy != SCHED_OTHER)
        return;
    own.runtime_ns = SHORTEST_NS;
    syscall(SYS_sched_setattr, 0, &own, 0); /* without it, packets only wait longer */
}
