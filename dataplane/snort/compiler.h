/* SPDX-License-Identifier: GPL-2.0-only */
/* The one thread that compiles while packets flow. The thread that searches calls these. */
#pragma once

#include <stdbool.h>

bool tdm_compiler_busy(void);
/* It must not be busy. False if there can be no thread. */
bool tdm_compiler_start(void (*job)(void *argument), void *argument);
/* Waits for the job in progress, if any. */
void tdm_compiler_wait(void);
