/* An input is a series of frames, each behind two bytes of length and one of choices. */
#include "base/bytes.h"
#include "fuzz.h"
#include "packet/checksum.h"
#include "packet/reject.h"
#include "packet/segment.h"

enum { FROM_OUTSIDE = 1, MEND_CHECKSUMS = 2, PAUSE_SHIFT = 4, SEGMENT_BYTES = 100 };

static void check_offsets(const struct tdm_packet *packet)
{
    if (packet->flags & TDM_P_IP)
        REQUIRE(packet->l3 + 20u <= packet->end && packet->end <= packet->len);
    if (packet->flags & TDM_P_TRANSPORT)
        REQUIRE(packet->l3 < packet->l4 && packet->l4 < packet->payload &&
                packet->payload <= packet->end);
}

static void check_own_frame(uint8_t *frame, uint32_t len)
{
    struct tdm_packet made;
    tdm_packet_parse(&made, frame, len);
    tdm_checksum_verify(&made);
    REQUIRE((made.flags & (TDM_P_TRANSPORT | TDM_P_BAD_SUM)) == TDM_P_TRANSPORT);
}

static void try_frame(uint8_t *frame, uint32_t len, uint8_t choices)
{
    struct tdm_packet packet, quote;
    tdm_packet_parse(&packet, frame, len);
    check_offsets(&packet);
    if (choices & MEND_CHECKSUMS)
        tdm_checksum_fix(&packet);
    tdm_checksum_verify(&packet);
    REQUIRE(!(choices & MEND_CHECKSUMS) || !(packet.flags & TDM_P_BAD_SUM));
    if (tdm_packet_is_icmp_error(&packet))
        tdm_packet_parse_quote(&packet, &quote);

    uint8_t made[TDM_FRAME_MAX];
    uint32_t reject_len = tdm_reject_build(&packet, choices & FROM_OUTSIDE, made);
    if (reject_len)
        check_own_frame(made, reject_len);
    fuzz_chain_frame(frame, len, choices & FROM_OUTSIDE);

    struct tdm_segmenter segmenter;
    tdm_segment_parse(&packet, frame, len);
    if (tdm_segment_start(&segmenter, &packet, SEGMENT_BYTES)) {
        while (tdm_segment_pending(&segmenter))
            check_own_frame(made, tdm_segment_next(&segmenter, made));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (size_t len; size > 3; data += 3 + len, size -= 3 + len) {
        len = tdm_get16(data) % TDM_FRAME_MAX + 1;
        len = len < size - 3 ? len : size - 3;
        uint8_t *frame = fuzz_copy(data + 3, len);
        try_frame(frame, (uint32_t)len, data[2]);
        free(frame);
        fuzz_chain_turn(1u << (data[2] >> PAUSE_SHIFT));
    }
    return 0;
}
