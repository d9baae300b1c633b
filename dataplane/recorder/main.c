/* tandem-record CONFIG: a worker that writes frames as pcapng, or a monitor's lines as they are. It
 * runs on the host in either runtime. */
#include <signal.h>

#include "base/control.h"
#include "link/port.h"
#include "link/worker.h"
#include "rotation.h"

/* pcapng is written in the host's byte order, which its first block shows. */
// clang-format off
static const uint32_t preamble[] = {
    0x0a0d0d0a, 28, 0x1a2b3c4d, 1, UINT32_MAX, UINT32_MAX, 28, /* a section of version 1.0 */
    1, 32, 1, TDM_FRAME_MAX, 9 | 1 << 16, 9, 0, 32,            /* Ethernet, timed in nanoseconds */
};
// clang-format on
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the preamble packs 16-bit fields");

enum { PACKET_BLOCK = 6, BLOCK_HEAD = 7, BLOCK_TAIL = 4, INBOUND = 1, OUTBOUND = 2 };

static struct tdm_rotation files;
static volatile sig_atomic_t stopping;

static void stop(__rte_unused int signal_number)
{
    stopping = 1;
}

static struct tdm_verdict write_frame(__rte_unused void *context, const struct tdm_header *header,
                                      uint8_t *frame, uint32_t len)
{
    uint32_t words = (len + 3) / 4, size = 4 * (BLOCK_HEAD + words + BLOCK_TAIL);
    uint32_t head[BLOCK_HEAD] = {
        PACKET_BLOCK, size, 0, (uint32_t)(header->time_ns >> 32), (uint32_t)header->time_ns,
        len,          len};
    uint32_t tail[BLOCK_TAIL] = {2 | 4 << 16, header->flags & TDM_H_OUTSIDE ? INBOUND : OUTBOUND, 0,
                                 size};
    uint32_t block[BLOCK_HEAD + TDM_FRAME_MAX / 4 + BLOCK_TAIL];
    memcpy(block, head, sizeof head);
    block[BLOCK_HEAD + words - 1] = 0;
    memcpy(block + BLOCK_HEAD, frame, len);
    memcpy(block + BLOCK_HEAD + words, tail, sizeof tail);
    bool written = files.preamble && tdm_rotation_write(&files, block, size);
    return (struct tdm_verdict){.action = written ? TDM_PASS : TDM_DROP};
}

/* The lines may be from a guest, and may be shown on a terminal. */
static void write_text(__rte_unused void *context, __rte_unused const struct tdm_header *header,
                       const uint8_t *lines, uint32_t len)
{
    uint8_t clean[TDM_FRAME_MAX];
    for (uint32_t i = 0; i < len; i++) {
        bool control = (lines[i] < ' ' && lines[i] != '\n' && lines[i] != '\t') || lines[i] == 0x7f;
        clean[i] = control ? '?' : lines[i];
    }
    if (!files.preamble)
        tdm_rotation_write(&files, clean, len);
}

static bool flow_ended(__rte_unused void *context, __rte_unused const struct tdm_flow_end *end,
                       __rte_unused uint64_t time_ns)
{
    return false;
}

static void report(__rte_unused void *context, json_t *out)
{
    tdm_json_set_count(out, "files", files.opened);
    tdm_json_set_count(out, "write_errors", files.errors);
}

static bool configure(json_t *config, struct tdm_error *error)
{
    json_int_t file_bytes;
    int count;
    if (json_unpack(config, "{ss ss ss sI si}", "folder", &files.folder, "prefix", &files.prefix,
                    "suffix", &files.suffix, "file_bytes", &file_bytes, "files", &count) != 0)
        return tdm_fail(error, "the configuration is not valid");
    files.file_bytes = (uint64_t)file_bytes;
    files.files = (unsigned)count;
    if (strcmp(files.suffix, "pcapng") == 0) {
        files.preamble = preamble;
        files.preamble_len = sizeof preamble;
    }
    return true;
}

int main(int argc, char **argv)
{
    struct tdm_error error = {"usage: tandem-record CONFIG"};
    json_t *config = argc == 2 ? tdm_config_load(argv[1], &error) : NULL;
    struct tdm_engine engine = {
        .inspect = write_frame, .text = write_text, .flow_ended = flow_ended, .report = report};
    struct tdm_worker *worker =
        config && configure(config, &error) ? tdm_worker_start(argv[1], engine, &error) : NULL;
    if (!worker) {
        fprintf(stderr, "error: %s\n", error.text);
        return 1;
    }
    signal(SIGTERM, stop);
    while (!stopping) {
        bool worked = tdm_worker_poll(worker);
        if (!worked)
            tdm_rotation_flush(&files);
        tdm_worker_rest(worker, worked);
    }
    for (unsigned bursts = 0; bursts < TDM_RING_SIZE && tdm_worker_poll(worker);)
        bursts++;
    tdm_rotation_close(&files);
    return files.errors != 0;
}
