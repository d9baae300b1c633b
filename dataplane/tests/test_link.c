/* Other link layers become Ethernet. */
#include "link.h"
#include "support/frames.h"
#include "support/test.h"

static const struct layer {
    uint16_t link_type;
    uint32_t header_len;
    int type_at; /* or -1 if it has no Ethernet type */
} layers[] = {{0, 4, -1},   {12, 0, -1},  {14, 0, -1},  {101, 0, -1}, {108, 4, -1}, {113, 16, 14},
              {228, 0, -1}, {229, 0, -1}, {276, 20, 0}, {104, 4, 2},  {778, 0, -1}};

/* Puts the datagram of `frame` behind the layer's header, cuts that to `len`, and converts it. */
static struct frame convert(const struct layer *layer, struct frame frame, uint32_t len)
{
    struct frame block = frame_of_type(0, TDM_LINK_HEADROOM + layer->header_len + frame.len - 14);
    uint8_t *header = block.data + TDM_LINK_HEADROOM;
    memcpy(header + layer->header_len, frame.data + 14, frame.len - 14);
    if (layer->type_at >= 0)
        memcpy(header + layer->type_at, frame.data + 12, 2);
    block = frame_resize(block, TDM_LINK_HEADROOM + len);
    struct tdm_record record = {.data = block.data + TDM_LINK_HEADROOM, .len = len};
    assert_true(tdm_link_to_ethernet(&record, layer->link_type));
    return (struct frame){.data = record.data, .len = record.len};
}

TEST(every_layer_gives_the_same_frame_at_every_length)
{
    struct frame frames[] = {UDP(CLIENT, SERVER, 1, 2), UDP(CLIENT6, SERVER6, 1, 2),
                             frame_of_type(TDM_ETHER_ARP, 42)};
    for (const struct layer *layer = layers; layer < layers + COUNT(layers); layer++) {
        for (size_t i = 0; i < (layer->type_at < 0 ? 2 : 3); i++) {
            for (uint32_t len = 0; len <= layer->header_len + frames[i].len - 14; len++) {
                uint32_t expected = len > layer->header_len ? len - layer->header_len + 14 : 0;
                assert_frame_equal(convert(layer, frames[i], len),
                                   frame_resize(frames[i], expected));
            }
        }
    }
}

/* Converts `payload` behind `header`, with no byte to spare on either side. */
static struct frame behind(uint16_t link_type, const char *header, uint32_t header_len,
                           const uint8_t *payload, uint32_t len)
{
    struct frame block = frame_of_type(0, TDM_LINK_HEADROOM + header_len + len);
    struct tdm_record record = {.data = block.data + TDM_LINK_HEADROOM, .len = header_len + len};
    memcpy(record.data, header, header_len);
    memcpy(record.data + header_len, payload, len);
    assert_true(tdm_link_to_ethernet(&record, link_type));
    return (struct frame){.data = record.data, .len = record.len};
}

#define HEADER(bytes) bytes, sizeof(bytes) - 1

TEST(every_form_of_a_serial_header_gives_the_same_frame)
{
    static const struct {
        const char *header;
        uint32_t len;
        uint16_t link_type;
        bool v6;
    } forms[] = {
        {HEADER("\xff\x03\x00\x21"), 9},
        {HEADER("\xff\x03\x21"), 9},
        {HEADER("\x00\x21"), 9},
        {HEADER("\x21"), 9},
        {HEADER("\xff\x03\x00\x57"), 9, true},
        {HEADER("\x57"), 9, true},
        {HEADER("\xff\x03\x00\x21"), 50},
        {HEADER("\x0f\x00\x08\x00"), 50},
        {HEADER("\x8f\x00\x86\xdd"), 50, true},
        {HEADER("\x01\xff\x03\x00\x21"), 204},
        {HEADER("\x00\x0f\x00\x08\x00"), 205},
    };
    for (size_t i = 0; i < COUNT(forms); i++) {
        struct frame frame = forms[i].v6 ? UDP(CLIENT6, SERVER6, 1, 2) : UDP(CLIENT, SERVER, 1, 2);
        const uint8_t *ip = frame.data + 14;
        assert_frame_equal(
            behind(forms[i].link_type, forms[i].header, forms[i].len, ip, frame.len - 14), frame);
        for (uint32_t len = 0; len <= forms[i].len; len++)
            assert_int_equal(behind(forms[i].link_type, forms[i].header, len, ip, 0).len, 0);
    }
}

TEST(an_uncompressed_vj_packet_is_tcp_again)
{
    struct frame frame = UDP(CLIENT, SERVER, 1, 2);
    frame.data[14 + 9] = 3;
    struct frame converted = behind(9, HEADER("\x2f"), frame.data + 14, frame.len - 14);
    frame.data[14 + 9] = IPPROTO_TCP;
    assert_frame_equal(converted, frame);
}

TEST(other_ppp_becomes_pppoe_or_mpls)
{
    const uint8_t echo[] = {9, 1, 0, 4};
    struct frame lcp = behind(9, HEADER("\xff\x03\xc0\x21"), echo, sizeof echo);
    assert_int_equal(lcp.len, 26);
    assert_memory_equal(lcp.data + 12, "\x88\x64\x11\0\0\1\0\6\xc0\x21\x09\1\0\4", 14);
    assert_frame_equal(behind(51, HEADER(""), lcp.data + 14, lcp.len - 14), lcp);
    assert_memory_equal(behind(9, HEADER("\xfd"), echo, 4).data + 18, "\0\6\0\xfd\x09", 5);
    assert_memory_equal(behind(9, HEADER("\x02\x81"), echo, 4).data + 12, "\x88\x47\x09", 3);
    assert_memory_equal(behind(51, HEADER("\x11\x09"), echo, 4).data + 12, "\x88\x63\x11", 3);
}

TEST(cisco_hdlc_may_carry_ethernet)
{
    struct frame frame = UDP(CLIENT, SERVER, 1, 2);
    assert_frame_equal(behind(104, HEADER("\x0f\x00\x65\x58"), frame.data, frame.len), frame);
}

TEST(ethernet_is_left_alone_and_an_unknown_layer_refused)
{
    uint8_t data[3];
    struct tdm_record record = {.data = data, .len = sizeof data};
    assert_true(tdm_link_to_ethernet(&record, 1));
    assert_false(tdm_link_to_ethernet(&record, 105));
    assert_ptr_equal(record.data, data);
    assert_int_equal(record.len, sizeof data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layer_gives_the_same_frame_at_every_length),
        cmocka_unit_test(every_form_of_a_serial_header_gives_the_same_frame),
        cmocka_unit_test(an_uncompressed_vj_packet_is_tcp_again),
        cmocka_unit_test(other_ppp_becomes_pppoe_or_mpls),
        cmocka_unit_test(cisco_hdlc_may_carry_ethernet),
        cmocka_unit_test(ethernet_is_left_alone_and_an_unknown_layer_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
