/* One TCP connection that is long enough to be offloaded, for tests in the rig. */
#pragma once

#include "offloader.h"

enum { SEGMENT = 8192, LONG_ENOUGH = 32, CLIENT_PORT = 40000, CLIENT_SEQ = 1, SERVER_ISN = 5000 };

/* Where the client is, how the server knows it, and how far the server's data has come. */
static struct {
    const char *client, *server, *seen_as;
    uint16_t vlan;
    uint32_t seq;
} download;

static inline struct frame from_client(uint8_t flags, uint32_t ack)
{
    return TCP(download.client, download.server, CLIENT_PORT, 443, .flags = flags,
               .seq = flags & SYN ? 0 : CLIENT_SEQ, .ack = ack, .window = 60000,
               .vlan = {download.vlan});
}

static inline struct frame from_server(uint8_t flags, uint32_t len, const char *text)
{
    struct frame frame = TCP(download.server, download.seen_as, 443, CLIENT_PORT, .flags = flags,
                             .seq = download.seq, .ack = CLIENT_SEQ, .vlan = {download.vlan},
                             .window = 60000, .text = text, .len = len);
    download.seq += frame.len - frame.payload + !!(flags & (SYN | FIN));
    return frame;
}

static inline void open_download(const char *client, const char *server, const char *seen_as,
                                 uint16_t vlan)
{
    download = (__typeof__(download)){client, server, seen_as, vlan, SERVER_ISN};
    rig_pass(TDM_INSIDE, from_client(SYN, 0));
    rig_pass(TDM_OUTSIDE, from_server(SYN | ACK, 0, NULL));
    rig_pass(TDM_INSIDE, from_client(ACK, download.seq));
}

static inline void send_segments(unsigned count)
{
    while (count--)
        rig_pass(TDM_OUTSIDE, from_server(ACK, SEGMENT, NULL));
}

/* The data goes past the front end, and the client acknowledges it. */
static inline void carry_segments(unsigned count)
{
    offloader_carry(offloader_route(TDM_OUTSIDE), count);
    download.seq += count * SEGMENT;
    if (offloader_count() == 1)
        rig_pass(TDM_INSIDE, from_client(ACK, download.seq));
}

/* Sends until the flow is offloaded, which must be within one stretch. */
static inline void offload_download(void)
{
    for (unsigned sent = 0; !offloader_count(); sent++) {
        assert_true(sent <= LONG_ENOUGH + 1);
        send_segments(1);
    }
    carry_segments(1);
    assert_int_equal(offloader_count(), 2);
}

static inline void expect_never_offloaded(void)
{
    uint64_t started = rig_count("offload.started");
    send_segments(2 * LONG_ENOUGH);
    assert_int_equal(offloader_count(), 0);
    expect_count("offload.started", started);
}

static inline void expect_flow(const char *key, const char *value)
{
    json_t *page = tdm_chain_report_flows(rig.chain, NULL);
    const json_t *flow = json_array_get(json_object_get(page, "flows"), 0);
    assert_string_equal(json_string_value(json_object_get(flow, key)), value);
    json_decref(page);
}
