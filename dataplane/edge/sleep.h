/* Lets each of the switch's pollers sleep until one of its queues has a frame.
 *
 * Open vSwitch only naps, for up to 200 us, and a packet crosses it four times. This library is
 * preloaded, so it sees which vhost-user queues the poller reads, and takes over its naps. A driver
 * of ours tells it of its own ports. The switch's other threads are not affected. */
#pragma once

/* A driver whose name starts like this needs a turn of the poller only every 10 ms, unless it calls
 * tdm_sleep_watch(). A port of any other driver cannot wake the poller, which then sleeps no longer
 * than Open vSwitch would. */
#define TDM_SLEEP_DRIVER_PREFIX "net_tandem_"

/* For each call of a port's receive function. `socket` is readable while frames are waiting. */
void tdm_sleep_watch(int socket, unsigned received);
