/* A few bits about each connection, in a file that outlasts the front end. A newer entry may push
 * an older one out, so a miss says nothing. Every function takes NULL for a ledger that is empty
 * and stays so. */
#pragma once

#include <stdint.h>

struct tdm_ledger;

/* Keeps what an earlier front end wrote there. NULL if `path` is, or if there is no room. */
struct tdm_ledger *tdm_ledger_open(const char *path, uint32_t flows);
void tdm_ledger_close(struct tdm_ledger *ledger);

/* A note of 0 removes the entry, and is what is read where there is none. */
void tdm_ledger_write(struct tdm_ledger *ledger, uint64_t hash, uint8_t note);
uint8_t tdm_ledger_read(const struct tdm_ledger *ledger, uint64_t hash);
