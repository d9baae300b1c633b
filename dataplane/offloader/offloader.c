#include "offloader.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "route.h"

enum { POLLER, THREAD, MAILBOX_BYTES = 2 << 20, MESSAGES_A_TURN = 256, FEW_ROUTES = 256 };

/* One shard of the front end. Each has its own routes, though all draw on one range of numbers. */
struct client {
    uint64_t id, lease_end_ns;
    unsigned running;
    uint8_t tallies[TDM_FRAME_MAX];
    uint32_t tallies_len;
};

struct tdm_offloader {
    pthread_t thread;
    int mailbox[2];
    _Atomic int answers_waiting;

    char *settings_path;
    struct stat settings_file;
    json_t *settings;
    struct tdm_fast_path *path; /* NULL without settings */
    struct tdm_route routes[TDM_ROUTES_MAX];
    unsigned running, ending;

    uint64_t id, now_ns;
    uint64_t adds_paid_until_ns; /* bounds the rate of new routes */
    struct client clients[TDM_HEADER_SHARDS];
};

static void answer(struct tdm_offloader *offloader, unsigned shard, struct tdm_header header,
                   const void *body, size_t len)
{
    uint8_t head[TDM_HEADER_LEN];
    header.path = TDM_PATH_OFFLOADER;
    header.shard = (uint8_t)shard;
    header.index = TDM_INDEX_ANSWER;
    header.flow_id = offloader->id;
    tdm_header_write(head, &header);
    struct iovec parts[] = {{head, sizeof head}, {(void *)body, len}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    if (sendmsg(offloader->mailbox[THREAD], &message, MSG_NOSIGNAL) > 0)
        offloader->answers_waiting++;
}

static void send_tallies(struct tdm_offloader *offloader, unsigned shard)
{
    struct client *client = &offloader->clients[shard];
    if (client->tallies_len)
        answer(offloader, shard, (struct tdm_header){.kind = TDM_KIND_TALLIES}, client->tallies,
               client->tallies_len);
    client->tallies_len = 0;
}

static void add_tally(struct tdm_offloader *offloader, unsigned shard,
                      const struct tdm_order *order, enum tdm_tally_state state,
                      struct tdm_traffic traffic)
{
    struct client *client = &offloader->clients[shard];
    if (client->tallies_len + TDM_TALLY_LEN > sizeof client->tallies)
        send_tallies(offloader, shard);
    struct tdm_tally tally = {order->route, (uint8_t)state, (uint8_t)offloader->path->kind->path,
                              order->serial, traffic};
    tdm_tally_write(client->tallies + client->tallies_len, &tally);
    client->tallies_len += TDM_TALLY_LEN;
}

static void tally_changes(struct tdm_offloader *offloader)
{
    offloader->running = offloader->ending = 0;
    for (unsigned shard = 0; shard < TDM_HEADER_SHARDS; shard++)
        offloader->clients[shard].running = 0;
    for (unsigned i = 0; i < offloader->path->reach; i++) {
        struct tdm_route *route = &offloader->routes[i];
        if (route->changed)
            add_tally(offloader, route->shard, &route->order,
                      route->state == TDM_ROUTE_ENDED ? TDM_TALLY_ENDED : TDM_TALLY_RUNNING,
                      route->traffic);
        route->changed = false;
        offloader->clients[route->shard].running += route->state == TDM_ROUTE_RUNNING;
        offloader->running += route->state == TDM_ROUTE_RUNNING;
        offloader->ending += route->state == TDM_ROUTE_ENDING;
    }
    for (unsigned shard = 0; shard < TDM_HEADER_SHARDS; shard++)
        send_tallies(offloader, shard);
}

static void note_removal(struct tdm_offloader *offloader, struct tdm_route *route)
{
    route->state = TDM_ROUTE_ENDING;
    route->removed_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    offloader->clients[route->shard].running--;
    offloader->running--;
}

static void remove_one(struct tdm_offloader *offloader, struct tdm_route *route)
{
    offloader->path->kind->remove(offloader->path, &route->order);
    note_removal(offloader, route);
}

static void remove_all(struct tdm_offloader *offloader)
{
    if (!offloader->running)
        return;
    offloader->path->kind->remove_all(offloader->path);
    offloader->path->hurried = true;
    for (unsigned i = 0; i < offloader->path->reach; i++) {
        if (offloader->routes[i].state == TDM_ROUTE_RUNNING)
            note_removal(offloader, &offloader->routes[i]);
    }
}

static void remove_those_of(struct tdm_offloader *offloader, unsigned shard)
{
    const struct client *client = &offloader->clients[shard];
    if (client->running == offloader->running)
        remove_all(offloader);
    for (unsigned i = 0; client->running && i < offloader->path->reach; i++) {
        struct tdm_route *route = &offloader->routes[i];
        if (route->state == TDM_ROUTE_RUNNING && route->shard == shard) {
            remove_one(offloader, route);
            offloader->path->hurried = true;
        }
    }
}

/* Ends the routes of shards that have gone silent. Returns when the next one's would be due. */
static uint64_t follow_leases(struct tdm_offloader *offloader)
{
    uint64_t first_end_ns = 0;
    for (unsigned shard = 0; shard < TDM_HEADER_SHARDS; shard++) {
        const struct client *client = &offloader->clients[shard];
        if (client->running && offloader->now_ns >= client->lease_end_ns)
            remove_those_of(offloader, shard);
        if (client->running && (!first_end_ns || client->lease_end_ns < first_end_ns))
            first_end_ns = client->lease_end_ns;
    }
    return first_end_ns;
}

/* A second's worth may come at once. */
static bool may_add(struct tdm_offloader *offloader)
{
    uint64_t paid_ns = offloader->adds_paid_until_ns;
    paid_ns = paid_ns > offloader->now_ns ? paid_ns : offloader->now_ns;
    if (paid_ns - offloader->now_ns >= TDM_SECOND)
        return false;
    offloader->adds_paid_until_ns = paid_ns + TDM_SECOND / offloader->path->kind->adds_a_second;
    return true;
}

static bool add(struct tdm_offloader *offloader, unsigned shard, const struct tdm_order *order)
{
    struct tdm_fast_path *path = offloader->path;
    struct tdm_route *route = &offloader->routes[order->route];
    if (route->state != TDM_ROUTE_ENDED || !may_add(offloader) ||
        !path->kind->ready(path, offloader->now_ns) ||
        !path->kind->add(path, order, offloader->now_ns))
        return false;
    *route = (struct tdm_route){
        .order = *order, .shard = (uint8_t)shard, .state = TDM_ROUTE_RUNNING, .changed = true};
    path->reach = order->route < path->reach ? path->reach : order->route + 1u;
    offloader->clients[shard].running++;
    offloader->running++;
    return true;
}

/* Whatever makes one shard take all flows back is true of the others, so that order is for all. */
static void obey(struct tdm_offloader *offloader, unsigned shard, const struct tdm_order *order)
{
    struct tdm_route *route = &offloader->routes[order->route];
    bool known =
        route->order.action && route->shard == shard && route->order.serial == order->serial;
    offloader->path->hurried |= order->urgent;
    if (order->action == TDM_ORDER_REMOVE_ALL) {
        remove_all(offloader);
    } else if (!known && order->action == TDM_ORDER_REMOVE) {
        add_tally(offloader, shard, order, TDM_TALLY_ENDED, (struct tdm_traffic){0});
    } else if (!known) {
        if (!add(offloader, shard, order))
            add_tally(offloader, shard, order, TDM_TALLY_REFUSED, (struct tdm_traffic){0});
    } else if (order->action == TDM_ORDER_REMOVE && route->state == TDM_ROUTE_RUNNING) {
        remove_one(offloader, route);
    } else {
        route->changed = true; /* its last tally may have been lost */
    }
}

static void close_path(struct tdm_offloader *offloader)
{
    if (!offloader->path)
        return;
    remove_all(offloader);
    offloader->path->kind->attend(offloader->path, offloader->now_ns, 0);
    for (unsigned i = 0; i < offloader->path->reach; i++) {
        if (offloader->routes[i].state != TDM_ROUTE_ENDED)
            tdm_route_end(&offloader->routes[i]);
    }
    tally_changes(offloader);
    offloader->path->kind->close(offloader->path);
    free(offloader->path);
    offloader->path = NULL;
    memset(offloader->routes, 0, sizeof offloader->routes);
}

static void open_path(struct tdm_offloader *offloader)
{
    const struct tdm_fast_path_kind *kind =
        json_object_get(offloader->settings, "kernel") ? &tdm_kernel_path : &tdm_switch_path;
    offloader->path = calloc(1, kind->size);
    if (!offloader->path)
        return;
    *offloader->path = (struct tdm_fast_path){.kind = kind, .routes = offloader->routes, .fd = -1};
    kind->open(offloader->path, offloader->settings);
}

/* The file is replaced whole, never changed. */
static void follow_settings(struct tdm_offloader *offloader)
{
    struct stat file, *last = &offloader->settings_file;
    if (stat(offloader->settings_path, &file) != 0 ||
        (file.st_ino == last->st_ino &&
         memcmp(&file.st_mtim, &last->st_mtim, sizeof file.st_mtim) == 0))
        return;
    *last = file;
    json_t *settings = json_load_file(offloader->settings_path, 0, NULL);
    if (!settings || json_equal(settings, offloader->settings)) {
        json_decref(settings);
        return;
    }
    close_path(offloader);
    json_decref(offloader->settings);
    offloader->settings = settings;
    open_path(offloader);
}

static void make_offer(struct tdm_offloader *offloader, unsigned shard)
{
    struct tdm_fast_path *path = offloader->path;
    bool ready = path && path->kind->ready(path, offloader->now_ns);
    const char *problem = path ? path->problem.text : "the offloader cannot read its settings";
    struct tdm_header header = {.kind = TDM_KIND_OFFER, .mark = ready ? path->kind->path : 0};
    answer(offloader, shard, header, problem, strlen(problem));
}

static void take_message(struct tdm_offloader *offloader, const uint8_t *message, uint32_t len)
{
    struct tdm_header header;
    if (!tdm_header_read(&header, message, len) || header.path != TDM_PATH_OFFLOADER)
        return;
    unsigned shard = header.shard;
    struct client *client = &offloader->clients[shard];
    if (header.flow_id != client->id)
        remove_those_of(offloader, shard);
    client->id = header.flow_id;
    client->lease_end_ns = offloader->now_ns + TDM_OFFLOAD_LEASE_MS * TDM_MILLISECOND;
    if (header.kind == TDM_KIND_HEARTBEAT)
        make_offer(offloader, shard);
    if (header.kind != TDM_KIND_ORDERS || !offloader->path)
        return;
    struct tdm_order order;
    for (uint32_t at = TDM_HEADER_LEN;
         at + TDM_ORDER_LEN <= len && tdm_order_read(&order, message + at); at += TDM_ORDER_LEN)
        obey(offloader, shard, &order);
}

/* False once the poller's end has been closed. */
static bool take_messages(struct tdm_offloader *offloader)
{
    uint8_t message[TDM_MESSAGE_MAX];
    for (unsigned i = 0; i < MESSAGES_A_TURN; i++) {
        ssize_t len = recv(offloader->mailbox[THREAD], message, sizeof message, 0);
        if (len <= 0)
            return len < 0;
        take_message(offloader, message, (uint32_t)len);
    }
    return true;
}

static void wait_for_work(const struct tdm_offloader *offloader)
{
    const struct tdm_fast_path *path = offloader->path;
    struct pollfd fds[] = {
        {.fd = offloader->mailbox[THREAD], .events = POLLIN},
        {.fd = path ? path->fd : -1,
         .events = POLLIN | (path && path->wants_to_write ? POLLOUT : 0)},
    };
    int milliseconds = -1;
    if (path && (offloader->ending || path->has_gathered))
        milliseconds = path->kind->busy_ms;
    else if (path && offloader->running)
        milliseconds = path->kind->attend_ms;
    poll(fds, 2, milliseconds);
}

static void *run(void *argument)
{
    struct tdm_offloader *offloader = argument;
    for (bool open = true; open;) {
        wait_for_work(offloader);
        offloader->now_ns = tdm_clock_ns(CLOCK_MONOTONIC);
        follow_settings(offloader);
        open = take_messages(offloader);
        struct tdm_fast_path *path = offloader->path;
        if (!path)
            continue;
        bool sound = path->kind->attend(path, offloader->now_ns, follow_leases(offloader));
        path->hurried = false;
        if (!sound)
            remove_all(offloader);
        tally_changes(offloader);
        /* A turn looks at every route, so with many it lets some orders gather: for up to 4 ms. */
        if (path->reach >= FEW_ROUTES)
            clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){.tv_nsec = 500L * path->reach},
                            NULL);
    }
    close_path(offloader);
    return NULL;
}

static void destroy(struct tdm_offloader *offloader)
{
    int error = errno;
    for (unsigned end = 0; end < 2; end++) {
        if (offloader->mailbox[end] >= 0)
            close(offloader->mailbox[end]);
    }
    json_decref(offloader->settings);
    free(offloader->settings_path);
    free(offloader);
    errno = error;
}

/* The switch's signals are for its own threads. */
static bool start_thread(struct tdm_offloader *offloader)
{
    sigset_t all, earlier;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &earlier);
    int status = pthread_create(&offloader->thread, NULL, run, offloader);
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
    if (status == 0)
        pthread_setname_np(offloader->thread, "offloader");
    errno = status;
    return status == 0;
}

struct tdm_offloader *tdm_offloader_start(const char *settings_path)
{
    struct tdm_offloader *offloader = calloc(1, sizeof *offloader);
    if (!offloader)
        return NULL;
    offloader->mailbox[POLLER] = offloader->mailbox[THREAD] = -1;
    bool ready = (offloader->settings_path = strdup(settings_path)) &&
                 getrandom(&offloader->id, sizeof offloader->id, 0) > 0 &&
                 socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0,
                            offloader->mailbox) == 0;
    offloader->id |= 1;
    for (unsigned end = 0; ready && end < 2; end++) /* with less, orders are only repeated more */
        setsockopt(offloader->mailbox[end], SOL_SOCKET, SO_SNDBUFFORCE, &(int){MAILBOX_BYTES},
                   sizeof(int));
    if (ready && start_thread(offloader))
        return offloader;
    destroy(offloader);
    return NULL;
}

void tdm_offloader_stop(struct tdm_offloader *offloader)
{
    shutdown(offloader->mailbox[POLLER], SHUT_RDWR);
    pthread_join(offloader->thread, NULL);
    destroy(offloader);
}

void tdm_offloader_give(struct tdm_offloader *offloader, const void *message, uint32_t len)
{
    if (len) /* an empty one would read as the end */
        send(offloader->mailbox[POLLER], message, len, MSG_NOSIGNAL);
}

uint32_t tdm_offloader_take(struct tdm_offloader *offloader, void *message, uint32_t room)
{
    offloader->answers_waiting--;
    ssize_t len = recv(offloader->mailbox[POLLER], message, room, 0);
    return len > 0 ? (uint32_t)len : 0;
}

bool tdm_offloader_has_answer(const struct tdm_offloader *offloader)
{
    return atomic_load_explicit(&offloader->answers_waiting, memory_order_relaxed) > 0;
}
