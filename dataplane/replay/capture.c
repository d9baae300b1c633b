#include "capture.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "link.h"

#define PCAP_MICROSECONDS 0xa1b2c3d4u
#define PCAP_NANOSECONDS 0xa1b23c4du
#define PCAPNG_BYTE_ORDER 0x1a2b3c4du

enum {
    BLOCK_INTERFACE = 1,
    BLOCK_OLD_PACKET = 2,
    BLOCK_SIMPLE_PACKET = 3,
    BLOCK_PACKET = 6,
    BLOCK_SECTION = 0x0a0d0d0a,
};
enum { OPTION_RESOLUTION = 9, OPTION_OFFSET = 14 };

struct interface {
    uint16_t link_type;
    uint32_t snap_len;
    uint64_t ticks_per_second, offset_seconds;
};

struct tdm_capture {
    gzFile file;
    bool pcapng, big_endian;
    uint64_t packets;
    uint64_t last_time_ns; /* for records that have no time */
    struct interface interfaces[TDM_INTERFACES_MAX];
    uint32_t interface_count;
    uint8_t buffer[TDM_LINK_HEADROOM + TDM_RECORD_MAX];
};

static uint16_t get16(const struct tdm_capture *capture, const uint8_t *at)
{
    return capture->big_endian ? tdm_get16(at) : __builtin_bswap16(tdm_get16(at));
}

static uint32_t get32(const struct tdm_capture *capture, const uint8_t *at)
{
    return capture->big_endian ? tdm_get32(at) : __builtin_bswap32(tdm_get32(at));
}

static uint8_t *body_of(struct tdm_capture *capture)
{
    return capture->buffer + TDM_LINK_HEADROOM;
}

static enum tdm_read damaged(const struct tdm_capture *capture, const char *what,
                             struct tdm_error *error)
{
    tdm_fail(error,
             "damaged after packet %" PRIu64 ": %s. Save it again, or repair it with pcapfix",
             capture->packets, what);
    return TDM_READ_ERROR;
}

/* `may_end`: the file may properly end before these bytes. */
static enum tdm_read read_bytes(struct tdm_capture *capture, uint8_t *to, uint32_t len,
                                bool may_end, struct tdm_error *error)
{
    int got = gzread(capture->file, to, len);
    if (got >= 0 && (uint32_t)got == len)
        return TDM_READ_OK;
    int code;
    gzerror(capture->file, &code);
    if (code == Z_ERRNO) {
        tdm_fail(error, "%s", strerror(errno));
        return TDM_READ_ERROR;
    }
    if (code != Z_OK && code != Z_BUF_ERROR)
        return damaged(capture, "the gzip stream is corrupt", error);
    return got == 0 && may_end && code == Z_OK ? TDM_READ_END : TDM_READ_CUT;
}

static enum tdm_read deliver(struct tdm_capture *capture, const struct interface *interface,
                             struct tdm_record *record, uint32_t wire_len, struct tdm_error *error)
{
    record->missing = wire_len > record->len ? wire_len - record->len : 0;
    capture->last_time_ns = record->time_ns;
    capture->packets++;
    if (tdm_link_to_ethernet(record, interface->link_type))
        return TDM_READ_OK;
    tdm_fail(error,
             "packet %" PRIu64 " has link type %u. Use a capture of Ethernet, Linux cooked, "
             "loopback, raw IP, PPP or Cisco HDLC",
             capture->packets, interface->link_type);
    return TDM_READ_ERROR;
}

static uint64_t to_nanoseconds(const struct interface *interface, uint64_t ticks)
{
    __extension__ typedef unsigned __int128 wide;
    return (uint64_t)((wide)ticks * TDM_SECOND / interface->ticks_per_second) +
           interface->offset_seconds * TDM_SECOND;
}

static enum tdm_read read_pcap(struct tdm_capture *capture, struct tdm_record *record,
                               struct tdm_error *error)
{
    uint8_t header[16];
    enum tdm_read result = read_bytes(capture, header, sizeof header, true, error);
    if (result != TDM_READ_OK)
        return result;
    const struct interface *interface = &capture->interfaces[0];
    *record = (struct tdm_record){
        .data = body_of(capture),
        .len = get32(capture, header + 8),
        .time_ns = get32(capture, header) * TDM_SECOND +
                   to_nanoseconds(interface, get32(capture, header + 4)),
    };
    if (record->len > TDM_RECORD_MAX)
        return damaged(capture, "a record is longer than 1 MiB", error);
    result = read_bytes(capture, record->data, record->len, false, error);
    return result == TDM_READ_OK
               ? deliver(capture, interface, record, get32(capture, header + 12), error)
               : result;
}

static uint64_t ticks_per_second(uint8_t resolution)
{
    unsigned exponent = resolution & 0x7f;
    if (resolution & 0x80)
        return exponent < 64 ? UINT64_C(1) << exponent : 0;
    uint64_t ticks = exponent < 20;
    while (exponent--)
        ticks *= 10;
    return ticks;
}

static enum tdm_read add_interface(struct tdm_capture *capture, uint32_t len,
                                   struct tdm_error *error)
{
    const uint8_t *body = body_of(capture);
    if (len < 8 || capture->interface_count == TDM_INTERFACES_MAX)
        return damaged(capture, "an interface block is too short, or there are over 1,024", error);
    struct interface interface = {get16(capture, body), get32(capture, body + 4), 1000000, 0};
    for (uint32_t at = 8, size; at + 4 <= len; at += 4 + ((size + 3) & ~3u)) {
        uint16_t code = get16(capture, body + at);
        size = get16(capture, body + at + 2);
        if (at + 4 + size > len)
            break;
        if (code == OPTION_RESOLUTION && size == 1)
            interface.ticks_per_second = ticks_per_second(body[at + 4]);
        if (code == OPTION_OFFSET && size == 8) {
            uint64_t offset = tdm_get64(body + at + 4);
            interface.offset_seconds = capture->big_endian ? offset : __builtin_bswap64(offset);
        }
    }
    if (interface.ticks_per_second == 0)
        return damaged(capture, "an interface has an impossible time unit", error);
    capture->interfaces[capture->interface_count++] = interface;
    return TDM_READ_OK;
}

static enum tdm_read packet_block(struct tdm_capture *capture, uint32_t type, uint32_t len,
                                  struct tdm_record *record, struct tdm_error *error)
{
    uint8_t *body = body_of(capture);
    uint32_t header_len = type == BLOCK_SIMPLE_PACKET ? 4 : 20;
    if (len < header_len)
        return damaged(capture, "a packet block is too short", error);
    uint32_t index = type == BLOCK_PACKET       ? get32(capture, body)
                     : type == BLOCK_OLD_PACKET ? get16(capture, body)
                                                : 0;
    if (index >= capture->interface_count)
        return damaged(capture, "a packet names an interface that is not described", error);
    const struct interface *interface = &capture->interfaces[index];
    uint32_t wire_len = get32(capture, body + header_len - 4);
    *record = (struct tdm_record){.data = body + header_len, .time_ns = capture->last_time_ns};
    if (type == BLOCK_SIMPLE_PACKET) {
        bool cut = interface->snap_len && interface->snap_len < wire_len;
        record->len = cut ? interface->snap_len : wire_len;
    } else {
        record->len = get32(capture, body + 12);
        record->time_ns = to_nanoseconds(interface, (uint64_t)get32(capture, body + 4) << 32 |
                                                        get32(capture, body + 8));
    }
    if (record->len > len - header_len)
        return damaged(capture, "a packet is longer than its block", error);
    return deliver(capture, interface, record, wire_len, error);
}

/* Reads the rest of a block whose type has been read. Leaves `len` bytes of body in the buffer,
 * unless the block is one that nobody looks into. */
static enum tdm_read read_block(struct tdm_capture *capture, uint32_t type, uint32_t *len,
                                struct tdm_error *error)
{
    uint8_t start[8];
    uint32_t start_len = type == BLOCK_SECTION ? 8 : 4;
    enum tdm_read result = read_bytes(capture, start, start_len, false, error);
    if (result != TDM_READ_OK)
        return result;
    if (type == BLOCK_SECTION) {
        capture->big_endian = tdm_get32(start + 4) == PCAPNG_BYTE_ORDER;
        capture->interface_count = 0;
        if (get32(capture, start + 4) != PCAPNG_BYTE_ORDER)
            return damaged(capture, "a section has no byte-order mark", error);
    }
    uint32_t total = get32(capture, start);
    if (total < start_len + 8 || total % 4)
        return damaged(capture, "a block has an impossible length", error);
    *len = total - start_len - 8;
    bool wanted = type == BLOCK_PACKET || (type >= BLOCK_INTERFACE && type <= BLOCK_SIMPLE_PACKET);
    if (wanted && *len > TDM_RECORD_MAX)
        return damaged(capture, "a record is longer than 1 MiB", error);
    for (uint32_t left = *len, part; left && result == TDM_READ_OK; left -= part) {
        part = left < TDM_RECORD_MAX ? left : TDM_RECORD_MAX;
        result = read_bytes(capture, body_of(capture), part, false, error);
    }
    if (result == TDM_READ_OK)
        result = read_bytes(capture, start, 4, false, error);
    if (result == TDM_READ_OK && get32(capture, start) != total)
        return damaged(capture, "a block's two lengths differ", error);
    return result;
}

static enum tdm_read read_pcapng(struct tdm_capture *capture, struct tdm_record *record,
                                 struct tdm_error *error)
{
    for (;;) {
        uint8_t bytes[4];
        enum tdm_read result = read_bytes(capture, bytes, sizeof bytes, true, error);
        if (result != TDM_READ_OK)
            return result;
        uint32_t type = get32(capture, bytes);
        uint32_t len = 0;
        result = read_block(capture, type, &len, error);
        if (result == TDM_READ_OK && type == BLOCK_INTERFACE)
            result = add_interface(capture, len, error);
        if (result != TDM_READ_OK)
            return result;
        if (type == BLOCK_PACKET || type == BLOCK_SIMPLE_PACKET || type == BLOCK_OLD_PACKET)
            return packet_block(capture, type, len, record, error);
    }
}

static bool read_file_header(struct tdm_capture *capture, struct tdm_error *error)
{
    uint8_t header[24];
    enum tdm_read result = read_bytes(capture, header, 4, true, error);
    if (result == TDM_READ_END)
        return tdm_fail(error, "the file is empty");
    if (result == TDM_READ_OK && tdm_get32(header) == BLOCK_SECTION) {
        uint32_t len;
        capture->pcapng = true;
        result = read_block(capture, BLOCK_SECTION, &len, error);
    } else if (result == TDM_READ_OK) {
        capture->big_endian = header[0] == 0xa1;
        uint32_t magic = get32(capture, header);
        if (magic != PCAP_MICROSECONDS && magic != PCAP_NANOSECONDS)
            return tdm_fail(error, "not a pcap or pcapng file. Unpack it if it is compressed "
                                   "with anything but gzip, or convert it with editcap");
        result = read_bytes(capture, header + 4, sizeof header - 4, false, error);
        if (result == TDM_READ_OK)
            capture->interfaces[0] = (struct interface){
                .link_type = (uint16_t)get32(capture, header + 20),
                .ticks_per_second = magic == PCAP_NANOSECONDS ? TDM_SECOND : 1000000};
    }
    if (result == TDM_READ_CUT)
        return tdm_fail(error, "the file ends inside its header. Copy it again");
    return result == TDM_READ_OK;
}

struct tdm_capture *tdm_capture_open(const char *path, struct tdm_error *error)
{
    struct tdm_capture *capture = calloc(1, sizeof *capture);
    if (capture)
        capture->file = gzopen(path, "rbe");
    if (!capture || !capture->file) {
        tdm_fail(error, "%s", strerror(errno));
        free(capture);
        return NULL;
    }
    gzbuffer(capture->file, 1 << 17);
    if (!read_file_header(capture, error)) {
        tdm_capture_close(capture);
        return NULL;
    }
    return capture;
}

void tdm_capture_close(struct tdm_capture *capture)
{
    if (capture)
        gzclose(capture->file);
    free(capture);
}

enum tdm_read tdm_capture_read(struct tdm_capture *capture, struct tdm_record *record,
                               struct tdm_error *error)
{
    return capture->pcapng ? read_pcapng(capture, record, error)
                           : read_pcap(capture, record, error);
}
