/* What hosts on the wire do and see, for tests of steps that have addresses. */
#pragma once

#include "rig.h"

/* A host's MAC address is 02:00 and then its IPv4 address, and a step's starts with 02:54. */
enum { HOST_MAC = 0x0200, STEP_MAC = 0x0254 };
enum { ARP_REQUEST = 1, ARP_REPLY = 2 };

struct frame frame_arp(unsigned operation, const char *sender, const char *target);

/* A copy that is sent to this MAC address. */
struct frame frame_to(struct frame frame, unsigned prefix, const char *address);

bool frame_has_mac(struct frame frame, unsigned offset, unsigned prefix, const char *address);
bool frame_is_arp(struct frame frame, unsigned operation, const char *sender, const char *target);

/* From the IP header on, and but for the ID and the checksum that covers it. `actual` must have a
 * right one. */
void expect_packet(struct frame actual, struct frame expected);
