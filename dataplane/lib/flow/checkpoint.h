/* A few bits about each connection, in a file that outlasts the front end. A newer entry may push
 * an older one out, so a miss says nothing. Every function takes NULL for a checkpoint that is
 * empty and stays so. */
#pragma once

#include <stdint.h>

enum { TDM_CHECKPOINT_VALUES = 1 << 9 };

struct tdm_checkpoint;

/* Keeps what an earlier front end wrote there. NULL if `path` is, or if there is no room. */
struct tdm_checkpoint *tdm_checkpoint_open(const char *path, uint32_t flows);
void tdm_checkpoint_close(struct tdm_checkpoint *checkpoint);

/* A value of 0 removes the entry, and is what is read where there is none. */
void tdm_checkpoint_write(struct tdm_checkpoint *checkpoint, uint64_t hash, uint16_t value);
uint16_t tdm_checkpoint_read(const struct tdm_checkpoint *checkpoint, uint64_t hash);
