/* SPDX-License-Identifier: GPL-2.0-only */
/* Stamps each event that Snort has logged with its flow's ID, for which unified2 has no field. It
 * needs no hooks: it reads the log behind Snort, and finds the flow of the event's first packet.
 *
 * The ID's high half replaces the event's sensor, with the top bit set, and its low half replaces
 * the classification. appliance/alerts/unified2.py reads them. */
#pragma once

#include "link/header.h"

struct tdm_stamping;

/* For the logs in `folder`, and about so many flows at once. It lasts as long as the process.
 * NULL if memory is short. */
struct tdm_stamping *tdm_stamping_create(const char *folder, uint32_t flows);

/* For a frame that Snort is about to be shown. */
void tdm_stamping_note(struct tdm_stamping *stamping, const struct tdm_header *header,
                       const struct tdm_packet *packet);

/* Stamps what has been logged since the last call. Between frames. */
void tdm_stamping_catch_up(struct tdm_stamping *stamping);

/* The same, but only if 50 ms have passed. */
void tdm_stamping_poll(struct tdm_stamping *stamping);
