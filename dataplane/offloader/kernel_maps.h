/* What kernel_path.c shares with its BPF programs. */
#pragma once

#include <linux/types.h>

enum { KERNEL_ROUTES_MAX = 8192, KERNEL_FRAME_MAX = 9216, KERNEL_TAGGED = 0x1000 };

/* The same as struct tdm_route_headers, whose header BPF cannot include. */
struct kernel_headers {
    __u8 macs[12];
    __be16 tag;
    __be16 addresses[2][8];
    __be16 ports[2];
    __u8 family, proto, ttl, zero;
};

struct kernel_key {
    __u32 ifindex;
    struct kernel_headers arriving; /* with a TTL of 0 */
    __u16 zero;
};

struct kernel_route {
    struct kernel_headers leaving;
    __u8 arriving_ttl; /* 0 for any */
    __u8 rewrites;
    __u32 number;
};

/* The one entry of an array that both have mapped. */
struct kernel_shared {
    __u64 lease_end_ns; /* no frame is taken after this */
    __u64 stranded; /* frames that were taken from the switch, but never reached the tc program */
    struct {
        __u32 ifindex, mtu;
    } exits[2]; /* by the side that the frames come from */
    struct {
        __u64 packets, bytes;
    } traffic[KERNEL_ROUTES_MAX];
};
