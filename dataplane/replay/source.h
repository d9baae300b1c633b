/* A capture as frames that a chain can carry, with counts of all that was odd about it. */
#pragma once

#include <jansson.h>

#include "capture.h"
#include "packet/segment.h"
#include "tunnel.h"

struct tdm_source {
    struct tdm_capture *capture;
    bool fix_checksums;
    FILE *unsendable; /* optional: gets a `drop` record for each frame that no port can carry */
    struct tdm_tunnel_ports ports;
    struct tdm_record record;
    struct tdm_segmenter segmenter;
    uint8_t segment[TDM_FRAME_MAX];

    uint64_t packets, frames;
    uint64_t cut_short, bad_checksums, segmented, segments, too_short, too_long;
    uint64_t tunnelled, bad_checksums_in_tunnels, uncheckable; /* as in repair.h */
    uint64_t ip;           /* with a sound IP header, behind any link headers */
    uint64_t unrecognised; /* neither that, nor ARP, nor PPP's own negotiation */
    uint64_t opaque_ppp;   /* of those, PPP that is compressed, encrypted or split over links */
    bool nanoseconds, ends_early;
};

/* Parses the next frame into `packet`; source->record has its time. Never TDM_READ_CUT. */
enum tdm_read tdm_source_next(struct tdm_source *source, struct tdm_packet *packet,
                              struct tdm_error *error);

json_t *tdm_source_report(const struct tdm_source *source);
