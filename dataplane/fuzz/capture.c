/* An input is a capture file. */
#include "../replay/capture.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int file = memfd_create("capture", 0);
    REQUIRE(file >= 0 && write(file, data, size) == (ssize_t)size);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct tdm_error error;
    struct tdm_record record;
    struct tdm_capture *capture = tdm_capture_open(path, &error);
    while (capture && tdm_capture_read(capture, &record, &error) == TDM_READ_OK)
        memset(record.data, 0, record.len);
    if (capture)
        tdm_capture_close(capture);
    close(file);
    return 0;
}
