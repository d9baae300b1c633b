#include "packet/segment.h"

#include "base/bytes.h"
#include "packet/checksum.h"

enum { TCP_CWR = 0x80 };

static void set_ip_length(const struct tdm_packet *packet, uint8_t *frame, uint32_t frame_len)
{
    bool v4 = packet->family == 4 || packet->ether_type == TDM_ETHER_IPV4;
    uint32_t len = frame_len - packet->l3 - (v4 ? 0 : 40);
    tdm_put16(frame + packet->l3 + (v4 ? 2 : 4), len > UINT16_MAX ? UINT16_MAX : (uint16_t)len);
}

void tdm_segment_parse(struct tdm_packet *packet, uint8_t *frame, uint32_t len)
{
    tdm_packet_parse(packet, frame, len);
    bool v4 = packet->ether_type == TDM_ETHER_IPV4;
    if (!(packet->flags & TDM_P_MALFORMED) || (!v4 && packet->ether_type != TDM_ETHER_IPV6) ||
        len < packet->l3 + 40u || tdm_get16(frame + packet->l3 + (v4 ? 2 : 4)) != 0)
        return;
    set_ip_length(packet, frame, len);
    tdm_packet_parse(packet, frame, len);
    if (packet->flags & TDM_P_IP)
        packet->end = len; /* which may be more than the length field can hold */
}

bool tdm_segment_start(struct tdm_segmenter *segmenter, const struct tdm_packet *whole,
                       uint32_t step)
{
    if (!(whole->flags & TDM_P_TRANSPORT) || tdm_packet_is_icmp(whole) ||
        (whole->flags & (TDM_P_HEAD | TDM_P_TRUNCATED | TDM_P_ROUTED)) || step == 0 ||
        step > TDM_FRAME_MAX || whole->payload + step > TDM_FRAME_MAX ||
        whole->payload == whole->end)
        return false;
    *segmenter = (struct tdm_segmenter){.whole = *whole, .step = step, .next = whole->payload};
    return true;
}

uint32_t tdm_segment_next(struct tdm_segmenter *segmenter, uint8_t frame[TDM_FRAME_MAX])
{
    const struct tdm_packet *whole = &segmenter->whole;
    uint32_t left = whole->end - segmenter->next;
    uint32_t taken = left < segmenter->step ? left : segmenter->step;
    struct tdm_packet segment = *whole;
    segment.data = frame;
    segment.len = segment.end = whole->payload + taken;
    memcpy(frame, whole->data, whole->payload);
    memcpy(frame + whole->payload, whole->data + segmenter->next, taken);

    set_ip_length(whole, frame, segment.len);
    tdm_packet_set_wrapper_len(whole, frame, segment.len);
    if (whole->family == 4) {
        uint8_t *id = frame + whole->l3 + 4;
        tdm_put16(id, (uint16_t)(tdm_get16(id) + segmenter->count));
    }
    uint8_t *header = frame + whole->l4;
    if (whole->proto == IPPROTO_TCP) {
        tdm_put32(header + 4, tdm_get32(header + 4) + segmenter->next - whole->payload);
        if (segmenter->count)
            header[13] &= (uint8_t)~TCP_CWR;
        if (taken < left)
            header[13] &= (uint8_t) ~(TDM_TCP_FIN | TDM_TCP_PSH);
    } else {
        tdm_put16(header + 4, (uint16_t)(8 + taken));
        tdm_put16(header + 6, 1); /* any value but "no checksum" */
    }
    tdm_checksum_fix(&segment);

    segmenter->next += taken;
    segmenter->count++;
    return segment.len;
}
