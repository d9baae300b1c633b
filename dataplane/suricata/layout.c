/* SPDX-License-Identifier: GPL-2.0-only */
/* Suricata has no stable plug-in interface: we reach into its structures, and a build with other
 * options lays them out differently. So measure the running binary before touching anything. */
#include "adapter.h"

#include <dlfcn.h>
#include <link.h>

#include "flow-private.h"
#include "flow-storage.h"
#include "flow-util.h"
#include "tm-modules.h"

/* Zero if the binary does not export it. */
static size_t size_of_symbol(const void *address)
{
    Dl_info info;
    const ElfW(Sym) *symbol = NULL;
    return dladdr1(address, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol ? symbol->st_size
                                                                               : 0;
}

/* Suricata copies a short frame to the bytes right behind the structure. */
static size_t size_of_packet(void)
{
    static const uint8_t marker[] = "where does a Packet end?";
    uint32_t saved = default_packet_size;
    default_packet_size = 2 * sizeof(Packet);
    Packet *packet = PacketGetFromAlloc();
    size_t size = 0;
    if (packet && PacketCopyData(packet, marker, sizeof marker) == 0) {
        const uint8_t *found = memmem(packet, default_packet_size, marker, sizeof marker);
        size = found ? (size_t)(found - (const uint8_t *)packet) : 0;
    }
    if (packet)
        PacketFree(packet);
    default_packet_size = saved;
    return size;
}

/* Suricata accounts for each flow that it allocates. */
static size_t size_of_flow(void)
{
    uint64_t saved = SC_ATOMIC_GET(flow_config.memcap);
    SC_ATOMIC_SET(flow_config.memcap, UINT32_MAX);
    uint64_t before = SC_ATOMIC_GET(flow_memuse);
    Flow *flow = FlowAlloc();
    size_t size = flow ? SC_ATOMIC_GET(flow_memuse) - before - FlowStorageSize() : 0;
    if (flow)
        FlowFree(flow);
    SC_ATOMIC_SET(flow_config.memcap, saved);
    return size;
}

static bool same(const char *what, size_t theirs, size_t ours, struct tdm_error *error)
{
    return theirs == ours ||
           tdm_fail(error, "its %s has %zu bytes, and the plug-in was built for %zu", what, theirs,
                    ours);
}

bool tdm_suricata_layout_matches(struct tdm_error *error)
{
    const char *version = GetProgramVersion();
    size_t len = strlen(TDM_SURICATA_VERSION);
    if (strncmp(version, TDM_SURICATA_VERSION, len) != 0 || (version[len] && version[len] != ' '))
        return tdm_fail(error, "it is version %s, and the plug-in was built for %s", version,
                        TDM_SURICATA_VERSION);
    return same("module table", size_of_symbol(tmm_modules), sizeof tmm_modules, error) &&
           same("flow configuration", size_of_symbol(&flow_config), sizeof flow_config, error) &&
           same("stream configuration", size_of_symbol(&stream_config), sizeof stream_config,
                error) &&
           same("Packet", size_of_packet(), offsetof(Packet, pkt_data), error) &&
           same("Flow", size_of_flow(), sizeof(Flow), error);
}
