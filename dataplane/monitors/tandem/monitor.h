/* Tandem's interface for monitors: your own stateful functions, which a `monitor` step loads as
 * shared objects. docs/reference/monitor.md is the guide.
 *
 * A monitor only watches. All of its code runs in the front end's packet loop, on one thread, so it
 * needs no locks and must not block. Whatever an event points to lasts until the handler returns.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TDM_MONITOR_VERSION = 1 };
enum { TDM_COMMUNITY_ID_SIZE = 31 };

enum tdm_event_type {
    TDM_EVENT_START,  /* a flow of any protocol has been seen for the first time */
    TDM_EVENT_PACKET, /* any packet of a flow, before the other events that it causes */
    TDM_EVENT_STATE,  /* one end of a TCP connection has changed its state */
    /* A SYN, a FIN or bytes that had been sent before. One segment may raise several. */
    TDM_EVENT_RETRANSMISSION,
    TDM_EVENT_DATA, /* the next bytes of a reassembled TCP stream */
    TDM_EVENT_END,  /* both FINs are acknowledged, the flow has ended, or the monitor stops */
    TDM_EVENTS_BUILT_IN,
};

/* The client is the end that opened the flow. */
enum tdm_peer { TDM_CLIENT, TDM_SERVER };
enum { TDM_FROM_CLIENT = 1, TDM_FROM_SERVER = 2, TDM_WHOLE_FLOW = 3 };

/* RFC 9293's, on the assumption that each segment that is seen also arrives. */
enum tdm_tcp_state {
    TDM_CLOSED,
    TDM_LISTEN,
    TDM_SYN_SENT,
    TDM_SYN_RECEIVED,
    TDM_ESTABLISHED,
    TDM_FIN_WAIT_1,
    TDM_FIN_WAIT_2,
    TDM_CLOSE_WAIT,
    TDM_CLOSING,
    TDM_LAST_ACK,
    TDM_TIME_WAIT,
};

struct tdm_connection {
    uint64_t id;                /* the flow's, as in `tandem flows` */
    uint64_t first_ns, last_ns; /* since 1970 */
    uint8_t family, proto;      /* 4 or 6; the IP protocol */
    uint16_t vlan;              /* the outermost, or 0 */
    bool reset;
    bool has_community_id; /* never in the first release, whose structure ends before it */
    struct {
        uint8_t address[16]; /* IPv4 fills the first four bytes */
        uint16_t port;       /* TCP and UDP only */
        enum tdm_tcp_state state;
        uint64_t packets, bytes; /* that it has sent */
    } peers[2];
    void *state; /* the module's `state_size` bytes, which start as zeros */
    char community_id[TDM_COMMUNITY_ID_SIZE];
};

struct tdm_event {
    int type; /* a built-in one, or what tdm_monitor_define() returned */
    const struct tdm_connection *connection;
    enum tdm_peer peer; /* the sender; for TDM_EVENT_STATE, the end whose state has changed */
    uint64_t time_ns;

    /* The packet that caused the event, from its Ethernet header. NULL if none did. */
    const uint8_t *frame;
    uint32_t frame_len;
    uint16_t l3, l4;
    uint8_t tcp_flags;

    /* The packet's payload, the repeated bytes, or the new bytes. */
    const uint8_t *data;
    uint32_t len;
    uint64_t offset;        /* of repeated or new bytes, in their stream */
    uint64_t missing;       /* TDM_EVENT_DATA: bytes just before these that were never seen */
    const uint8_t *earlier; /* TDM_EVENT_RETRANSMISSION: the first copy, if it is still held */
    enum tdm_tcp_state was; /* TDM_EVENT_STATE */
};

struct tdm_monitor;
typedef void tdm_handler_fn(struct tdm_monitor *monitor, const struct tdm_event *event);
typedef bool tdm_filter_fn(const struct tdm_event *event);

/* Every module defines `tdm_module`. */
struct tdm_module {
    unsigned version;  /* TDM_MONITOR_VERSION */
    size_t state_size; /* for each flow; at most 65,536 */
    /* Returns NULL, or why the module cannot run. */
    const char *(*start)(struct tdm_monitor *monitor);
    void (*stop)(struct tdm_monitor *monitor); /* optional; after the last event */
};
extern __attribute__((visibility("default"))) const struct tdm_module tdm_module;

/* A module that relates no flow to another may also define this as true. Each of `front_cores` then
 * runs an instance of it, with its own variables, for the flows of that shard. The instances run at
 * the same time, and share the libraries that they call. */
extern __attribute__((visibility("default"))) const bool tdm_module_per_shard;

/* Use the functions below, and not these members. */
struct tdm_monitor {
    void (*on)(struct tdm_monitor *, int, tdm_handler_fn *);
    int (*define)(struct tdm_monitor *, int, tdm_filter_fn *);
    uint64_t *(*counter)(struct tdm_monitor *, const char *);
    const char *(*option)(struct tdm_monitor *, const char *);
    void (*ignore)(struct tdm_monitor *, unsigned);
    void (*log)(struct tdm_monitor *, const char *, va_list);
};

/* The first three are for `start` alone. If one is misused, the step does not start. */

/* Gives an event its one handler. Streams are reassembled only if an event needs them. */
static inline void tdm_monitor_on(struct tdm_monitor *monitor, int type, tdm_handler_fn *handler)
{
    monitor->on(monitor, type, handler);
}

/* A new event, raised after each of type `base` that passes the filter. There may be 32. */
static inline int tdm_monitor_define(struct tdm_monitor *monitor, int base, tdm_filter_fn *filter)
{
    return monitor->define(monitor, base, filter);
}

/* A count that `tandem status` shows. There may be 32, each named by up to 32 of a-z, 0-9 and _. */
static inline uint64_t *tdm_monitor_counter(struct tdm_monitor *monitor, const char *name)
{
    return monitor->counter(monitor, name);
}

/* One of the step's `options`, or NULL. Copy it if it is needed after `start`. */
static inline const char *tdm_monitor_option(struct tdm_monitor *monitor, const char *name)
{
    return monitor->option(monitor, name);
}

/* From a handler: switches off the packet, retransmission and data events of one sender in this
 * flow, and its reassembly. With both off, only TDM_EVENT_END is still raised. */
static inline void tdm_monitor_ignore(struct tdm_monitor *monitor, unsigned senders)
{
    monitor->ignore(monitor, senders);
}

/* Adds a line of up to 8,191 bytes to the step's log. A longer one is counted as lost. */
__attribute__((format(printf, 2, 3))) static inline void
tdm_monitor_log(struct tdm_monitor *monitor, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    monitor->log(monitor, format, arguments);
    va_end(arguments);
}
