/* The bridge's functions from before there were shards. */
#include "bridge.h"

const char *tdm_bridge_start(const char *config_path, tdm_bridge_route_fn *route, void *context)
{
    return tdm_bridge_start_shards(config_path, route, &context, 1, 1);
}

bool tdm_bridge_turn(void)
{
    return tdm_bridge_shard_turn(0);
}

void tdm_bridge_idle(bool worked)
{
    tdm_bridge_shard_idle(0, worked);
}

unsigned tdm_bridge_admit(struct tdm_buffer **buffers, unsigned count)
{
    return tdm_bridge_shard_admit(0, buffers, count);
}

unsigned tdm_bridge_cross(int step, struct tdm_buffer **buffers, unsigned count)
{
    return tdm_bridge_shard_cross(0, step, buffers, count);
}

void tdm_bridge_leave(struct tdm_buffer **buffers, unsigned count)
{
    tdm_bridge_shard_leave(0, buffers, count);
}

struct tdm_click_handle *tdm_bridge_handle(int step, const struct tdm_buffer *buffer,
                                           uint64_t *cookie)
{
    return tdm_bridge_shard_handle(0, step, buffer, cookie);
}

bool tdm_bridge_reinject(int step, int side, const uint8_t *frame, uint32_t len, uint64_t cookie,
                         struct tdm_click_handle *holder)
{
    return tdm_bridge_shard_reinject(0, step, side, frame, len, cookie, holder);
}

char *tdm_bridge_read(int step, const char *field)
{
    return tdm_bridge_shard_read(0, step, field);
}

/* The names under which packages of still earlier releases call these two. */
__attribute__((visibility("default"),
               alias("tdm_bridge_handle"))) __typeof__(tdm_bridge_handle) tdm_bridge_loan;
__attribute__((visibility("default"),
               alias("tdm_bridge_reinject"))) __typeof__(tdm_bridge_reinject) tdm_bridge_hand_back;
