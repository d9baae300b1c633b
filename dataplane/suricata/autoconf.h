/* SPDX-License-Identifier: GPL-2.0-only */
/* Stands in for the header that Suricata's configure script writes, with only what its other
 * headers need on Debian. layout.c checks the result against the running binary. */
#pragma once

#define CLS 64
#define CAPTURE_OFFLOAD 1
#define PACKAGE_VERSION TDM_SURICATA_VERSION
#define PCRE2_CODE_UNIT_WIDTH 8

#define HAVE_ARPA_INET_H 1
#define HAVE_ASSERT_H 1
#define HAVE_CTYPE_H 1
#define HAVE_DIRENT_H 1
#define HAVE_ERRNO_H 1
#define HAVE_FCNTL_H 1
#define HAVE_INTTYPES_H 1
#define HAVE_LIMITS_H 1
#define HAVE_NETDB_H 1
#define HAVE_NETINET_IN_H 1
#define HAVE_PCAP_H 1
#define HAVE_POLL_H 1
#define HAVE_PTHREAD_H 1
#define HAVE_SCHED_H 1
#define HAVE_SIGNAL_H 1
#define HAVE_STDARG_H 1
#define HAVE_STDBOOL_H 1
#define HAVE_STDDEF_H 1
#define HAVE_STDINT_H 1
#define HAVE_STDIO_H 1
#define HAVE_STDLIB_H 1
#define HAVE_STRINGS_H 1
#define HAVE_STRING_H 1
#define HAVE_SYSLOG_H 1
#define HAVE_SYS_PRCTL_H 1
#define HAVE_SYS_SOCKET_H 1
#define HAVE_SYS_STAT_H 1
#define HAVE_SYS_SYSCALL_H 1
#define HAVE_SYS_TIME_H 1
#define HAVE_SYS_TYPES_H 1
#define HAVE_TIME_H 1
#define HAVE_UNISTD_H 1
#define HAVE_FWRITE_UNLOCKED 1
#define HAVE_MEMRCHR 1
#define HAVE_PTHREAD_SPIN_UNLOCK 1
#define HAVE_STRPTIME 1
#define TLS_C11 1
