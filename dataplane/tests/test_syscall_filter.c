/* Each test loads the filter in a process of its own. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/syscall_filter.h"
#include "support/test.h"

/* In the child, where cmocka's assertions cannot report. */
#define REQUIRE(condition) require(condition, #condition)

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "failed in the child: %s (%s)\n", what, strerror(errno));
        _exit(1);
    }
}

static void load_filter(void)
{
    struct tdm_error error = {""};
    require(tdm_syscall_filter_load(&error), error.text);
}

static void in_child(void (*body)(void))
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        body();
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static bool is_refused(long result)
{
    return result == -1 && errno == ENOSYS;
}

/* With arguments that are not valid, so a call that got through would fail with another error. */
#define REQUIRE_REFUSED(call)                                                                      \
    require(is_refused(syscall(SYS_##call, -1L, -1L, -1L, -1L, -1L, -1L)), #call)

static void try_to_get_out(void)
{
    load_filter();
    // clang-format off
    REQUIRE_REFUSED(execve); REQUIRE_REFUSED(execveat); REQUIRE_REFUSED(clone3);
    REQUIRE_REFUSED(fork); REQUIRE_REFUSED(vfork);
    REQUIRE_REFUSED(socket); REQUIRE_REFUSED(socketpair); REQUIRE_REFUSED(connect);
    REQUIRE_REFUSED(ptrace); REQUIRE_REFUSED(pidfd_getfd);
    REQUIRE_REFUSED(process_vm_readv); REQUIRE_REFUSED(process_vm_writev);
    REQUIRE_REFUSED(unshare); REQUIRE_REFUSED(setns); REQUIRE_REFUSED(chroot);
    REQUIRE_REFUSED(mount); REQUIRE_REFUSED(fsopen); REQUIRE_REFUSED(open_by_handle_at);
    REQUIRE_REFUSED(link); REQUIRE_REFUSED(linkat);
    REQUIRE_REFUSED(symlink); REQUIRE_REFUSED(symlinkat);
    REQUIRE_REFUSED(mknod); REQUIRE_REFUSED(mknodat);
    REQUIRE_REFUSED(mkdir); REQUIRE_REFUSED(mkdirat);
    REQUIRE_REFUSED(rename); REQUIRE_REFUSED(renameat); REQUIRE_REFUSED(renameat2);
    REQUIRE_REFUSED(bpf); REQUIRE_REFUSED(perf_event_open);
    REQUIRE_REFUSED(userfaultfd); REQUIRE_REFUSED(io_uring_setup);
    REQUIRE_REFUSED(keyctl); REQUIRE_REFUSED(add_key); REQUIRE_REFUSED(request_key);
    REQUIRE_REFUSED(shmget); REQUIRE_REFUSED(msgget); REQUIRE_REFUSED(semget);
    // clang-format on
    REQUIRE(is_refused(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)));
    REQUIRE(is_refused(ioctl(-1, TIOCSTI, "x")));
}

TEST(what_leads_out_of_the_jail_is_refused)
{
    in_child(try_to_get_out);
}

static void *give_back(void *argument)
{
    return argument;
}

static void do_a_workers_work(void)
{
    int ends[2], waiting = 0;
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    load_filter();

    pthread_t thread;
    void *result = NULL;
    REQUIRE(pthread_create(&thread, NULL, give_back, ends) == 0);
    REQUIRE(pthread_join(thread, &result) == 0 && result == ends);

    char text[4];
    REQUIRE(send(ends[0], "ask", 4, 0) == 4);
    REQUIRE(ioctl(ends[1], FIONREAD, &waiting) == 0 && waiting == 4);
    REQUIRE(recv(ends[1], text, sizeof text, 0) == 4);

    int file = memfd_create("test", MFD_CLOEXEC);
    REQUIRE(ftruncate(file, 4096) == 0);
    REQUIRE(mmap(NULL, 4096, PROT_READ, MAP_SHARED, file, 0) != MAP_FAILED);
    REQUIRE(open("/dev/null", O_RDONLY) >= 0);
    REQUIRE(usleep(1) == 0);
}

TEST(threads_files_and_open_sockets_still_work)
{
    in_child(do_a_workers_work);
}

static void *open_socket_later(void *barrier)
{
    pthread_barrier_wait(barrier);
    pthread_barrier_wait(barrier);
    REQUIRE_REFUSED(socket);
    return NULL;
}

static void start_a_thread_first(void)
{
    pthread_barrier_t barrier;
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, 2);
    REQUIRE(pthread_create(&thread, NULL, open_socket_later, &barrier) == 0);
    pthread_barrier_wait(&barrier);
    load_filter();
    pthread_barrier_wait(&barrier);
    REQUIRE(pthread_join(thread, NULL) == 0);
}

TEST(a_thread_that_was_running_is_filtered_too)
{
    in_child(start_a_thread_first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_leads_out_of_the_jail_is_refused),
        cmocka_unit_test(threads_files_and_open_sockets_still_work),
        cmocka_unit_test(a_thread_that_was_running_is_filtered_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
