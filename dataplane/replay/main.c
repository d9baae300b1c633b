/* tandem-feed scan CAPTURE [PORTS]: reads a capture through, and prints what it holds as JSON.
 *   PORTS is the JSON that tdm_tunnel_ports_load() takes.
 * tandem-feed run CONFIG: once a line arrives on standard input, sends it through a front end.
 *
 * `run` prints a line of JSON for each step of progress, the last one with "written". Exit status 2
 * means that the capture is at fault. */
#include <errno.h>
#include <rte_ethdev.h>

#include "base/clock.h"
#include "planner.h"
#include "source.h"
#include "window.h"

enum { MBUFS = 3 * TDM_RING_SIZE + TDM_WINDOW_SIZE * TDM_SLOT_FRAMES };

#define PROGRESS_NS (100 * TDM_MILLISECOND)
#define STALL_NS (120 * TDM_SECOND)

static struct tdm_error error;
static struct tdm_source source;
static struct tdm_planner planner;
static struct tdm_window window;
static struct tdm_outbox outbox;
static struct rte_mempool *pool;

/* The next frame, until the window takes it. */
static struct {
    enum tdm_read state;
    bool loaded;
    struct tdm_packet packet;
    struct tdm_entry entry;
} next;

static int fail(int status)
{
    fprintf(stderr, "error: %s\n", error.text);
    return status;
}

static int scan(const char *path, const char *ports_text)
{
    json_t *ports = json_loads(ports_text, 0, NULL);
    bool loaded = ports ? tdm_tunnel_ports_load(&source.ports, ports, &error)
                        : tdm_fail(&error, "the tunnels' ports are not JSON");
    json_decref(ports);
    if (!loaded)
        return fail(1);
    source.capture = tdm_capture_open(path, &error);
    if (!source.capture)
        return fail(2);
    while (next.state == TDM_READ_OK)
        next.state = tdm_source_next(&source, &next.packet, &error);
    if (next.state == TDM_READ_ERROR)
        return fail(2);
    return json_dumpf(tdm_source_report(&source), stdout, 0) == 0 ? 0 : 1;
}

static bool send_message(struct tdm_header header, const uint8_t *body, uint32_t len)
{
    header.path = TDM_PATH_REPLAY;
    header.index = TDM_INDEX_REQUEST;
    struct rte_mbuf *mbuf = tdm_message_create(pool, &header, body, len);
    return mbuf && tdm_outbox_push(&outbox, mbuf); /* the window is smaller than the outbox */
}

/* False if no frame can go in now. */
static bool send_frame(void)
{
    if (!next.loaded && next.state == TDM_READ_OK) {
        next.state = tdm_source_next(&source, &next.packet, &error);
        next.loaded = next.state == TDM_READ_OK;
        if (next.loaded)
            next.entry =
                tdm_planner_plan(&planner, &next.packet, window.tail, source.record.time_ns);
    }
    if (!next.loaded || !tdm_window_has_room(&window, source.record.time_ns) ||
        (next.entry.waits_for_all && window.head != window.tail) ||
        (next.entry.opens && tdm_window_holds(&window, next.entry.old_last)) ||
        (next.entry.waits && tdm_window_awaits(&window, next.entry.after)))
        return false;
    struct tdm_header header = {.kind = TDM_KIND_FRAME,
                                .flags = next.entry.side == TDM_OUTSIDE ? TDM_H_OUTSIDE : 0,
                                .seq = window.tail,
                                .time_ns = source.record.time_ns};
    if (!send_message(header, next.packet.data, next.packet.len))
        return false;
    tdm_window_add(&window, source.record.time_ns, source.record.missing);
    next.loaded = false;
    return true;
}

static bool receive(void)
{
    struct rte_mbuf *mbufs[TDM_BURST];
    uint16_t count = rte_eth_rx_burst(outbox.port, 0, mbufs, TDM_BURST);
    for (unsigned i = 0; i < count; i++) {
        struct tdm_header header;
        if (tdm_message_read(mbufs[i], &header) && header.kind == TDM_KIND_HEARTBEAT)
            send_message(header, NULL, 0); /* the front end may now send more */
        tdm_window_take(&window, mbufs[i]);
    }
    return count > 0;
}

static bool feed(void)
{
    struct tdm_idle idle = {0};
    uint64_t heard_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    uint64_t reported_ns = 0;
    bool end_sent = false;
    while (!window.ended && next.state != TDM_READ_ERROR && !ferror(window.out)) {
        unsigned sent = 0;
        while (sent < TDM_BURST && send_frame())
            sent++;
        if (next.state == TDM_READ_END && window.head == window.tail && !end_sent)
            end_sent = send_message((struct tdm_header){.kind = TDM_KIND_END}, NULL, 0);
        tdm_outbox_flush(&outbox);

        bool heard = receive();
        uint64_t now_ns = tdm_clock_ns(CLOCK_MONOTONIC);
        if (heard)
            heard_ns = now_ns;
        if (now_ns - heard_ns > STALL_NS)
            return tdm_fail(&error, "frame %" PRIu64 " never left the chain", window.done + 1);
        if (now_ns - reported_ns > PROGRESS_NS) {
            reported_ns = now_ns;
            printf("{\"done\": %" PRIu64 "}\n", window.done);
            fflush(stdout);
        }
        tdm_idle_turn(&idle, heard || sent);
    }
    return next.state != TDM_READ_ERROR;
}

static bool fail_to_log(void)
{
    return tdm_fail(&error, "cannot write the dropped packets: %s", strerror(errno));
}

static bool open_log(const char *path)
{
    return !path || (source.unsendable = fopen(path, "we")) || fail_to_log();
}

static bool close_log(void)
{
    return !source.unsendable || fclose(source.unsendable) == 0 || fail_to_log();
}

static bool start(const json_t *config)
{
    source.fix_checksums = json_is_true(json_object_get(config, "fix_checksums"));
    source.capture =
        tdm_capture_open(json_string_value(json_object_get(config, "capture")), &error);
    if (!source.capture || !open_log(json_string_value(json_object_get(config, "unsendable"))) ||
        !tdm_tunnel_ports_load(&source.ports, json_object_get(config, "tunnel_ports"), &error) ||
        !tdm_eal_start(json_object_get(config, "dpdk"), &error))
        return false;
    pool = tdm_pool_create(MBUFS, 0, &error);
    return pool && tdm_planner_init(&planner, config, &error) &&
           tdm_port_start(json_string_value(json_object_get(config, "port")), pool, &outbox.port,
                          &error) &&
           tdm_window_open(&window, json_string_value(json_object_get(config, "output")),
                           json_is_true(json_object_get(config, "nanoseconds")), &error);
}

static int run(const char *path)
{
    json_t *config = tdm_config_load(path, &error);
    if (!config || !start(config))
        return fail(1);
    puts("{\"done\": 0}");
    fflush(stdout);
    if (getchar() == EOF)
        return 1;
    if (!feed() || !tdm_window_close(&window, &error) || !close_log())
        return fail(next.state == TDM_READ_ERROR ? 2 : 1);
    printf("{\"done\": %" PRIu64 ", \"written\": %" PRIu64 "}\n", window.done, window.written);
    return 0;
}

int main(int argc, char **argv)
{
    if ((argc == 3 || argc == 4) && strcmp(argv[1], "scan") == 0)
        return scan(argv[2], argc == 4 ? argv[3] : "{}");
    if (argc == 3 && strcmp(argv[1], "run") == 0)
        return run(argv[2]);
    tdm_fail(&error, "usage: tandem-feed scan CAPTURE [PORTS] | run CONFIG");
    return fail(1);
}
