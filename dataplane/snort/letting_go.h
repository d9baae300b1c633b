/* SPDX-License-Identifier: GPL-2.0-only */
/* Lets a TLS or SSH connection go if no rule holds either of its ports.
 *
 * The controller analyses the rules, and writes the result into a file beside them. While that
 * cannot be read, every connection is held. */
#pragma once

#include <jansson.h>

#include "connection_table.h"
#include "link/header.h"

struct tdm_letting_go;

struct tdm_letting_go *tdm_letting_go_create(const char *path);
void tdm_letting_go_destroy(struct tdm_letting_go *self);

/* Reads the file again if it is another. Cheap enough for every turn of the loop. */
void tdm_letting_go_follow_rules(struct tdm_letting_go *self, uint64_t now_ns);
uint32_t tdm_letting_go_edition(const struct tdm_letting_go *self);
void tdm_letting_go_report(const struct tdm_letting_go *self, json_t *out);

/* Before Snort sees a segment. True if its connection has been let go and is now to stay: Snort's
 * session has a gap, so the front end must have it picked up afresh. */
bool tdm_letting_go_wants_back(const struct tdm_letting_go *self, struct tdm_connection *connection,
                               const struct tdm_header *header, const struct tdm_packet *segment);

/* Takes Snort's verdict on that segment, and returns the one for the front end. */
struct tdm_verdict tdm_letting_go_review(const struct tdm_letting_go *self,
                                         struct tdm_connection *connection,
                                         const struct tdm_header *header,
                                         const struct tdm_packet *segment,
                                         struct tdm_verdict verdict);
