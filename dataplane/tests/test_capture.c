/* The capture reader, on whole, truncated and mutated files of each format. */
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "capture.h"
#include "support/frames.h"
#include "support/test.h"

enum { PACKETS = 3, FILE_MAX = 1024, SNAPPED = 7 };

/* A format is any sum of these. */
enum { BIG_ENDIAN_FILE = 1, NANOSECONDS = 2, PCAPNG = 4, FORMATS = 8 };

struct file {
    uint8_t bytes[FILE_MAX];
    size_t len;
    bool big_endian;
    size_t header_len;
    /* For each length of the file: whether it may end there, and the packets that it holds. */
    bool boundary[FILE_MAX];
    uint8_t packets[FILE_MAX];
};

static struct frame frame_of(unsigned index)
{
    return UDP(CLIENT, SERVER, 1, 2, .len = index);
}

static uint64_t time_of(unsigned index)
{
    return UINT64_C(1700000000123456000) + index * UINT64_C(1000001000);
}

static void put(struct file *file, unsigned size, uint64_t value)
{
    for (unsigned i = 0; i < size; i++)
        file->bytes[file->len++] = (uint8_t)(value >> 8 * (file->big_endian ? size - 1 - i : i));
}

static void put_frame(struct file *file, struct frame frame)
{
    put(file, 4, frame.len);
    put(file, 4, frame.len + SNAPPED);
    memcpy(file->bytes + file->len, frame.data, frame.len);
    file->len += frame.len;
}

static void mark_boundary(struct file *file, unsigned packets)
{
    file->header_len = file->header_len ? file->header_len : file->len;
    file->boundary[file->len] = true;
    memset(file->packets + file->len, (int)packets, FILE_MAX - file->len);
}

static void write_pcap(struct file *file, unsigned tick_ns)
{
    put(file, 4, tick_ns == 1 ? 0xa1b23c4d : 0xa1b2c3d4);
    put(file, 2, 2);
    put(file, 2, 4);
    put(file, 8, 0);
    put(file, 4, 65535);
    put(file, 4, 1);
    mark_boundary(file, 0);
    for (unsigned i = 0; i < PACKETS; i++) {
        put(file, 4, time_of(i) / 1000000000);
        put(file, 4, time_of(i) % 1000000000 / tick_ns);
        put_frame(file, frame_of(i));
        mark_boundary(file, i + 1);
    }
}

/* Returns what end_block() needs. */
static size_t begin_block(struct file *file, uint32_t type)
{
    put(file, 4, type);
    put(file, 4, 0);
    return file->len - 8;
}

static void end_block(struct file *file, size_t start, unsigned packets)
{
    file->len += -file->len % 4;
    put(file, 4, file->len + 4 - start);
    memcpy(file->bytes + start + 4, file->bytes + file->len - 4, 4);
    mark_boundary(file, packets);
}

static void write_section(struct file *file, unsigned packets)
{
    size_t block = begin_block(file, 0x0a0d0d0a);
    put(file, 4, 0x1a2b3c4d);
    put(file, 2, 1);
    put(file, 2, 0);
    put(file, 8, UINT64_MAX);
    end_block(file, block, packets);
}

/* Its clock starts at second 1000. */
static void write_interface(struct file *file, uint16_t link_type, unsigned tick_ns,
                            unsigned packets)
{
    size_t block = begin_block(file, 1);
    put(file, 2, link_type);
    put(file, 6, 0);
    if (tick_ns == 1) {
        put(file, 2, 9);
        put(file, 2, 1);
        put(file, 1, 9);
        put(file, 3, 0);
    }
    put(file, 2, 14);
    put(file, 2, 8);
    put(file, 8, 1000);
    end_block(file, block, packets);
}

/* Each packet has a section of its own in the other byte order, with an unknown block and an
 * unused interface. The last is in the obsolete kind of block. */
static void write_pcapng(struct file *file, unsigned tick_ns)
{
    for (unsigned i = 0; i < PACKETS; i++, file->big_endian = !file->big_endian) {
        write_section(file, i);
        write_interface(file, 105, 1000, i);
        write_interface(file, 1, tick_ns, i);
        end_block(file, begin_block(file, 0xbad), i);

        bool obsolete = i == PACKETS - 1;
        uint64_t ticks = (time_of(i) - UINT64_C(1000000000000)) / tick_ns;
        size_t block = begin_block(file, obsolete ? 2 : 6);
        put(file, obsolete ? 2 : 4, 1);
        put(file, obsolete ? 2 : 0, 0);
        put(file, 4, ticks >> 32);
        put(file, 4, ticks);
        put_frame(file, frame_of(i));
        end_block(file, block, i + 1);
    }
}

static struct file sample(unsigned format)
{
    struct file file = {.big_endian = format & BIG_ENDIAN_FILE};
    (format & PCAPNG ? write_pcapng : write_pcap)(&file, format & NANOSECONDS ? 1 : 1000);
    return file;
}

static struct file gzipped(struct file plain)
{
    struct file file = {0};
    z_stream stream = {.next_in = plain.bytes,
                       .avail_in = (uInt)plain.len,
                       .next_out = file.bytes,
                       .avail_out = FILE_MAX};
    assert_int_equal(deflateInit2(&stream, 6, Z_DEFLATED, 16 + 15, 8, Z_DEFAULT_STRATEGY), Z_OK);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    file.len = stream.total_out;
    deflateEnd(&stream);
    return file;
}

struct outcome {
    bool opened;
    enum tdm_read end;
    unsigned packets, intact; /* intact: equal to the sample's packet in the same place */
    struct tdm_error error;
};

static bool is_intact(const struct tdm_record *record, unsigned index)
{
    struct frame frame = frame_of(index);
    return record->len == frame.len && memcmp(record->data, frame.data, frame.len) == 0 &&
           record->time_ns == time_of(index) && record->missing == SNAPPED;
}

static struct outcome read_all(const struct file *file, size_t len)
{
    char path[32];
    int fd = memfd_create("capture", MFD_CLOEXEC);
    assert_int_equal(write(fd, file->bytes, len), len);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct outcome outcome = {.end = TDM_READ_ERROR};
    struct tdm_capture *capture = tdm_capture_open(path, &outcome.error);
    close(fd);
    outcome.opened = capture != NULL;

    /* ASan cannot see a record run on inside the reader's large buffer. */
    for (struct tdm_record record; capture; outcome.packets++) {
        outcome.end = tdm_capture_read(capture, &record, &outcome.error);
        if (outcome.end != TDM_READ_OK)
            break;
        assert_true(record.len < FILE_MAX && outcome.packets < FILE_MAX / 16);
        outcome.intact += is_intact(&record, outcome.packets);
    }
    tdm_capture_close(capture);
    assert_int_equal(outcome.error.text[0] != 0, outcome.end == TDM_READ_ERROR);
    return outcome;
}

TEST(a_file_cut_anywhere_gives_its_whole_packets)
{
    for (unsigned format = 0; format < FORMATS; format++) {
        struct file file = sample(format);
        assert_int_equal(read_all(&file, file.len).intact, PACKETS);
        for (size_t len = 0; len <= file.len; len++) {
            struct outcome outcome = read_all(&file, len);
            assert_int_equal(outcome.opened, len >= file.header_len);
            assert_int_equal(outcome.packets, file.packets[len]);
            assert_int_equal(outcome.intact, outcome.packets);
            if (outcome.opened)
                assert_int_equal(outcome.end, file.boundary[len] ? TDM_READ_END : TDM_READ_CUT);
        }
    }
}

TEST(a_gzip_file_ends_properly_only_when_whole)
{
    for (unsigned format = 0; format < FORMATS; format += PCAPNG) {
        struct file file = gzipped(sample(format));
        assert_int_equal(read_all(&file, file.len).intact, PACKETS);
        for (size_t len = 0; len <= file.len; len++) {
            struct outcome outcome = read_all(&file, len);
            assert_int_equal(outcome.intact, outcome.packets);
            assert_int_equal(outcome.end == TDM_READ_END, len == file.len);
        }
        file.bytes[file.len - 8] ^= 1; /* the CRC */
        assert_non_null(strstr(read_all(&file, file.len).error.text, "gzip stream is corrupt"));
    }
}

TEST(a_simple_block_is_cut_to_the_snap_length)
{
    struct file file = {0};
    write_section(&file, 0);
    size_t block = begin_block(&file, 1);
    put(&file, 4, 1);
    put(&file, 4, 20);
    end_block(&file, block, 0);
    for (unsigned stored = 20; stored >= 16; stored -= 4) {
        block = begin_block(&file, 3);
        put(&file, 4, 1500);
        file.len += stored;
        end_block(&file, block, 0);
    }
    assert_non_null(
        strstr(read_all(&file, file.len).error.text, "after packet 1: a packet is longer"));
}

TEST(an_error_says_what_is_wrong)
{
    /* In pcapng, the interfaces start at bytes 28 and 60, and the first packet at 112. */
    static const struct {
        unsigned format, at;
        uint8_t value;
        const char *words;
    } cases[] = {
        {0, 0, 'x', "not a pcap or pcapng file"},
        {0, 20, 105, "packet 1 has link type 105"},
        {0, 34, 0x10, "longer than 1 MiB"},
        {PCAPNG, 8, 0, "no byte-order mark"},
        {PCAPNG, 32, 33, "impossible length"},
        {PCAPNG, 34, 0x20, "longer than 1 MiB"},
        {PCAPNG, 56, 0, "two lengths differ"},
        {PCAPNG, 80, 20, "impossible time unit"},
        {PCAPNG, 80, 0x80 | 64, "impossible time unit"},
        {PCAPNG, 120, 2, "interface that is not described"},
        {PCAPNG, 132, 45, "longer than its block"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct file file = sample(cases[i].format | NANOSECONDS);
        file.bytes[cases[i].at] = cases[i].value;
        struct outcome outcome = read_all(&file, file.len);
        if (!strstr(outcome.error.text, cases[i].words))
            fail_msg("case %zu gave \"%s\"", i, outcome.error.text);
    }
}

TEST(a_mutation_spares_the_packets_before_it)
{
    uint64_t seed = 8;
    unsigned ends[TDM_READ_ERROR + 1] = {0};
    for (unsigned round = 0; round < 4000; round++) {
        struct file file = sample(round % FORMATS);
        if (round % 9 == 0)
            file = gzipped(file);
        size_t first = file.len;
        for (unsigned edit = 0; edit <= round % 5; edit++) {
            size_t at = random_below(&seed, file.len);
            random_fill(&seed, file.bytes + at, 1);
            first = at < first ? at : first;
        }
        struct outcome outcome = read_all(&file, file.len);
        assert_true(outcome.intact >= file.packets[first]);
        ends[outcome.end]++;
    }
    assert_true(ends[TDM_READ_END] > 100 && ends[TDM_READ_CUT] > 100 && ends[TDM_READ_ERROR] > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_cut_anywhere_gives_its_whole_packets),
        cmocka_unit_test(a_gzip_file_ends_properly_only_when_whole),
        cmocka_unit_test(a_simple_block_is_cut_to_the_snap_length),
        cmocka_unit_test(an_error_says_what_is_wrong),
        cmocka_unit_test(a_mutation_spares_the_packets_before_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
