#include "packet/seal.h"

#include <stdlib.h>
#include <string.h>

struct tdm_seal tdm_seal_parse(const char *text)
{
    enum { DIGITS = 2 * TDM_SEAL_LEN };
    struct tdm_seal seal = {.known = text && strlen(text) == DIGITS &&
                                     strspn(text, "0123456789abcdef") == DIGITS};
    for (size_t i = 0; seal.known && i < TDM_SEAL_LEN; i++)
        seal.secret[i] = (uint8_t)strtoul((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, 16);
    return seal;
}

/* In the same time however much of it a sender has guessed. */
static bool is_secret(const struct tdm_seal *seal, const uint8_t *bytes)
{
    uint8_t difference = 0;
    for (size_t i = 0; i < TDM_SEAL_LEN; i++)
        difference |= bytes[i] ^ seal->secret[i];
    return difference == 0;
}

bool tdm_seal_remove(const struct tdm_seal *seal, struct tdm_packet *packet)
{
    if (packet->len != packet->end + TDM_SEAL_LEN || !seal->known || !tdm_seal_suits(packet) ||
        !is_secret(seal, packet->data + packet->end))
        return false;
    memset(packet->data + packet->end, 0, TDM_SEAL_LEN);
    packet->len = packet->end;
    packet->flags |= TDM_P_L4_SUM_OK | (packet->family == 4 ? TDM_P_L3_SUM_OK : 0);
    return true;
}
