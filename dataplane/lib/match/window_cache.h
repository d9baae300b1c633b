/* The process's windows for match/scanner.h, in bounded memory. Those that were used longest ago
 * give way. A flow that loses its window, or gets another's, has its next buffer scanned whole.
 *
 * Only the scanning thread may use it. */
#pragma once

#include "match/scanner.h"

/* The window that was given out last may grow past the memory, until the next is asked for. */
enum { TDM_WINDOWS = 8192, TDM_WINDOWS_MEMORY = 32 << 20 };

/* The window for one kind of buffer of one flow. It is the caller's until the next call. */
struct tdm_window *tdm_window_for(const void *flow, const void *kind);
