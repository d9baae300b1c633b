/* The seccomp filter of a jailed function: an allow list of system calls. */
#pragma once

#include "base/error.h"

/* From here on, no thread can start a program or a process, open a socket, trace, change its
 * namespaces, or make a link, a folder or a special file, or rename one. A call that is not on the
 * list fails with ENOSYS, and the kernel logs it unless healthy functions try it too. */
bool tdm_syscall_filter_load(struct tdm_error *error);
