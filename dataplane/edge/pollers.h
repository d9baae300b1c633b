/* Sees each burst that one of the switch's pollers receives, from any kind of port.
 *
 * It measures the poller's load, and writes that to the file `load` in the switch's folder, which
 * tandem_ovs/pollers.py reads.
 *
 * It also picks the queue by which a frame leaves a vhost-user port that has several. Left to
 * itself, Open vSwitch lends a poller a queue, and may lend it another after any change of ports.
 * Frames would then overtake each other. With `tx-steering=hash` it takes the frame's hash modulo
 * the number of queues, and this sets that hash:
 *
 *   - A message with a chain header gets its path's shard, so an answer needs no hand-off.
 *   - With several shards, a whole TCP or UDP packet gets its flow's shard. A hand-off between
 *     cores would cost more than all else that a shard does for a packet.
 *   - Any other frame gets its poller's number, so a datagram's fragments stay in order.
 *
 * Any choice is safe, so a forged header does no harm. Two environment variables are for this:
 *
 *     TANDEM_POLLERS   the pollers' CPUs, with commas between them, in the order of their numbers
 *     TANDEM_STEERING  the front end's number of shards, if hashes are to be set */
#pragma once

#include <rte_mbuf.h>

/* For each look at a queue, even an empty one. `queue` tells it from the poller's others. */
void tdm_poller_received(uint64_t queue, struct rte_mbuf **mbufs, unsigned count);

/* Before a nap. */
void tdm_poller_rests(void);
