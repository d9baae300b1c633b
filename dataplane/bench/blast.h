/* 64-byte UDP packets, from the inside to the outside. */
#pragma once

#include "wire.h"

enum { TDM_BLAST_FLOWS_MAX = 1 << 20 };

void tdm_blast_prepare(uint32_t flows);

/* As fast as they come out. No more than a window is ever on its way, so the device is kept busy
 * and loses nothing to overload. */
struct tdm_outcome tdm_blast(const struct tdm_wire *wire, uint64_t count, uint32_t flows);

/* At `rate` a second, whatever comes out, with a marker each millisecond. SIGUSR1 ends it early. */
struct tdm_outcome tdm_blast_paced(const struct tdm_wire *wire, uint64_t count, uint32_t flows,
                                   uint64_t rate);
