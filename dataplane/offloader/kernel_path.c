/* Loads the programs of kernel_path.bpf.c, keeps them on the chain's two interfaces, and gives them
 * their routes. They are put there with the first route, so until then they cost nothing. */
#include <errno.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "../edge/registry.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "kernel_maps.h"
#include "route.h"

_Static_assert(sizeof(struct kernel_headers) == sizeof(struct tdm_route_headers) &&
                   (int)KERNEL_ROUTES_MAX == TDM_ROUTES_MAX &&
                   (int)KERNEL_FRAME_MAX == TDM_FRAME_MAX && (int)KERNEL_TAGGED == TDM_TAGGED,
               "kernel_maps.h repeats these");

/* The guard's priority. Within one, the newest filter runs first. */
enum { PRIORITY = 1, VLANS = 4096, ATTEND_MS = 90 };

/* By then, a program that had found a removed route has counted its frame. */
#define SETTLE_NS (2 * TDM_MILLISECOND)
#define RETRY_NS (2 * TDM_SECOND)

struct kernel_path {
    struct tdm_fast_path path;
    char *ports[2];
    bool takes_vlan[VLANS];
    uint32_t handle; /* of its tc filters. Chains that share an interface have different ones */

    struct bpf_object *object;
    int routes, pick, forward;
    volatile struct kernel_shared *shared; /* NULL unless all has been loaded */

    struct tdm_edge_binding bindings[2];
    bool attached;
    uint64_t retry_ns, checked_ns, read_ns;
};

static int say_nothing(enum libbpf_print_level level, const char *format, va_list arguments)
{
    (void)level, (void)format, (void)arguments;
    return 0;
}

static int program_of(const struct kernel_path *kernel, const char *name)
{
    const struct bpf_program *program = bpf_object__find_program_by_name(kernel->object, name);
    return program ? bpf_program__fd(program) : -1;
}

static bool load(struct kernel_path *kernel, const char *file)
{
    struct tdm_error *problem = &kernel->path.problem;
    libbpf_set_print(say_nothing);
    kernel->object = bpf_object__open_file(file, NULL);
    if (!kernel->object)
        return tdm_fail(problem, "cannot read the BPF program %s: %s", file, strerror(errno));
    int status = bpf_object__load(kernel->object);
    if (status != 0)
        return tdm_fail(problem, "the kernel does not load BPF programs: %s", strerror(-status));
    kernel->routes = bpf_object__find_map_fd_by_name(kernel->object, "routes");
    kernel->pick = program_of(kernel, "tandem_pick");
    kernel->forward = program_of(kernel, "tandem_offload");
    void *mapped = mmap(NULL, sizeof *kernel->shared, PROT_READ | PROT_WRITE, MAP_SHARED,
                        bpf_object__find_map_fd_by_name(kernel->object, "shared"), 0);
    if (mapped == MAP_FAILED)
        return tdm_fail(problem, "cannot map a BPF array: %s", strerror(errno));
    kernel->shared = mapped;
    return true;
}

static void open_path(struct tdm_fast_path *path, const json_t *settings)
{
    struct kernel_path *kernel = (struct kernel_path *)path;
    const char *file, *inside, *outside;
    json_t *vlans;
    json_int_t handle;
    if (json_unpack((json_t *)settings, "{s{ss s[ss] so sI}}", "kernel", "programs", &file, "ports",
                    &inside, &outside, "vlans", &vlans, "handle", &handle) != 0 ||
        !(kernel->ports[TDM_INSIDE] = strdup(inside)) ||
        !(kernel->ports[TDM_OUTSIDE] = strdup(outside))) {
        tdm_fail(&path->problem, "the offloader cannot read its settings");
        return;
    }
    kernel->handle = (uint32_t)handle;
    memset(kernel->takes_vlan, json_array_size(vlans) == 0, sizeof kernel->takes_vlan);
    for (size_t i = 0; i < json_array_size(vlans); i++)
        kernel->takes_vlan[(size_t)json_integer_value(json_array_get(vlans, i)) % VLANS] = true;
    load(kernel, file);
}

static void detach_from(const struct kernel_path *kernel, int index)
{
    LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = index, .attach_point = BPF_TC_INGRESS);
    LIBBPF_OPTS(bpf_tc_opts, filter, .priority = PRIORITY, .handle = kernel->handle);
    if (index)
        bpf_tc_detach(&hook, &filter);
}

static void close_path(struct tdm_fast_path *path)
{
    struct kernel_path *kernel = (struct kernel_path *)path;
    if (kernel->shared) {
        kernel->shared->lease_end_ns = 0;
        munmap((void *)kernel->shared, sizeof *kernel->shared);
    }
    for (unsigned side = 0; side < 2; side++) {
        detach_from(kernel, kernel->bindings[side].index);
        free(kernel->ports[side]);
    }
    bpf_object__close(kernel->object);
}

/* The thread stays there. Returns 0 or a negative errno, as do the next two. */
static int enter_namespace(const char *port)
{
    int fd = tdm_edge_namespace(port);
    if (fd < 0)
        return fd;
    int status = setns(fd, CLONE_NEWNET) == 0 ? 0 : -errno;
    close(fd);
    return status;
}

static int read_mtus(struct kernel_path *kernel)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), status = fd < 0 ? -errno : 0;
    for (unsigned side = 0; side < 2 && status == 0; side++) {
        struct ifreq request = {.ifr_ifindex = kernel->bindings[!side].index};
        if (ioctl(fd, SIOCGIFNAME, &request) != 0 || ioctl(fd, SIOCGIFMTU, &request) != 0)
            status = -errno;
        else
            kernel->shared->exits[side].mtu = (uint32_t)request.ifr_mtu;
    }
    if (fd >= 0)
        close(fd);
    return status;
}

/* A tap's guard needs no qdisc, so it may have none. libvirt can replace this kind, but not the
 * clsact that libbpf would add. While the kernel adds it, the tap drops what is sent to it. */
static void add_ingress_qdisc(int index)
{
    struct {
        struct nlmsghdr header;
        struct tcmsg qdisc;
        struct rtattr kind;
        char name[sizeof "ingress"];
    } request = {
        {sizeof request, RTM_NEWQDISC, NLM_F_REQUEST | NLM_F_CREATE | NLM_F_EXCL, 0, 0},
        {.tcm_ifindex = index, .tcm_handle = TC_H_MAJ(TC_H_INGRESS), .tcm_parent = TC_H_INGRESS},
        {RTA_LENGTH(sizeof request.name), TCA_KIND},
        "ingress",
    };
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd >= 0) {
        send(fd, &request, sizeof request, 0);
        close(fd);
    }
}

/* A switch that was killed has left its filter, which does nothing any more. */
static int attach_to(struct kernel_path *kernel, enum tdm_side side)
{
    struct tdm_edge_binding binding = kernel->bindings[side];
    LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = binding.index, .attach_point = BPF_TC_INGRESS);
    LIBBPF_OPTS(bpf_tc_opts, filter, .priority = PRIORITY, .handle = kernel->handle,
                .prog_fd = kernel->forward);
    detach_from(kernel, binding.index);
    kernel->shared->exits[!side].ifindex = (uint32_t)binding.index;
    int status = bpf_tc_attach(&hook, &filter);
    if (status != 0) {
        tdm_edge_while_paused(kernel->ports[side], add_ingress_qdisc);
        status = bpf_tc_attach(&hook, &filter);
    }
    return status == 0 ? tdm_edge_filter(kernel->ports[side], binding, kernel->pick) : status;
}

static bool attach(struct kernel_path *kernel, uint64_t now_ns)
{
    for (unsigned side = 0; side < 2; side++) {
        kernel->bindings[side] = tdm_edge_binding(kernel->ports[side]);
        if (!kernel->bindings[side].index)
            return false;
    }
    int status = enter_namespace(kernel->ports[TDM_INSIDE]);
    for (unsigned side = 0; side < 2 && status == 0; side++)
        status = attach_to(kernel, side);
    if (status == 0)
        status = read_mtus(kernel);
    if (status != 0) {
        kernel->retry_ns = now_ns + RETRY_NS;
        return tdm_fail(&kernel->path.problem, "cannot put a BPF program on a port: %s",
                        strerror(-status));
    }
    kernel->shared->stranded = 0;
    kernel->path.problem.text[0] = 0;
    kernel->attached = true;
    return true;
}

/* After a problem it tries again without waiting for a flow, so that the warning goes. */
static bool ready(struct tdm_fast_path *path, uint64_t now_ns)
{
    struct kernel_path *kernel = (struct kernel_path *)path;
    return kernel->shared && now_ns >= kernel->retry_ns &&
           (!path->problem.text[0] || attach(kernel, now_ns));
}

static struct kernel_key key_of(const struct kernel_path *kernel, const struct tdm_order *order)
{
    struct kernel_key key = {.ifindex = (uint32_t)kernel->bindings[order->route % 2].index};
    memcpy(&key.arriving, &order->arriving, sizeof key.arriving);
    key.arriving.ttl = 0;
    return key;
}

static bool add(struct tdm_fast_path *path, const struct tdm_order *order, uint64_t now_ns)
{
    struct kernel_path *kernel = (struct kernel_path *)path;
    /* The interface's other VLANs may be another chain's, or the host's. */
    if (!kernel->takes_vlan[tdm_get16(order->arriving.tag) % VLANS] ||
        (!kernel->attached && !attach(kernel, now_ns)))
        return false;
    struct kernel_key key = key_of(kernel, order);
    struct kernel_route route = {
        .arriving_ttl = order->arriving.ttl,
        .rewrites = memcmp(&order->arriving, &order->leaving, sizeof order->leaving) != 0,
        .number = order->route};
    memcpy(&route.leaving, &order->leaving, sizeof route.leaving);
    kernel->shared->traffic[order->route].packets = 0;
    kernel->shared->traffic[order->route].bytes = 0;
    return bpf_map_update_elem(kernel->routes, &key, &route, BPF_NOEXIST) == 0;
}

static void remove_route(struct tdm_fast_path *path, const struct tdm_order *order)
{
    const struct kernel_path *kernel = (struct kernel_path *)path;
    struct kernel_key key = key_of(kernel, order);
    bpf_map_delete_elem(kernel->routes, &key);
}

static void remove_all(struct tdm_fast_path *path)
{
    ((struct kernel_path *)path)->shared->lease_end_ns = 0;
    for (unsigned i = 0; i < path->reach; i++) {
        if (path->routes[i].state == TDM_ROUTE_RUNNING)
            remove_route(path, &path->routes[i].order);
    }
}

static bool is_still_attached(struct kernel_path *kernel, uint64_t now_ns)
{
    if (kernel->shared->stranded) {
        kernel->retry_ns = now_ns + RETRY_NS;
        return tdm_fail(&kernel->path.problem,
                        "a port's BPF program has been removed, or another one takes its frames");
    }
    if (now_ns - kernel->checked_ns < ATTEND_MS * TDM_MILLISECOND)
        return true;
    kernel->checked_ns = now_ns;
    for (unsigned side = 0; side < 2; side++) {
        if (tdm_edge_binding(kernel->ports[side]).serial != kernel->bindings[side].serial)
            return false;
    }
    return read_mtus(kernel) == 0;
}

static bool attend(struct tdm_fast_path *path, uint64_t now_ns, uint64_t lease_end_ns)
{
    struct kernel_path *kernel = (struct kernel_path *)path;
    if (!kernel->shared)
        return true;
    bool reads_all = now_ns - kernel->read_ns >= ATTEND_MS * TDM_MILLISECOND, any_runs = false;
    kernel->read_ns = reads_all ? now_ns : kernel->read_ns;
    for (unsigned i = 0; i < path->reach; i++) {
        struct tdm_route *route = &path->routes[i];
        any_runs |= route->state == TDM_ROUTE_RUNNING;
        if (route->state == TDM_ROUTE_ENDING || (route->state == TDM_ROUTE_RUNNING && reads_all))
            tdm_route_note(route, (struct tdm_traffic){kernel->shared->traffic[i].packets,
                                                       kernel->shared->traffic[i].bytes});
        if (route->state == TDM_ROUTE_ENDING && now_ns >= route->removed_ns + SETTLE_NS)
            tdm_route_end(route);
    }
    kernel->attached = kernel->attached && is_still_attached(kernel, now_ns);
    kernel->shared->lease_end_ns = kernel->attached && any_runs ? lease_end_ns : 0;
    return kernel->attached;
}

const struct tdm_fast_path_kind tdm_kernel_path = {
    .path = TDM_PATH_KERNEL,
    .size = sizeof(struct kernel_path),
    .adds_a_second = 16384,
    .attend_ms = ATTEND_MS,
    .busy_ms = SETTLE_NS / TDM_MILLISECOND,
    .open = open_path,
    .close = close_path,
    .ready = ready,
    .add = add,
    .remove = remove_route,
    .remove_all = remove_all,
    .attend = attend,
};
