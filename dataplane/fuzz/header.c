/* An input is one message. It is read as a worker reads a request, and then given to a front end
 * as the answer to a packet: what a guest that has been taken over could send. */
#include "fuzz.h"

static void read_body(const struct tdm_message *message)
{
    struct tdm_flow_end end;
    for (uint32_t at = 0; message->header.kind == TDM_KIND_FLOW_END && at < message->len;
         at += TDM_FLOW_END_LEN)
        tdm_flow_end_read(&end, message->body + at);
    if (message->header.kind == TDM_KIND_FRAME)
        REQUIRE(message->header.payload <= message->len && message->len >= TDM_FRAME_MIN);
}

static void answer(const struct tdm_message *message)
{
    /* UDP from 10.0.0.1 to 198.18.0.1. */
    static const uint8_t frame[60] = {
        2, 0,  0,  0,    0,    2,  2, 0, 0, 0,   0,  1, 8, 0,    0x45, 0, 0, 46, 0,  0,    0,
        0, 64, 17, 0xaa, 0xab, 10, 0, 0, 1, 198, 18, 0, 1, 0x9c, 0x40, 0, 9, 0,  26, 0x93, 0x5c};
    fuzz_chain_frame(frame, sizeof frame, tdm_header_side(&message->header));
    fuzz_chain_turn(1);
    fuzz_chain_answer(message->header, message->body, message->len);
    fuzz_chain_turn(message->header.worker * 100u);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t *copy = fuzz_copy(data, size);
    struct tdm_message message = {0}, part;
    if (tdm_header_read(&message.header, copy, (uint32_t)size)) {
        message.body = copy + TDM_HEADER_LEN;
        message.len = (uint32_t)size - TDM_HEADER_LEN;
        read_body(&message);
        answer(&message);
        while (message.header.kind == TDM_KIND_BUNDLE && tdm_bundle_take(&message, &part)) {
            read_body(&part);
            answer(&part);
        }
    }
    free(copy);
    return 0;
}
