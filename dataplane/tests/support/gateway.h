/* A nat step that has a router, and a balance step beside it. */
#pragma once

#include "hosts.h"

#define PUBLIC "203.0.113.9"
#define VIRTUAL "203.0.113.80"
#define ROUTER "203.0.113.1"
#define OTHER "10.0.0.2"

#define FORWARD(more)                                                                              \
    ", 'forwards': [{'proto': 6, 'port': 8080, 'address': '" OTHER "', 'to_port': 80" more "}]"

static inline json_t *nat(const char *more)
{
    return rig_with(rig_step("{'kind': 'nat', 'to': '" PUBLIC "', 'via': '" ROUTER "', "
                             "'ports': [1, 65535], 'sources': ['0.0.0.0/0']}"),
                    more);
}

static inline json_t *balance(const char *check, unsigned vlan)
{
    return rig_step("{'kind': 'balance', 'address': '" VIRTUAL "', 'port': 80, 'proto': 6, "
                    "'backends': [{'address': '" OTHER "', 'port': 81, 'side': 'inside'}], "
                    "'beside': {'to': '" PUBLIC "', 'retags': %s}, 'check': {'kind': '%s', "
                    "'port': 0, 'interval_ms': 100, 'fall': 2, 'rise': 2, 'vlan': %u}}",
                    vlan ? "true" : "false", check, vlan);
}
