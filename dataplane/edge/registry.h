/* The switch's kernel ports by name, for threads other than their pollers.
 *
 * A port can be bound anew or closed at any moment, so those threads never hold one. */
#pragma once

#include "interface.h"

/* Which interface a port is on. */
struct tdm_edge_binding {
    int index;       /* 0 for none */
    uint64_t serial; /* changes whenever the port is bound */
};

/* `name` is the DPDK device's, and must outlast the entry. False if there is no memory. */
bool tdm_edge_register(const char *name, struct tdm_interface *interface);
void tdm_edge_unregister(const struct tdm_interface *interface);

/* tdm_interface_bind() for a registered port. That takes its filter off. */
void tdm_edge_bind(struct tdm_interface *interface, int index);

/* All zero if there is no such port. */
struct tdm_edge_binding tdm_edge_binding(const char *name);

/* A new descriptor of the port's network namespace, or a negative errno. */
int tdm_edge_namespace(const char *name);

/* Calls `change` with the index of the port's interface. What is due to leave by the port waits
 * meanwhile, and so do the pollers. */
void tdm_edge_while_paused(const char *name, void (*change)(int index));

/* Has an eBPF socket filter pick the frames that the port receives, if it is still bound so.
 * Returns 0 or a negative errno. */
int tdm_edge_filter(const char *name, struct tdm_edge_binding binding, int program);
