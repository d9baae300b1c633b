#pragma once

/* The socket mark of the frames that a switch sends. A guarded port lets no others out.
 * appliance/runtime/guard_nftables.py has it too. */
#define TDM_EDGE_MARK 0x74640000
