/* Reads pcap and pcapng files, plain or gzipped, in either byte order, as Ethernet frames.
 *
 * libpcap is not used because it refuses a pcapng file whose interfaces differ in link type or
 * snap length, which is what merging two captures gives. */
#pragma once

#include <stdint.h>

#include "base/error.h"

enum { TDM_RECORD_MAX = 1 << 20, TDM_INTERFACES_MAX = 1024 };

struct tdm_record {
    uint8_t *data; /* writable, and valid until the next read */
    uint32_t len;
    uint32_t missing; /* bytes that the snap length cut off */
    uint64_t time_ns;
};

enum tdm_read {
    TDM_READ_OK,
    TDM_READ_END,
    TDM_READ_CUT, /* the file ends inside a record */
    TDM_READ_ERROR,
};

struct tdm_capture;

struct tdm_capture *tdm_capture_open(const char *path, struct tdm_error *error);
void tdm_capture_close(struct tdm_capture *capture);
enum tdm_read tdm_capture_read(struct tdm_capture *capture, struct tdm_record *record,
                               struct tdm_error *error);
