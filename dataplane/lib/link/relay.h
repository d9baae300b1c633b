/* Lets a thread that has no queue of its own send through another thread's, without a lock.
 *
 * A relay has a number that tdm_port_send() takes in place of a queue's. */
#pragma once

#include "link/port.h"
#include "link/sleeper.h"

enum { TDM_RELAY_FIRST = 0x8000, TDM_RELAYS_MAX = 3 * TDM_PORT_QUEUES_MAX };

static inline bool tdm_is_relay(uint16_t port)
{
    return port >= TDM_RELAY_FIRST;
}

/* Before the threads start. `owner` is the sleeper of the thread that has `queue`. A relay lasts
 * until the process ends. */
bool tdm_relay_create(uint16_t queue, struct tdm_sleeper *owner, uint16_t *relay,
                      struct tdm_error *error);

uint16_t tdm_relay_send(uint16_t relay, struct rte_mbuf **mbufs, uint16_t count);

/* For the queue's thread: sends what it can, and returns how many. */
unsigned tdm_relay_pass_on(uint16_t relay);
bool tdm_relay_is_empty(uint16_t relay);
