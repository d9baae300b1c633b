/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs one job at a time beside the packets, on a thread of its own. One thread calls these. */
#pragma once

#include <stdbool.h>

bool tdm_background_is_busy(void);
/* Only while it is not busy. False if there can be no thread. */
bool tdm_background_start(void (*job)(void *argument), void *argument);
/* Waits for the job in progress, if any. */
void tdm_background_wait(void);
