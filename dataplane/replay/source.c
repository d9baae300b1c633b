#include "source.h"

#include <rte_common.h>

#include "base/bytes.h"
#include "base/control.h"
#include "flow/log_entry.h"
#include "packet/wrapper.h"
#include "repair.h"

enum { SEGMENT_MTU = 1500 };

static bool start_segments(struct tdm_source *source)
{
    struct tdm_packet whole;
    tdm_segment_parse(&whole, source->record.data, source->record.len);
    unsigned headers = whole.payload - whole.l3;
    return tdm_packet_is_tcp(&whole) && headers < SEGMENT_MTU && !source->record.missing &&
           tdm_segment_start(&source->segmenter, &whole, SEGMENT_MTU - headers);
}

static bool is_opaque_ppp(const struct tdm_packet *packet)
{
    enum { VJ = 0x2d, MULTILINK = 0x3d, ENCRYPTED = 0x53, LINK_COMPRESSED = 0xfb, CCP = 0xfd };
    uint32_t at = packet->l3 + (uint32_t)TDM_PPPOE_LEN;
    if (packet->ether_type != TDM_ETHER_PPPOE || (packet->flags & TDM_P_WRAPPED) ||
        at + 2 > packet->len)
        return false;
    unsigned protocol = packet->data[at] & 1 ? packet->data[at] : tdm_get16(packet->data + at);
    return protocol == VJ || protocol == MULTILINK || protocol == ENCRYPTED ||
           protocol == LINK_COMPRESSED || protocol == CCP;
}

/* As segmentation offload leaves it. --fix-checksums fills the length in. */
static bool is_ipv4_without_length(const struct tdm_packet *packet)
{
    const uint8_t *ip = packet->data + packet->l3;
    return packet->ether_type == TDM_ETHER_IPV4 && packet->l3 + 4u <= packet->len &&
           ip[0] >> 4 == 4 && tdm_get16(ip + 2) == 0;
}

/* Bytes of the wrong link type may begin like IP, but then their length seldom fits. */
static void count_content(struct tdm_source *source, const struct tdm_packet *packet)
{
    bool overlong = (packet->flags & TDM_P_TRUNCATED) && !source->record.missing;
    if (((packet->flags & TDM_P_IP) && !overlong) || is_ipv4_without_length(packet)) {
        source->ip++;
    } else if (packet->ether_type != TDM_ETHER_ARP && !tdm_packet_is_pppoe_control(packet)) {
        source->unrecognised++;
        source->opaque_ppp += is_opaque_ppp(packet);
    }
}

static void take_record(struct tdm_source *source, struct tdm_packet *packet)
{
    const struct tdm_record *record = &source->record;
    if (source->fix_checksums && !record->missing)
        tdm_segment_parse(packet, record->data, record->len);
    else
        tdm_packet_parse(packet, record->data, record->len);
    struct tdm_findings found = tdm_repair_frame(packet, &source->ports, source->fix_checksums);
    if (source->fix_checksums && found.bad_in_tunnel) /* under MPLS, it may only now pass for IP */
        tdm_packet_parse(packet, record->data, record->len);
    count_content(source, packet);
    source->bad_checksums += found.bad;
    source->tunnelled += found.tunnelled;
    source->bad_checksums_in_tunnels += found.bad_in_tunnel;
    source->uncheckable += found.uncheckable;
}

static void log_unsendable(const struct tdm_source *source, const char *reason)
{
    const struct tdm_record *record = &source->record;
    if (!source->unsendable)
        return;
    struct tdm_packet packet;
    tdm_packet_parse(&packet, record->data, RTE_MIN(record->len, (uint32_t)UINT16_MAX));
    struct tdm_log_entry entry = {.type = TDM_LOG_DROP,
                                  .reason = reason,
                                  .first_ns = record->time_ns,
                                  .last_ns = record->time_ns,
                                  .packets = 1,
                                  .bytes = record->len,
                                  .side = TDM_SIDE_UNKNOWN,
                                  .ends = tdm_log_ends_of(&packet)};
    tdm_log_entry_write(&entry, record->data, packet.len, source->unsendable);
}

enum tdm_read tdm_source_next(struct tdm_source *source, struct tdm_packet *packet,
                              struct tdm_error *error)
{
    const struct tdm_record *record = &source->record;
    while (!tdm_segment_pending(&source->segmenter)) {
        enum tdm_read result = tdm_capture_read(source->capture, &source->record, error);
        source->ends_early |= result == TDM_READ_CUT;
        if (result != TDM_READ_OK)
            return result == TDM_READ_CUT ? TDM_READ_END : result;
        source->packets++;
        source->cut_short += record->missing > 0;
        source->nanoseconds |= record->time_ns % 1000 != 0;

        if (record->len < TDM_FRAME_MIN) {
            source->too_short++;
            source->unrecognised++;
            log_unsendable(source, "too_short");
        } else if (record->len <= TDM_FRAME_MAX) {
            take_record(source, packet);
            source->frames++;
            return TDM_READ_OK;
        } else if (start_segments(source)) {
            source->segmented++;
            source->ip++;
        } else {
            source->too_long++;
            log_unsendable(source, "too_long");
        }
    }
    tdm_packet_parse(packet, source->segment,
                     tdm_segment_next(&source->segmenter, source->segment));
    source->segments++;
    source->frames++;
    return TDM_READ_OK;
}

json_t *tdm_source_report(const struct tdm_source *source)
{
    json_t *out =
        json_pack("{sb sb}", "nanoseconds", source->nanoseconds, "ends_early", source->ends_early);
    tdm_json_set_count(out, "packets", source->packets);
    tdm_json_set_count(out, "frames", source->frames);
    tdm_json_set_count(out, "cut_short", source->cut_short);
    tdm_json_set_count(out, "bad_checksums", source->bad_checksums);
    tdm_json_set_count(out, "tunnelled", source->tunnelled);
    tdm_json_set_count(out, "bad_checksums_in_tunnels", source->bad_checksums_in_tunnels);
    tdm_json_set_count(out, "uncheckable", source->uncheckable);
    tdm_json_set_count(out, "segmented", source->segmented);
    tdm_json_set_count(out, "segments", source->segments);
    tdm_json_set_count(out, "too_short", source->too_short);
    tdm_json_set_count(out, "too_long", source->too_long);
    tdm_json_set_count(out, "ip", source->ip);
    tdm_json_set_count(out, "unrecognised", source->unrecognised);
    tdm_json_set_count(out, "opaque_ppp", source->opaque_ppp);
    return out;
}
