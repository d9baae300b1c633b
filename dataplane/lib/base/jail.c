#include "base/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/syscall_filter.h"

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
    return setgroups(0, NULL) == 0 && setresgid(group, group, group) == 0 &&
           setresuid(user, user, user) == 0 &&
           (!tied || prctl(PR_SET_PDEATHSIG, SIGKILL) == 0); /* a change of user clears it */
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
    if (!shown)
        return false;
    if (chroot(root) != 0 || chdir("/") != 0 || !become((uid_t)user, (gid_t)group, tied))
        return tdm_fail(error, "cannot give up root: %s", strerror(errno));
    return tdm_syscall_filter_load(error);
}
