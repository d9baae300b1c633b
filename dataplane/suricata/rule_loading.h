/* SPDX-License-Identifier: GPL-2.0-only */
/* Spares Suricata work in loading rules. What each rule matches stays the same. */
#pragma once

#include "adapter.h"

/* content_search.c: while the plug-in is being loaded. */
void tdm_suricata_content_search_register(void);
