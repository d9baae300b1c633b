#pragma once

/* For a poller that naps, and may share its core. Linux 6.12 and later make a thread that wakes
 * wait until the running one has used up its time slice, unless its own is shorter. This asks for
 * the shortest, for the calling thread and those that it starts. Their share of the CPU stays the
 * same. Earlier kernels ignore it. */
void tdm_time_slice_shorten(void);
