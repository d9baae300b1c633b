/* An input is a capture file. Its frames also go through the repair of checksums. */
#include "../replay/capture.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../replay/repair.h"
#include "fuzz.h"

static struct tdm_findings examine(uint8_t *frame, uint32_t len, bool repair)
{
    static const struct tdm_tunnel_ports ports = {1, {{TDM_VXLAN, 8472}}};
    struct tdm_packet packet;
    tdm_packet_parse(&packet, frame, len);
    return tdm_repair_frame(&packet, &ports, repair);
}

static void repair_copy(const struct tdm_record *record)
{
    uint8_t *frame = fuzz_copy(record->data, record->len);
    struct tdm_findings before = examine(frame, record->len, false);
    REQUIRE(memcmp(frame, record->data, record->len) == 0);

    examine(frame, record->len, true);
    REQUIRE(before.bad || before.bad_in_tunnel || memcmp(frame, record->data, record->len) == 0);
    struct tdm_findings after = examine(frame, record->len, false);
    REQUIRE(!after.bad && !after.bad_in_tunnel);
    free(frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int file = memfd_create("capture", 0);
    REQUIRE(file >= 0 && write(file, data, size) == (ssize_t)size);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct tdm_error error;
    struct tdm_record record;
    struct tdm_capture *capture = tdm_capture_open(path, &error);
    while (capture && tdm_capture_read(capture, &record, &error) == TDM_READ_OK) {
        if (record.len >= TDM_FRAME_MIN && record.len <= TDM_FRAME_MAX)
            repair_copy(&record);
        memset(record.data, 0, record.len);
    }
    if (capture)
        tdm_capture_close(capture);
    close(file);
    return 0;
}
