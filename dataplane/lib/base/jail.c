#include "base/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { X32_CALLS = 0x40000000 };

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define FAIL(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define REFUSE(call, error) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), FAIL(error)
#define DENY(call) REFUSE(call, EPERM)

/* Without links, special files or renaming, nothing that it leaves in a folder can mislead root.
 * glibc falls back from clone3, whose flags a filter cannot read, to clone. */
// clang-format off
static struct sock_filter filter[] = {
    LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0), FAIL(ENOSYS),
    LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, X32_CALLS, 0, 1), FAIL(ENOSYS),
    DENY(execve), DENY(execveat), DENY(fork), DENY(vfork), REFUSE(clone3, ENOSYS),
    DENY(socket), DENY(socketpair), DENY(connect),
    DENY(ptrace), DENY(process_vm_readv), DENY(process_vm_writev), DENY(pidfd_getfd),
    DENY(unshare), DENY(setns), DENY(mount), DENY(chroot),
    DENY(link), DENY(linkat), DENY(symlink), DENY(symlinkat), DENY(mknod), DENY(mknodat),
    DENY(mkdir), DENY(mkdirat), DENY(rename), DENY(renameat), DENY(renameat2),
    DENY(bpf), DENY(perf_event_open), DENY(userfaultfd), DENY(io_uring_setup),
    DENY(keyctl), DENY(add_key), DENY(request_key), DENY(shmget), DENY(msgget), DENY(semget),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
    LOAD(args[0]), BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 1, 0), FAIL(EPERM),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};
// clang-format on

/* Makes the folders that lead to `path`, and a folder or a file there. */
static bool make_way(char *path, bool is_folder)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        bool there = mkdir(path, 0755) == 0 || errno == EEXIST;
        *slash = '/';
        if (!there)
            return false;
    }
    return (is_folder ? mkdir(path, 0755) : mknod(path, S_IFREG, 0)) == 0 || errno == EEXIST;
}

static bool show(const char *root, const json_t *paths, unsigned long flags,
                 struct tdm_error *error)
{
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        char target[PATH_MAX];
        struct stat about;
        if (!path || snprintf(target, sizeof target, "%s%s", root, path) >= (int)sizeof target)
            return tdm_fail(error, "a path in the jail is not valid");
        if (stat(path, &about) != 0 || !make_way(target, S_ISDIR(about.st_mode)) ||
            mount(path, target, NULL, MS_BIND, NULL) != 0 ||
            mount(NULL, target, NULL, MS_BIND | MS_REMOUNT | MS_NOSUID | flags, NULL) != 0)
            return tdm_fail(error, "cannot keep %s in view: %s", path, strerror(errno));
    }
    return true;
}

static bool become(uid_t user, gid_t group, bool tied)
{
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    return setgroups(0, NULL) == 0 && setresgid(group, group, group) == 0 &&
           setresuid(user, user, user) == 0 &&
           (!tied || prctl(PR_SET_PDEATHSIG, SIGKILL) == 0) && /* a change of user clears it */
           prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                   SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) == 0;
}

bool tdm_jail_enter(const json_t *settings, struct tdm_error *error)
{
    const char *root;
    json_int_t user, group;
    json_t *readable, *writable;
    int tied;
    if (!settings)
        return true;
    if (json_unpack((json_t *)settings, "{ss sI sI so so sb}", "root", &root, "user", &user,
                    "group", &group, "read", &readable, "write", &writable, "tied", &tied) != 0)
        return tdm_fail(error, "the jail's settings are not valid");
    if (mount("tandem", root, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0755,size=1m") != 0)
        return tdm_fail(error, "cannot make a jail: %s", strerror(errno));
    mode_t mask = umask(022);
    bool shown =
        show(root, readable, MS_RDONLY, error) && show(root, writable, MS_NODEV | MS_NOEXEC, error);
    umask(mask);
    return shown &&
           ((chroot(root) == 0 && chdir("/") == 0 && become((uid_t)user, (gid_t)group, tied)) ||
            tdm_fail(error, "cannot give up root: %s", strerror(errno)));
}
