/* Other link layers become Ethernet. */
#include "link.h"
#include "support/frames.h"
#include "support/test.h"

static const struct layer {
    uint16_t link_type;
    uint32_t header_len;
    int type_at; /* or -1 if it has no Ethernet type */
} layers[] = {{0, 4, -1},    {12, 0, -1},  {14, 0, -1},  {101, 0, -1}, {108, 4, -1},
              {113, 16, 14}, {228, 0, -1}, {229, 0, -1}, {276, 20, 0}};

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
        cmocka_unit_test(ethernet_is_left_alone_and_an_unknown_layer_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
