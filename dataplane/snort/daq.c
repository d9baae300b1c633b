/* SPDX-License-Identifier: GPL-2.0-only */
/* The DAQ module `tandem`, for any Snort 2.9. docs/reference/snort.md gives its variables. */
#include <daq.h>
#include <daq_api.h>
#include <pcap/dlt.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "compiler.h"
#include "connections.h"
#include "letting_go.h"
#include "link/pair.h"
#include "matches.h"
#include "metadata.h"
#include "stamping.h"

#define UNUSED __attribute__((unused))

enum { DEFAULT_FLOWS = 1 << 16 };

struct attachment {
    /* A chain's worker, on a port or on rings, or else a pair of ports. */
    char *worker_config, *dpdk, *ports;
    char *logs; /* the folder of unified2 logs to stamp, or NULL */
    struct tdm_worker *worker;
    struct tdm_pair *pair;
    bool in_path, replay;
    uint16_t hold;
    struct tdm_connections_config following;
    struct tdm_connections *connections; /* only in a chain */
    struct tdm_letting_go *letting_go;   /* or NULL */
    int matches;                         /* a descriptor, or -1 */
    uint64_t timeout_ns;

    DAQ_State state;
    DAQ_Analysis_Func_t analyse;
    void *user;
    bool inspecting;
    bool had_last; /* the latest frame was its flow's last, and the worker will end the flow */
    bool has_shards;
    time_t latest_second;
    DAQ_Stats_t stats;
    uint64_t lost_before;
    struct tdm_error error;
};

static volatile sig_atomic_t breaking;

/* Or NULL. It outlives the attachment, since Snort inspects its last sessions after that. */
static struct tdm_stamping *stamping;

static void stamp_alerts(void)
{
    if (stamping)
        tdm_stamping_catch_up(stamping);
}

/* Snort tests a session's expiry by a frame's whole time, and sweeps the others by its seconds
 * alone. So microseconds that are days ahead end this frame's session and no other. Each leap is
 * longer than the last, which may have set the expiry. Alerts keep only the low 32 bits. */
static suseconds_t next_leap(void)
{
    enum { LEAP_BITS = 37, LEAPS = 1 << 24 };
    static uint32_t leaps;
    return (suseconds_t)(leaps++ % LEAPS + 1) << LEAP_BITS;
}

/* One shard's frames may overtake another's. If Snort's clock goes back to an earlier second, its
 * thresholds and detection filters start counting again. */
static struct timeval time_for(struct attachment *self, const struct tdm_header *header)
{
    enum { OVERTAKING_MAX_SECONDS = 3 };
    time_t seconds = (time_t)(header->time_ns / TDM_SECOND);
    self->has_shards |= header->shard != 0;
    if (self->has_shards && !self->replay && seconds < self->latest_second &&
        self->latest_second - seconds <= OVERTAKING_MAX_SECONDS)
        return (struct timeval){self->latest_second, 0};
    self->latest_second = seconds;
    return (struct timeval){seconds, (suseconds_t)(header->time_ns % TDM_SECOND / 1000)};
}

static DAQ_Verdict show(struct attachment *self, const struct tdm_header *header,
                        const uint8_t *frame, uint32_t len, struct tdm_placing placing)
{
    int side = tdm_header_side(header);
    DAQ_PktHdr_t about = {
        .ts = time_for(self, header),
        .caplen = len,
        .pktlen = len,
        .ingress_index = side,
        .egress_index = self->in_path ? !side : DAQ_PKTHDR_UNKNOWN,
        .ingress_group = DAQ_PKTHDR_UNKNOWN,
        .egress_group = DAQ_PKTHDR_UNKNOWN,
        .address_space_id = placing.space,
    };
    if (placing.expires)
        about.ts.tv_usec += next_leap();
    tdm_metadata_begin(header, frame, placing.space == 0);
    tdm_snort_hooks_1.resumed = !!(header->flags & TDM_H_RESUMED);
    DAQ_Verdict verdict = self->analyse(self->user, &about, frame);
    tdm_metadata_end();
    if (self->connections && tdm_snort_hooks_1.frame_done)
        tdm_snort_hooks_1.frame_done(!!(header->flags & TDM_H_CLOSED));
    return (unsigned)verdict < MAX_DAQ_VERDICT ? verdict : DAQ_VERDICT_BLOCK;
}

/* A rule takes its whole session with it, if there is one. Unless the hooks name a rule, a lone
 * packet counts as a preprocessor's drop. */
static uint8_t cause_of(DAQ_Verdict verdict, const struct tdm_packet *packet)
{
    if (verdict == DAQ_VERDICT_BLACKLIST ||
        (verdict == DAQ_VERDICT_BLOCK && tdm_snort_hooks_1.dropping_rule))
        return TDM_CAUSE_RULE;
    bool segment = tdm_packet_is_tcp(packet) && !(packet->flags & TDM_P_HEAD);
    return verdict == DAQ_VERDICT_BLOCK && segment ? TDM_CAUSE_STREAM_ERROR : TDM_CAUSE_OTHER;
}

static struct tdm_verdict judge(struct attachment *self, const struct tdm_header *header,
                                const struct tdm_packet *packet, struct tdm_placing placing)
{
    static const uint8_t actions[MAX_DAQ_VERDICT] = {
        [DAQ_VERDICT_PASS] = TDM_PASS,       [DAQ_VERDICT_BLOCK] = TDM_DROP,
        [DAQ_VERDICT_REPLACE] = TDM_REPLACE, [DAQ_VERDICT_WHITELIST] = TDM_BYPASS,
        [DAQ_VERDICT_BLACKLIST] = TDM_BLOCK, [DAQ_VERDICT_IGNORE] = TDM_BYPASS,
        [DAQ_VERDICT_RETRY] = TDM_DROP,
    };
    uint64_t refusals = tdm_snort_hooks_1.refusals;
    tdm_snort_hooks_1.dropping_rule = 0;
    self->inspecting = true;
    DAQ_Verdict verdict = show(self, header, packet->data, packet->len, placing);
    self->inspecting = false;
    if (tdm_snort_hooks_1.dropping_rule && self->worker)
        tdm_worker_dropped_by(self->worker, tdm_snort_hooks_1.dropping_rule);
    if (self->matches >= 0 && self->worker)
        tdm_matches_collect(self->matches, self->worker, packet->data, packet->len);

    self->stats.packets_received++;
    self->stats.verdicts[verdict]++;
    if (verdict == DAQ_VERDICT_REPLACE && !self->in_path)
        verdict = DAQ_VERDICT_PASS;
    bool no_room = verdict == DAQ_VERDICT_PASS && tdm_snort_hooks_1.refusals != refusals;
    return (struct tdm_verdict){actions[verdict],
                                no_room ? TDM_CAUSE_MEMORY : cause_of(verdict, packet), self->hold};
}

static struct tdm_verdict inspect(void *context, const struct tdm_header *header, uint8_t *frame,
                                  uint32_t len)
{
    struct attachment *self = context;
    struct tdm_packet packet;
    tdm_packet_parse(&packet, frame, len);
    if (!self->connections)
        return judge(self, header, &packet, (struct tdm_placing){0});

    if (stamping)
        tdm_stamping_note(stamping, header, &packet);
    struct tdm_placing placing = tdm_connections_place(self->connections, header, &packet);
    self->had_last = (header->flags & TDM_H_LAST) && tdm_packet_is_tcp(&packet);
    if (placing.refused)
        return (struct tdm_verdict){.action = TDM_DROP, .cause = placing.cause};
    /* Without the hooks, nothing would end the session of a connection that has been let go. */
    bool may_go = self->letting_go && placing.connection && tdm_snort_hooks_1.frame_done;
    if (may_go && tdm_letting_go_wants_back(self->letting_go, placing.connection, header, &packet))
        return (struct tdm_verdict){.action = TDM_DROP, .cause = TDM_CAUSE_MIDSTREAM};
    if (placing.syn) {
        struct tdm_header back = {.time_ns = header->time_ns,
                                  .flags = ~header->flags & TDM_H_OUTSIDE};
        show(self, &back, placing.syn, placing.syn_len, placing);
        placing.expires = false;
    }
    struct tdm_verdict verdict = judge(self, header, &packet, placing);
    self->had_last &= verdict.action != TDM_BLOCK;
    if (verdict.action == TDM_BLOCK)
        tdm_connections_blocked(&placing);
    else if (self->following.drops_anomalies && (packet.flags & TDM_P_MALFORMED))
        verdict = (struct tdm_verdict){.action = TDM_DROP, .cause = TDM_CAUSE_DECODE_ERROR};
    if (may_go)
        verdict =
            tdm_letting_go_review(self->letting_go, placing.connection, header, &packet, verdict);
    if (placing.connection)
        tdm_metadata_note_places(header, placing.connection);
    tdm_metadata_sweep(header->time_ns);
    return verdict;
}

static uint32_t rules_edition(void *context)
{
    return tdm_letting_go_edition(((struct attachment *)context)->letting_go);
}

static void report(void *context, json_t *out)
{
    const struct attachment *self = context;
    tdm_metadata_report(context, out);
    if (self->letting_go)
        tdm_letting_go_report(self->letting_go, out);
}

static bool flow_ended(void *context, const struct tdm_flow_end *end, uint64_t time_ns)
{
    struct attachment *self = context;
    if (time_ns != UINT64_MAX)
        tdm_metadata_sweep(time_ns);
    if (time_ns != UINT64_MAX || end->key.proto != IPPROTO_TCP)
        return tdm_metadata_release(end, time_ns);
    if (!self->had_last) /* so it is for TDM_H_AFRESH, which inspect() carries out */
        return false;
    self->had_last = false;
    return tdm_connections_forget(self->connections, &end->key) ||
           tdm_metadata_release(end, time_ns);
}

static void shut_down(void *handle)
{
    struct attachment *self = handle;
    tdm_compiler_wait();
    tdm_worker_destroy(self->worker);
    tdm_pair_destroy(self->pair);
    tdm_connections_destroy(self->connections);
    tdm_letting_go_destroy(self->letting_go);
    if (self->matches >= 0)
        close(self->matches);
    free(self->worker_config);
    free(self->dpdk);
    free(self->ports);
    free(self->logs);
    free(self);
}

static bool read_variable(struct attachment *self, const char *key, const char *value)
{
    char **text = strcmp(key, "worker") == 0  ? &self->worker_config
                  : strcmp(key, "dpdk") == 0  ? &self->dpdk
                  : strcmp(key, "ports") == 0 ? &self->ports
                  : strcmp(key, "logs") == 0  ? &self->logs
                                              : NULL;
    if (text && value && *value && !*text)
        return (*text = strdup(value)) || tdm_fail(&self->error, "out of memory");
    if (strcmp(key, "hold") == 0 && value) {
        char *end;
        unsigned long seconds = strtoul(value, &end, 10);
        self->hold = seconds < UINT16_MAX ? (uint16_t)seconds : UINT16_MAX;
        if (end > value && !*end)
            return true;
    }
    if (strcmp(key, "matches") == 0 && value && self->matches < 0 &&
        (self->matches = tdm_matches_open(value)) >= 0)
        return true;
    if (strcmp(key, "holding") == 0 && value && !self->letting_go)
        return (self->letting_go = tdm_letting_go_create(value)) ||
               tdm_fail(&self->error, "out of memory");
    if (strcmp(key, "flows") == 0 && value) {
        char *end;
        unsigned long flows = strtoul(value, &end, 10);
        self->following.capacity = (uint32_t)flows;
        if (!*end && flows > 0 && flows <= TDM_CONNECTIONS_MAX)
            return true;
    }
    bool *flag = strcmp(key, "replay") == 0           ? &self->replay
                 : strcmp(key, "drop-midstream") == 0 ? &self->following.drops_midstream
                 : strcmp(key, "drop-anomalies") == 0 ? &self->following.drops_anomalies
                 : strcmp(key, "drop-evasions") == 0  ? &self->following.drops_evasions
                                                      : NULL;
    if (flag)
        return *flag = true;
    return tdm_fail(&self->error, "the variable %s is unknown, repeated or has a bad value", key);
}

static int initialize(const DAQ_Config_t *config, void **handle, char *message, size_t size)
{
    struct attachment *self = calloc(1, sizeof *self);
    if (!self)
        return DAQ_ERROR_NOMEM;
    self->matches = -1;
    self->following.capacity = DEFAULT_FLOWS;
    self->in_path = config->mode == DAQ_MODE_INLINE;
    self->timeout_ns = config->timeout * TDM_MILLISECOND;
    self->state = DAQ_STATE_INITIALIZED;
    bool valid = true;
    for (const DAQ_Dict *entry = config->values; entry && valid; entry = entry->next)
        valid = read_variable(self, entry->key, entry->value);
    if (valid && (self->worker_config ? self->dpdk || self->ports : !self->dpdk || !self->ports))
        valid = tdm_fail(&self->error, "give it dpdk=ARGUMENTS and ports=A,B, or else worker=FILE");
    if (valid && self->worker_config &&
        !(self->connections = tdm_connections_create(&self->following, &tdm_snort_hooks_1)))
        valid = tdm_fail(&self->error, "out of memory");
    if (valid && self->logs && !stamping &&
        (!(stamping = tdm_stamping_create(self->logs, self->following.capacity)) ||
         atexit(stamp_alerts) != 0))
        valid = tdm_fail(&self->error, "out of memory");
    if (!valid) {
        snprintf(message, size, "%s", self->error.text);
        shut_down(self);
        return DAQ_ERROR_INVAL;
    }
    *handle = self;
    return DAQ_SUCCESS;
}

static struct tdm_pair *start_pair(struct attachment *self, struct tdm_engine engine)
{
    json_t *arguments = json_array();
    char *rest;
    for (char *word = strtok_r(self->dpdk, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        json_array_append_new(arguments, json_string(word));
    char *second = strchr(self->ports, ',');
    if (second)
        *second++ = 0;
    struct tdm_pair *pair =
        tdm_pair_start(arguments, self->ports, second, self->in_path, engine, &self->error);
    json_decref(arguments);
    return pair;
}

static void (*snorts_handler)(int);

static void notice_termination(int number)
{
    snorts_handler(number);
    breaking = 1;
}

/* Snort acts on a signal only when it has a packet, or when acquire() returns. */
static void watch_termination(void)
{
    struct sigaction action;
    if (sigaction(SIGTERM, NULL, &action) != 0 || (action.sa_flags & SA_SIGINFO) ||
        action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
        return;
    snorts_handler = action.sa_handler;
    action.sa_handler = notice_termination;
    sigaction(SIGTERM, &action, NULL);
}

static int start(void *handle)
{
    struct attachment *self = handle;
    struct tdm_engine engine = {.context = self,
                                .logs_flow_ids = stamping != NULL,
                                .expect = tdm_metadata_expect,
                                .inspect = inspect,
                                .flow_ended = flow_ended,
                                .rules_edition = self->letting_go ? rules_edition : NULL,
                                .report = report,
                                .stats = tdm_snort_hooks_1.read_usage ? tdm_metadata_stats : NULL};
    if (!self->worker && !self->pair) { /* DPDK starts only once */
        stamp_alerts(); /* which opens Snort's first log, while this is still root */
        if (self->worker_config)
            self->worker = tdm_worker_start(self->worker_config, engine, &self->error);
        else
            self->pair = start_pair(self, engine);
        if (!self->worker && !self->pair)
            return DAQ_ERROR;
        watch_termination();
    }
    self->state = DAQ_STATE_STARTED;
    return DAQ_SUCCESS;
}

/* A burst is always served whole, so `count` may be passed by up to one. */
static int acquire(void *handle, int count, DAQ_Analysis_Func_t analyse,
                   UNUSED DAQ_Meta_Func_t meta, void *user)
{
    struct attachment *self = handle;
    self->analyse = analyse;
    self->user = user;
    uint64_t first = self->stats.packets_received;
    uint64_t idle_since_ns = 0;
    struct tdm_idle idle = {0};
    while (!breaking && (count <= 0 || self->stats.packets_received - first < (uint64_t)count)) {
        if (self->letting_go)
            tdm_letting_go_follow_rules(self->letting_go, tdm_clock_ns(CLOCK_MONOTONIC));
        bool worked = self->worker ? tdm_worker_poll(self->worker) : tdm_pair_poll(self->pair);
        if (stamping)
            tdm_stamping_poll(stamping);
        /* When this returns, Snort times sessions out by the wall clock: not so in a replay. */
        if (worked || self->replay || !self->timeout_ns)
            idle_since_ns = 0;
        else if (!idle_since_ns)
            idle_since_ns = tdm_clock_ns(CLOCK_MONOTONIC);
        else if (tdm_clock_ns(CLOCK_MONOTONIC) - idle_since_ns >= self->timeout_ns)
            break;
        if (self->worker)
            tdm_worker_rest(self->worker, worked);
        else
            tdm_idle_turn(&idle, worked);
    }
    breaking = 0;
    return DAQ_SUCCESS;
}

static int inject(void *handle, UNUSED const DAQ_PktHdr_t *about, const uint8_t *frame,
                  uint32_t len, int reverse)
{
    struct attachment *self = handle;
    if (!self->inspecting || len < TDM_FRAME_MIN || len > TDM_FRAME_MAX) {
        tdm_fail(&self->error, "only a frame of 14 to 9216 bytes can be sent, during inspection");
        return DAQ_ERROR_INVAL;
    }
    if (self->pair && !tdm_pair_inject(self->pair, frame, len, reverse)) {
        tdm_fail(&self->error, "the port is full");
        return DAQ_ERROR;
    }
    if (self->worker && !self->in_path) {
        tdm_fail(&self->error, "an ids step sends nothing");
        return DAQ_ERROR_NOTSUP;
    }
    if (self->worker)
        tdm_worker_inject(self->worker, frame, len, reverse);
    self->stats.packets_injected++;
    return DAQ_SUCCESS;
}

static int set_filter(void *handle, UNUSED const char *filter)
{
    tdm_fail(&((struct attachment *)handle)->error, "BPF filters are not supported");
    return DAQ_ERROR_NOTSUP;
}

static int break_loop(UNUSED void *handle)
{
    breaking = 1;
    return DAQ_SUCCESS;
}

static int stop(void *handle)
{
    ((struct attachment *)handle)->state = DAQ_STATE_STOPPED;
    return DAQ_SUCCESS;
}

static DAQ_State check_status(void *handle)
{
    return ((struct attachment *)handle)->state;
}

static int get_stats(void *handle, DAQ_Stats_t *stats)
{
    const struct attachment *self = handle;
    *stats = self->stats;
    stats->hw_packets_received = stats->packets_received;
    stats->hw_packets_dropped = self->pair ? tdm_pair_lost(self->pair) - self->lost_before : 0;
    return DAQ_SUCCESS;
}

static void reset_stats(void *handle)
{
    struct attachment *self = handle;
    self->stats = (DAQ_Stats_t){0};
    self->lost_before = self->pair ? tdm_pair_lost(self->pair) : 0;
}

static int get_snaplen(UNUSED void *handle)
{
    return TDM_FRAME_MAX;
}

/* Without a front end, nothing remembers flows, and Snort goes on seeing their packets. */
static uint32_t get_capabilities(void *handle)
{
    uint32_t flows = DAQ_CAPA_WHITELIST | DAQ_CAPA_BLACKLIST;
    return DAQ_CAPA_BLOCK | DAQ_CAPA_REPLACE | DAQ_CAPA_INJECT | DAQ_CAPA_BREAKLOOP |
           DAQ_CAPA_UNPRIV_START | (((struct attachment *)handle)->worker_config ? flows : 0);
}

static int get_datalink_type(UNUSED void *handle)
{
    return DLT_EN10MB;
}

static const char *get_error(void *handle)
{
    return ((struct attachment *)handle)->error.text;
}

static void set_error(void *handle, const char *text)
{
    tdm_fail(&((struct attachment *)handle)->error, "%s", text ? text : "");
}

static int get_device_index(UNUSED void *handle, UNUSED const char *device)
{
    return DAQ_ERROR_NOTSUP;
}

__attribute__((visibility("default"))) const DAQ_Module_t DAQ_MODULE_DATA = {
    .api_version = DAQ_API_VERSION,
    .module_version = 1,
    .name = "tandem",
    .type = DAQ_TYPE_FILE_CAPABLE | DAQ_TYPE_INTF_CAPABLE | DAQ_TYPE_INLINE_CAPABLE |
            DAQ_TYPE_NO_UNPRIV,
    .initialize = initialize,
    .set_filter = set_filter,
    .start = start,
    .acquire = acquire,
    .inject = inject,
    .breakloop = break_loop,
    .stop = stop,
    .shutdown = shut_down,
    .check_status = check_status,
    .get_stats = get_stats,
    .reset_stats = reset_stats,
    .get_snaplen = get_snaplen,
    .get_capabilities = get_capabilities,
    .get_datalink_type = get_datalink_type,
    .get_errbuf = get_error,
    .set_errbuf = set_error,
    .get_device_index = get_device_index,
};
