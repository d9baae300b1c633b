/* DPDK for a test program: no hugepages, no devices, no privileges and no files left behind. */
#pragma once

/* A cmocka group set-up. */
int eal_start(void **unused_state);
