/* Plays a schedule into both sides of a device, as fast as that deals with it. */
#pragma once

#include "schedule.h"

/* Plays so many copies at once. Each copy that this process plays has new addresses, and the
 * frames and their order do not depend on timing. With none, it waits for the device to answer. */
struct tdm_outcome tdm_play(const struct tdm_wire *wire, const struct tdm_schedule *schedule,
                            uint32_t copies);
