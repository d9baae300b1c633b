/* An IPv4 or IPv6 network. */
#pragma once

#include <arpa/inet.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct tdm_prefix {
    uint8_t address[16];
    uint8_t family; /* 4 or 6 */
    uint8_t bits;
};

/* Reads "ADDRESS/BITS". Takes NULL. */
static inline bool tdm_prefix_parse(struct tdm_prefix *prefix, const char *text)
{
    char address[INET6_ADDRSTRLEN] = "";
    const char *slash = text ? strchr(text, '/') : NULL;
    if (!slash || (size_t)(slash - text) >= sizeof address)
        return false;
    memcpy(address, text, (size_t)(slash - text));
    char *end;
    unsigned long bits = strtoul(slash + 1, &end, 10);
    bool v6 = strchr(address, ':');
    *prefix = (struct tdm_prefix){.family = v6 ? 6 : 4, .bits = (uint8_t)bits};
    return end > slash + 1 && !*end && bits <= (v6 ? 128u : 32u) &&
           inet_pton(v6 ? AF_INET6 : AF_INET, address, prefix->address) == 1;
}

static inline bool tdm_prefix_holds(const struct tdm_prefix *prefix, uint8_t family,
                                    const uint8_t *address)
{
    unsigned bytes = prefix->bits / 8;
    unsigned rest = prefix->bits % 8;
    return family == prefix->family && memcmp(address, prefix->address, bytes) == 0 &&
           (rest == 0 || (address[bytes] ^ prefix->address[bytes]) >> (8 - rest) == 0);
}
