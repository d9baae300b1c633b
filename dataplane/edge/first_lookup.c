#include "first_lookup.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

/* The holder may be a writer of that lock, which may in turn be waiting for this poller. */
enum { WAIT_SECONDS_MAX = 1 };

typedef int try_lock_function(pthread_mutex_t *);

static _Thread_local bool may_wait __attribute__((tls_model("initial-exec")));

void tdm_first_lookup_is_next(void)
{
    may_wait = true;
}

/* It is found on demand, since another library's constructor may run before any of this one's. */
static try_lock_function *libcs_try_lock(void)
{
    static try_lock_function *_Atomic known;
    try_lock_function *found = known;
    if (!found) {
        *(void **)&found = dlsym(RTLD_NEXT, "pthread_mutex_trylock");
        known = found;
    }
    return found;
}

/* This library is preloaded, so the switch calls this in place of the C library's. */
__attribute__((visibility("default"))) int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    if (!may_wait)
        return libcs_try_lock()(mutex);
    may_wait = false;
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += WAIT_SECONDS_MAX;
    int status = pthread_mutex_clocklock(mutex, CLOCK_MONOTONIC, &deadline);
    return status == ETIMEDOUT || status == EDEADLK ? EBUSY : status;
}
