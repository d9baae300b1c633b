/* DPDK for a test program: no hugepages, no devices, no privileges and no files left behind. */
#pragma once

/* A cmocka group set-up. */
int eal_start(void **unused_state);

/* The same, for a test that needs more of DPDK's memory. */
int eal_start_with(unsigned megabytes);
