#include "chain/checksums.h"

#include "chain/offload.h"
#include "packet/checksum.h"

static void count_if_bad(struct tdm_chain *chain, const struct tdm_buffer *buffer)
{
    chain->bad_checksums += !!(buffer->packet.flags & TDM_P_BAD_SUM);
}

void tdm_checksums_admit(struct tdm_chain *chain, struct tdm_buffer *buffer)
{
    if (buffer->flags & TDM_B_SEALED)
        chain->checksums_skipped++;
    else if (chain->host.skips_checksums)
        tdm_checksum_verify_or_put_off(&buffer->packet);
    else
        tdm_checksum_verify(&buffer->packet);
    count_if_bad(chain, buffer);
}

void tdm_checksums_decide(struct tdm_tracker *tracker, struct tdm_track *track,
                          struct tdm_flow *flow)
{
    struct tdm_chain *chain = container_of(tracker, struct tdm_chain, tracker);
    if (!flow || !tdm_offload_is_allowed(chain, flow))
        tdm_checksums_require(chain, container_of(track, struct tdm_buffer, track));
}

void tdm_checksums_require(struct tdm_chain *chain, struct tdm_buffer *buffer)
{
    if (buffer->packet.flags & TDM_P_SUM_PUT_OFF) {
        tdm_checksum_verify(&buffer->packet);
        count_if_bad(chain, buffer);
    }
}
