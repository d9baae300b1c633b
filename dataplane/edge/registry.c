#include "registry.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct entry {
    const char *name;
    struct tdm_interface *interface;
    uint64_t serial;
    struct entry *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *entries;
static uint64_t last_serial;

static struct entry *named(const char *name)
{
    struct entry *entry = entries;
    while (entry && strcmp(entry->name, name) != 0)
        entry = entry->next;
    return entry;
}

static struct entry **link_to(const struct tdm_interface *interface)
{
    struct entry **link = &entries;
    while (*link && (*link)->interface != interface)
        link = &(*link)->next;
    return link;
}

bool tdm_edge_register(const char *name, struct tdm_interface *interface)
{
    struct entry *entry = malloc(sizeof *entry);
    if (!entry)
        return false;
    pthread_mutex_lock(&lock);
    *entry = (struct entry){name, interface, ++last_serial, entries};
    entries = entry;
    pthread_mutex_unlock(&lock);
    return true;
}

void tdm_edge_unregister(const struct tdm_interface *interface)
{
    pthread_mutex_lock(&lock);
    struct entry **link = link_to(interface), *entry = *link;
    if (entry)
        *link = entry->next;
    pthread_mutex_unlock(&lock);
    free(entry);
}

void tdm_edge_bind(struct tdm_interface *interface, int index)
{
    pthread_mutex_lock(&lock);
    tdm_interface_bind(interface, index);
    struct entry *entry = *link_to(interface);
    if (entry)
        entry->serial = ++last_serial;
    pthread_mutex_unlock(&lock);
}

struct tdm_edge_binding tdm_edge_binding(const char *name)
{
    struct tdm_edge_binding binding = {0};
    pthread_mutex_lock(&lock);
    const struct entry *entry = named(name);
    if (entry && tdm_interface_is_bound(entry->interface))
        binding = (struct tdm_edge_binding){entry->interface->index, entry->serial};
    pthread_mutex_unlock(&lock);
    return binding;
}

int tdm_edge_namespace(const char *name)
{
    pthread_mutex_lock(&lock);
    const struct entry *entry = named(name);
    int fd = entry ? fcntl(entry->interface->namespace, F_DUPFD_CLOEXEC, 0) : -1;
    int result = fd >= 0 ? fd : entry ? -errno : -ENODEV;
    pthread_mutex_unlock(&lock);
    return result;
}

void tdm_edge_while_paused(const char *name, void (*change)(int index))
{
    pthread_mutex_lock(&lock);
    const struct entry *entry = named(name);
    if (entry)
        tdm_interface_while_paused(entry->interface, change);
    pthread_mutex_unlock(&lock);
}

int tdm_edge_filter(const char *name, struct tdm_edge_binding binding, int program)
{
    pthread_mutex_lock(&lock);
    const struct entry *entry = named(name);
    int status = entry && entry->serial == binding.serial && binding.index ? 0 : -ENODEV;
    if (status == 0)
        status = tdm_interface_filter(entry->interface, program);
    pthread_mutex_unlock(&lock);
    return status;
}
