/* A function's control socket: one JSON request in, one JSON reply out, on a Unix SEQPACKET socket.
 *
 * It is served from the packet loop and never blocks, so handlers need no locks. Clients are served
 * one at a time, and a silent one is dropped after a second. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

/* Returns a new reference, or NULL for a request that it does not know. */
typedef json_t *tdm_control_fn(void *context, const char *command, const json_t *request);

struct tdm_control {
    int listener, client;
    uint64_t next_poll_ns, client_deadline_ns;
    bool is_eager; /* requests come too often to be kept waiting for long by a busy loop */
    tdm_control_fn *handler;
    void *context;
};

bool tdm_control_open(struct tdm_control *control, const char *path, tdm_control_fn *handler,
                      void *context, struct tdm_error *error);
void tdm_control_close(struct tdm_control *control);

/* Cheap enough for every turn of the loop. `now_ns` is monotonic. */
void tdm_control_poll(struct tdm_control *control, uint64_t now_ns);

/* For a poller that sleeps: the descriptor that is readable when there is something to serve. */
static inline int tdm_control_awaited(const struct tdm_control *control)
{
    return control->client >= 0 ? control->client : control->listener;
}

/* Takes what such a poller found when it woke. The next poll then serves a request at once, and
 * does not delay a packet to look for one that is not there. */
void tdm_control_woke(struct tdm_control *control, bool readable, uint64_t now_ns);

/* For a handler that answers later, or from another thread. It gets the client's socket, which it
 * must close, and what it returns is ignored. */
int tdm_control_take_client(struct tdm_control *control);

/* Takes the reference to `reply`. */
bool tdm_control_reply(int client, json_t *reply);

static inline void tdm_json_set_count(json_t *object, const char *name, uint64_t count)
{
    json_object_set_new(object, name, json_integer((json_int_t)count));
}
