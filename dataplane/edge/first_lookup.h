/* Keeps Open vSwitch from dropping a poller's first burst.
 *
 * That burst misses the poller's empty cache. To look it up in the rules, the thread must first be
 * entered among the readers of a lock. Open vSwitch only tries the mutex of that list, and drops
 * the burst if another poller is being entered at that moment. That is likely when a switch starts
 * into traffic. So this one try waits for the mutex. */
#pragma once

/* The calling thread has received its first burst. Its next pthread_mutex_trylock() may wait. */
void tdm_first_lookup_is_next(void);
