/* The packets that tell a flow's ends that it was refused. Each keeps the refused frame's MAC
 * addresses, VLAN tags and PPPoE session, so it reaches the end that it is meant for. */
#pragma once

#include "packet/packet.h"

enum { TDM_REJECT_MAX = 256 };

enum tdm_reject_target { TDM_REJECT_SENDER, TDM_REJECT_RECEIVER };

/* Builds a TCP reset or, for the sender of anything else, an ICMP "administratively prohibited".
 * Returns its length, or 0 where none may be sent: for a reset, an ICMP error or redirect, a later
 * fragment, a packet to or from a group address, or one in any other wrapper. */
uint32_t tdm_reject_build(const struct tdm_packet *refused, enum tdm_reject_target target,
                          uint8_t frame[TDM_REJECT_MAX]);
