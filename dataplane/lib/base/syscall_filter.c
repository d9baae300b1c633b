#include "base/syscall_filter.h"

#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>

/* What a kernel that lacks a call answers. So glibc and Rust's library fall back to an older call,
 * as from clone3, whose flags a filter cannot read, to clone. EPERM they would take for final. */
#define REFUSE SCMP_ACT_ERRNO(ENOSYS)

/* What the front ends, the engines and DPDK call, with the other forms of the same calls that a C
 * library may choose, and what an ordinary monitor may need. */
// clang-format off
static const int allowed_calls[] = {
    /* Memory. */
    SCMP_SYS(brk), SCMP_SYS(mmap), SCMP_SYS(mremap), SCMP_SYS(munmap), SCMP_SYS(mprotect),
    SCMP_SYS(madvise), SCMP_SYS(mincore), SCMP_SYS(msync), SCMP_SYS(mlock), SCMP_SYS(mlock2),
    SCMP_SYS(mlockall), SCMP_SYS(munlock), SCMP_SYS(munlockall), SCMP_SYS(membarrier),
    SCMP_SYS(get_mempolicy), SCMP_SYS(set_mempolicy), SCMP_SYS(mbind), SCMP_SYS(memfd_create),

    /* Open files. */
    SCMP_SYS(read), SCMP_SYS(readv), SCMP_SYS(pread64), SCMP_SYS(preadv), SCMP_SYS(preadv2),
    SCMP_SYS(write), SCMP_SYS(writev), SCMP_SYS(pwrite64), SCMP_SYS(pwritev), SCMP_SYS(pwritev2),
    SCMP_SYS(sendfile), SCMP_SYS(copy_file_range), SCMP_SYS(lseek), SCMP_SYS(close),
    SCMP_SYS(close_range), SCMP_SYS(dup), SCMP_SYS(dup2), SCMP_SYS(dup3), SCMP_SYS(fcntl),
    SCMP_SYS(flock), SCMP_SYS(fstat), SCMP_SYS(fstatfs), SCMP_SYS(fsync), SCMP_SYS(fdatasync),
    SCMP_SYS(ftruncate), SCMP_SYS(fallocate), SCMP_SYS(fadvise64), SCMP_SYS(getdents64),
    SCMP_SYS(pipe), SCMP_SYS(pipe2),

    /* Paths. Without links, special files or renaming, nothing that it leaves in a folder can
     * mislead root. */
    SCMP_SYS(open), SCMP_SYS(openat), SCMP_SYS(creat), SCMP_SYS(access), SCMP_SYS(faccessat),
    SCMP_SYS(faccessat2), SCMP_SYS(stat), SCMP_SYS(lstat), SCMP_SYS(newfstatat), SCMP_SYS(statx),
    SCMP_SYS(statfs), SCMP_SYS(readlink), SCMP_SYS(readlinkat), SCMP_SYS(getcwd), SCMP_SYS(chdir),
    SCMP_SYS(fchdir), SCMP_SYS(truncate), SCMP_SYS(unlink), SCMP_SYS(unlinkat), SCMP_SYS(umask),
    SCMP_SYS(utimensat), SCMP_SYS(chmod), SCMP_SYS(fchmod), SCMP_SYS(chown), SCMP_SYS(fchown),
    SCMP_SYS(rmdir),

    /* The sockets that it has: for control, and for the switch, which may connect again. */
    SCMP_SYS(accept), SCMP_SYS(accept4), SCMP_SYS(recvfrom), SCMP_SYS(recvmsg), SCMP_SYS(recvmmsg),
    SCMP_SYS(sendto), SCMP_SYS(sendmsg), SCMP_SYS(sendmmsg), SCMP_SYS(shutdown),
    SCMP_SYS(getsockname), SCMP_SYS(getpeername), SCMP_SYS(getsockopt), SCMP_SYS(setsockopt),

    /* Waiting for events. */
    SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(select), SCMP_SYS(pselect6), SCMP_SYS(epoll_create),
    SCMP_SYS(epoll_create1), SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_wait), SCMP_SYS(epoll_pwait),
    SCMP_SYS(epoll_pwait2), SCMP_SYS(eventfd), SCMP_SYS(eventfd2),

    /* Clocks and timers. */
    SCMP_SYS(clock_gettime), SCMP_SYS(clock_getres), SCMP_SYS(gettimeofday), SCMP_SYS(time),
    SCMP_SYS(times), SCMP_SYS(nanosleep), SCMP_SYS(clock_nanosleep), SCMP_SYS(alarm),
    SCMP_SYS(getitimer), SCMP_SYS(setitimer), SCMP_SYS(timer_create), SCMP_SYS(timer_settime),
    SCMP_SYS(timer_gettime), SCMP_SYS(timer_getoverrun), SCMP_SYS(timer_delete),
    SCMP_SYS(timerfd_create), SCMP_SYS(timerfd_settime), SCMP_SYS(timerfd_gettime),

    /* Signals, which reach only processes of its own user. */
    SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn),
    SCMP_SYS(rt_sigpending), SCMP_SYS(rt_sigsuspend), SCMP_SYS(rt_sigtimedwait),
    SCMP_SYS(rt_sigqueueinfo), SCMP_SYS(rt_tgsigqueueinfo), SCMP_SYS(sigaltstack),
    SCMP_SYS(signalfd4), SCMP_SYS(pause), SCMP_SYS(kill), SCMP_SYS(tkill), SCMP_SYS(tgkill),
    SCMP_SYS(restart_syscall),

    /* Threads, their names and their scheduling. */
    SCMP_SYS(futex), SCMP_SYS(set_robust_list), SCMP_SYS(set_tid_address), SCMP_SYS(rseq),
    SCMP_SYS(arch_prctl), SCMP_SYS(prctl), SCMP_SYS(exit), SCMP_SYS(exit_group), SCMP_SYS(wait4),
    SCMP_SYS(waitid), SCMP_SYS(sched_yield), SCMP_SYS(sched_getaffinity),
    SCMP_SYS(sched_setaffinity), SCMP_SYS(sched_getparam), SCMP_SYS(sched_setparam),
    SCMP_SYS(sched_getscheduler), SCMP_SYS(sched_setscheduler), SCMP_SYS(sched_get_priority_min),
    SCMP_SYS(sched_get_priority_max), SCMP_SYS(getpriority), SCMP_SYS(setpriority),
    SCMP_SYS(getcpu),

    /* Facts about itself and the machine. */
    SCMP_SYS(getpid), SCMP_SYS(getppid), SCMP_SYS(gettid), SCMP_SYS(getpgrp), SCMP_SYS(getpgid),
    SCMP_SYS(getsid), SCMP_SYS(getuid), SCMP_SYS(geteuid), SCMP_SYS(getresuid), SCMP_SYS(getgid),
    SCMP_SYS(getegid), SCMP_SYS(getresgid), SCMP_SYS(getgroups), SCMP_SYS(capget),
    SCMP_SYS(getrlimit), SCMP_SYS(setrlimit), SCMP_SYS(prlimit64), SCMP_SYS(getrusage),
    SCMP_SYS(sysinfo), SCMP_SYS(uname), SCMP_SYS(getrandom),

    /* A further filter, which can only refuse more. */
    SCMP_SYS(seccomp),
};
// clang-format on

/* For isatty(), and for flags of its own descriptors. No device can be given a command. */
static const unsigned long allowed_ioctls[] = {TCGETS,  TIOCGWINSZ, FIONREAD,
                                               FIONBIO, FIOCLEX,    FIONCLEX};

/* Refused like the rest, but not logged, or the kernel's limit on its log would hide those. Healthy
 * functions try these and do without: glibc for each thread, DPDK for syslog, and Suricata for
 * folders that it has already. */
static const int unlogged_calls[] = {SCMP_SYS(clone3), SCMP_SYS(socket), SCMP_SYS(mkdir)};

static const struct {
    enum scmp_filter_attr name;
    uint32_t value;
} attributes[] = {
    {SCMP_FLTATR_ACT_BADARCH, REFUSE}, /* the 32-bit calls, which have other numbers */
    {SCMP_FLTATR_CTL_TSYNC, true},     /* for the threads that run already, too */
    {SCMP_FLTATR_CTL_SSB, true}, /* or some kernels slow it down, against speculative stores */
    {SCMP_FLTATR_API_SYSRAWRC, true},
};

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Each of these returns 0, or a negative errno. */

static int add_allowed(scmp_filter_ctx filter)
{
    int status = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1,
                                  SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));
    for (size_t i = 0; status == 0 && i < COUNT(allowed_calls); i++)
        status = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_calls[i], 0);
    for (size_t i = 0; status == 0 && i < COUNT(allowed_ioctls); i++)
        status = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1,
                                  SCMP_A1(SCMP_CMP_EQ, allowed_ioctls[i], 0));
    return status == 0 ? seccomp_attr_set(filter, SCMP_FLTATR_CTL_LOG, true) : status;
}

static int add_unlogged(scmp_filter_ctx filter)
{
    int status = 0;
    for (size_t i = 0; status == 0 && i < COUNT(unlogged_calls); i++)
        status = seccomp_rule_add(filter, REFUSE, unlogged_calls[i], 0);
    return status;
}

static int load(uint32_t default_action, int (*add_rules)(scmp_filter_ctx filter))
{
    scmp_filter_ctx filter = seccomp_init(default_action);
    int status = filter ? add_rules(filter) : -ENOMEM;
    for (size_t i = 0; status == 0 && i < COUNT(attributes); i++)
        status = seccomp_attr_set(filter, attributes[i].name, attributes[i].value);
    if (status == 0)
        status = seccomp_load(filter);
    seccomp_release(filter);
    return status;
}

bool tdm_syscall_filter_load(struct tdm_error *error)
{
    /* A call must pass both. Where both refuse it, the newer decides whether that is logged. */
    int status = load(REFUSE, add_allowed);
    if (status == 0)
        status = load(SCMP_ACT_ALLOW, add_unlogged);
    return status == 0 || tdm_fail(error, "cannot filter system calls: %s", strerror(-status));
}
