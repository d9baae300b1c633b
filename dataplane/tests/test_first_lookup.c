#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <unistd.h>

#include <cmocka.h>

#include "../edge/first_lookup.h"

static pthread_mutex_t readers = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static sem_t is_held, may_release;
static pthread_t holder;

static void *hold(void *unused)
{
    pthread_mutex_lock(&readers);
    sem_post(&is_held);
    sem_wait(&may_release);
    usleep(20000);
    pthread_mutex_unlock(&readers);
    return unused;
}

static void let_another_thread_hold_it(void)
{
    sem_init(&is_held, 0, 0);
    sem_init(&may_release, 0, 0);
    assert_int_equal(pthread_create(&holder, NULL, hold, NULL), 0);
    sem_wait(&is_held);
}

static void the_try_after_the_first_burst_waits(void **state)
{
    (void)state;
    let_another_thread_hold_it();
    assert_int_equal(pthread_mutex_trylock(&readers), EBUSY);
    tdm_first_lookup_is_next();
    sem_post(&may_release);
    assert_int_equal(pthread_mutex_trylock(&readers), 0);
    assert_int_equal(pthread_mutex_unlock(&readers), 0);
    pthread_join(holder, NULL);
}

static void a_mutex_that_is_not_released_is_still_busy(void **state)
{
    (void)state;
    let_another_thread_hold_it();
    tdm_first_lookup_is_next();
    assert_int_equal(pthread_mutex_trylock(&readers), EBUSY);
    sem_post(&may_release);
    pthread_join(holder, NULL);
}

static void the_threads_own_mutex_is_busy(void **state)
{
    (void)state;
    assert_int_equal(pthread_mutex_trylock(&readers), 0);
    tdm_first_lookup_is_next();
    assert_int_equal(pthread_mutex_trylock(&readers), EBUSY);
    assert_int_equal(pthread_mutex_unlock(&readers), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_try_after_the_first_burst_waits),
        cmocka_unit_test(a_mutex_that_is_not_released_is_still_busy),
        cmocka_unit_test(the_threads_own_mutex_is_busy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
