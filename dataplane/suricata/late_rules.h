/* SPDX-License-Identifier: GPL-2.0-only */
/* The rules that can match a TLS or SSH connection after its handshake, and so hold it with the
 * engine. docs/reference/bypass.md has the reasoning. */
#pragma once

#include "adapter.h"

#include "detect.h"

enum { TDM_HOLDING_MESSAGE_MAX = 120 };

/* All zeros is empty. It points into `engine`, and is good for as long as that is. */
struct tdm_late_rules {
    const DetectEngineCtx *engine;
    uint32_t version;
    bool datasets_change; /* some rule writes to one */
    struct tdm_late_rule {
        const Signature *rule;
        /* The keyword that makes it late, "" if it fits any packet, or NULL if it is not late. */
        const char *for_tls, *for_ssh;
        bool reads_last_of_tls; /* it can match the first encrypted bytes of either end */
    } * rules;
    size_t count;
};

enum tdm_holding { TDM_NOT_HELD, TDM_HELD_FOR_NOW, TDM_HELD };

void tdm_late_rules_find(struct tdm_late_rules *late, const DetectEngineCtx *engine);

/* Whether a rule may yet match this packet's locked flow, which is TLS or SSH past its handshake.
 */
enum tdm_holding tdm_late_rules_hold(const struct tdm_late_rules *late, Packet *packet);

/* Their `count`, and so many of the `rules` with the lowest sids. */
json_t *tdm_late_rules_report(struct tdm_late_rules *late, size_t most);
