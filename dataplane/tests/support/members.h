/* Members of a cluster in the rig, and a TCP connection whose segments a test sends by any of them.
 * Nothing is copied until the test says so. */
#pragma once

#include "chain/copy_requests.h"
#include "flow/tcp_state.h"
#include "rig.h"

enum { A, B, C };

/* More than any packet waits for a copy. */
enum { PATIENCE_MS = 300 };

/* A request of the member daemon's, which it takes. */
static inline json_t *ask(unsigned member, const char *command, json_t *request)
{
    rig_use(member);
    struct tdm_control control = {.client = -1};
    json_t *reply = tdm_copy_requests_answer(rig.chain, &control, command, request);
    json_decref(request);
    assert_non_null(reply);
    return reply;
}

/* Its changes, as a list of batches. */
static inline json_t *take(unsigned member)
{
    json_t *batches = json_array();
    for (bool more = true; more;) {
        json_t *reply = ask(member, "copies_take", json_pack("{si}", "peers", 1));
        json_array_extend(batches, json_object_get(reply, "batches"));
        more = json_is_true(json_object_get(reply, "more"));
        json_decref(reply);
    }
    return batches;
}

static inline json_t *take_all(unsigned member)
{
    json_t *batches = json_array();
    for (json_t *cursors = json_array(); !json_is_null(cursors);) {
        json_t *reply = ask(member, "copies_page", json_pack("{so}", "cursors", cursors));
        json_array_extend(batches, json_object_get(reply, "batches"));
        cursors = json_incref(json_object_get(reply, "next"));
        json_decref(reply);
    }
    return batches;
}

/* Takes the reference to the batches. */
static inline void give(unsigned member, json_t *batches)
{
    rig_use(member);
    for (size_t i = 0; i < json_array_size(batches); i++) {
        json_t *reply =
            ask(member, "copies_give", json_pack("{sO}", "batch", json_array_get(batches, i)));
        assert_true(json_is_false(json_object_get(reply, "refused")));
        json_decref(reply);
    }
    json_decref(batches);
    rig_settle();
}

static inline void copy(unsigned from, unsigned to)
{
    give(to, take(from));
}

/* Between A and B, until neither has news. */
static inline void copy_both_ways(void)
{
    copy(A, B);
    copy(B, A);
    copy(A, B);
}

static inline void expect_no_news(unsigned member)
{
    json_t *batches = take(member);
    assert_int_equal(json_array_size(batches), 0);
    json_decref(batches);
}

/* Set what the rig is to be like after rig_use(member), and before this. */
#define join(member, ...)                                                                          \
    do {                                                                                           \
        rig_use(member);                                                                           \
        rig_start(__VA_ARGS__);                                                                    \
        json_decref(take(member));                                                                 \
    } while (0)

/* It allows only what is opened from inside. */
static inline json_t *stateful_firewall(void)
{
    return rig_step("{'kind': 'firewall', 'allow': [false, true], 'entries': [{'rule': 1, "
                    "'sides': 1, 'proto': -1, 'src': '0.0.0.0/0', 'dst': '0.0.0.0/0', "
                    "'sport': [0, 65535], 'dport': [0, 65535]}]}");
}

static inline void join_two(void)
{
    join(A, stateful_firewall(), INSPECT(0));
    join(B, stateful_firewall(), INSPECT(0));
}

/* The client is inside, and each end is known by its side. */
struct connection {
    uint16_t port;
    uint32_t next[2];
};

static inline struct connection connection_from(uint16_t port, uint32_t first_seq)
{
    return (struct connection){port, {first_seq, first_seq + 0x40000000}};
}

static inline struct frame segment(struct connection *ends, enum tdm_side side, uint8_t flags,
                                   const char *text)
{
    bool out = side == TDM_INSIDE;
    struct frame frame =
        TCP(out ? CLIENT : SERVER, out ? SERVER : CLIENT, out ? ends->port : 80,
            out ? 80 : ends->port, .flags = flags, .seq = ends->next[side],
            .ack = flags & ACK ? ends->next[!side] : 0, .window = 60000, .text = text);
    ends->next[side] += frame.len - frame.payload + !!(flags & (SYN | FIN));
    return frame;
}

static inline const char *send_by(unsigned member, struct connection *ends, enum tdm_side side,
                                  uint8_t flags, const char *text)
{
    rig_use(member);
    return rig_send(side, segment(ends, side, flags, text));
}

#define expect_request(member, ends, text, fate)                                                   \
    assert_string_equal(send_by(member, ends, TDM_INSIDE, ACK, text), fate)
#define expect_answer(member, ends, text, fate)                                                    \
    assert_string_equal(send_by(member, ends, TDM_OUTSIDE, ACK, text), fate)

static inline void shake_hands(unsigned member, struct connection *ends)
{
    assert_string_equal(send_by(member, ends, TDM_INSIDE, SYN, NULL), "out");
    assert_string_equal(send_by(member, ends, TDM_OUTSIDE, SYN | ACK, NULL), "out");
    expect_request(member, ends, NULL, "out");
}

static inline struct connection open_by(unsigned member, uint16_t port)
{
    struct connection ends = connection_from(port, 1000);
    shake_hands(member, &ends);
    expect_request(member, &ends, "hello", "out");
    expect_answer(member, &ends, "hello", "out");
    return ends;
}

/* How often the engine of the member in use has been told to begin afresh. */
static inline unsigned fresh_starts(void)
{
    unsigned count = 0;
    for (unsigned i = 0; i < rig.request_count; i++)
        count += !!(rig.requests[i].header.flags & TDM_H_AFRESH);
    return count;
}

/* The last segment has made it begin afresh, at these bytes of the client and of the server. */
static inline void expect_fresh_start(uint32_t client, uint32_t server)
{
    const struct rig_request *primer = &rig.requests[rig.request_count - 2];
    assert_true(primer->header.flags & TDM_H_AFRESH);
    struct tdm_packet packet = frame_parse(primer->frame);
    assert_int_equal(packet.dport, 80);
    assert_int_equal(tdm_tcp_seq(&packet), client);
    assert_int_equal(tdm_tcp_ack(&packet), server);
}

/* The number of frames that have left the member in use, of which it has made and dropped none. */
static inline void expect_only_passed(unsigned count)
{
    assert_int_equal(rig.output_count, count);
    assert_int_equal(rig.input_count, count);
    expect_count("packets_made", 0);
}
