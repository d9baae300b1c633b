/* The parser: what it finds in sound frames, and that no frame makes it or its users overrun. */
#include "flow/flow_key.h"
#include "packet/checksum.h"
#include "packet/reject.h"
#include "support/frames.h"
#include "support/test.h"

enum { SOUND = TDM_P_IP | TDM_P_TRANSPORT, PLAIN = SOUND | TDM_P_PLAIN };

// clang-format off
static const uint8_t extensions[] = {
    IPPROTO_ROUTING, 0, 1, 4, 0, 0, 0, 0,                     /* hop by hop */
    IPPROTO_AH, 0, 0, 0, 0, 0, 0, 0,                          /* routing, with no segment left */
    IPPROTO_DSTOPTS, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1,         /* counts in words of four */
    IPPROTO_TCP, 1, 1, 12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
};
// clang-format on
static const uint8_t source_route[] = {1, 131, 7, 4, 192, 0, 2, 1};

static struct tdm_packet parse(struct frame frame)
{
    struct tdm_packet packet;
    tdm_packet_parse(&packet, frame.data, frame.len);
    return packet;
}

static void expect(struct frame frame, unsigned flags, unsigned sport, unsigned dport)
{
    struct tdm_packet packet = parse(frame);
    assert_int_equal(packet.flags, flags);
    assert_int_equal(packet.l3, frame.l3);
    assert_int_equal(packet.l4, frame.l4);
    assert_int_equal(packet.payload, frame.payload);
    assert_int_equal(packet.sport, sport);
    assert_int_equal(packet.dport, dport);
}

TEST(finds_each_transport)
{
    expect(TCP(CLIENT, SERVER, 40000, 80, .len = 5), PLAIN, 40000, 80);
    expect(UDP(CLIENT, SERVER, 40000, 53), PLAIN, 40000, 53);
    expect(ICMP(CLIENT, SERVER, 1, 3), SOUND, 1, 3);
    expect(TCP(CLIENT6, SERVER6, 40000, 80), PLAIN, 40000, 80);
    expect(UDP(CLIENT6, SERVER6, 40000, 53, .len = 5), PLAIN, 40000, 53);
    expect(ICMP6(CLIENT6, SERVER6, 0, 128), SOUND, 0, 128);
}

TEST(leaves_other_protocols_alone)
{
    assert_int_equal(parse(frame_of_type(TDM_ETHER_ARP, 42)).flags, 0);
    assert_int_equal(parse(frame_of_type(TDM_ETHER_NSH, 100)).flags, 0);
    assert_int_equal(parse(ICMP(CLIENT6, SERVER6, 0, 8)).flags, TDM_P_IP);
    assert_int_equal(parse(ICMP6(CLIENT, SERVER, 0, 128)).flags, TDM_P_IP);
}

TEST(padding_is_not_payload)
{
    struct tdm_packet packet = parse(frame_resize(TCP(CLIENT, SERVER, 1, 2), 60));
    assert_int_equal(packet.flags, PLAIN);
    assert_int_equal(packet.end, 54);
}

TEST(follows_three_vlan_tags_and_no_more)
{
    struct frame frame = UDP(CLIENT, SERVER, 1, 2, .vlan = {0xe000 | 10, 20, 4095});
    tdm_put16(frame.data + 12, TDM_ETHER_QINQ_OLD);
    expect(frame, PLAIN, 1, 2);
    assert_memory_equal(parse(frame).vlan, ((uint16_t[]){10, 20, 4095}), 6);
    assert_int_equal(parse(UDP(CLIENT, SERVER, 1, 2, .vlan = {1, 2, 3, 4})).flags, TDM_P_MALFORMED);
}

TEST(options_and_extensions_are_followed_but_never_plain)
{
    expect(TCP(CLIENT, SERVER, 1, 2, .options = (uint8_t[]){1, 1, 1, 0}, 4), SOUND, 1, 2);
    expect(TCP(CLIENT6, SERVER6, 1, 2, .options = extensions, sizeof extensions), SOUND, 1, 2);
    expect(TCP(CLIENT, SERVER, 1, 2, .options = source_route, 8), SOUND | TDM_P_ROUTED, 1, 2);
    const uint8_t routing[8] = {IPPROTO_TCP, 0, 0, 1};
    expect(TCP(CLIENT6, SERVER6, 1, 2, .options = routing, 8, IPPROTO_ROUTING),
           SOUND | TDM_P_ROUTED, 1, 2);
}

TEST(extension_chains_are_bounded)
{
    for (size_t count = 1; count <= TDM_EXTENSIONS_MAX + 1; count++) {
        uint8_t chain[8 * (TDM_EXTENSIONS_MAX + 1)] = {0};
        chain[8 * (count - 1)] = IPPROTO_UDP;
        struct frame frame = UDP(CLIENT6, SERVER6, 1, 2, .options = chain, 8 * (uint32_t)count);
        assert_int_equal(parse(frame).flags,
                         count > TDM_EXTENSIONS_MAX ? TDM_P_IP | TDM_P_MALFORMED : SOUND);
    }
    const uint8_t nested[16] = {IPPROTO_FRAGMENT, [8] = IPPROTO_UDP};
    assert_true(parse(UDP(CLIENT6, SERVER6, 1, 2, .options = nested, 16, IPPROTO_FRAGMENT)).flags &
                TDM_P_MALFORMED);
}

TEST(tells_heads_from_tails)
{
    struct frame wholes[] = {TCP(CLIENT, SERVER, 1, 2, .len = 40),
                             TCP(CLIENT6, SERVER6, 1, 2, .len = 40)};
    for (size_t i = 0; i < COUNT(wholes); i++) {
        struct tdm_packet head = parse(frame_fragment(wholes[i], 77, 0, 24));
        assert_int_equal(head.flags, SOUND | TDM_P_HEAD);
        assert_int_equal(head.fragment_id, 77);
        assert_int_equal(head.fragment_offset, 20);
        struct tdm_packet tail = parse(frame_fragment(wholes[i], 77, 24, 99));
        assert_int_equal(tail.flags, TDM_P_IP | TDM_P_TAIL);
        assert_int_equal(tail.fragment_id, 77);
        assert_int_equal(tail.fragment_offset, 24);
        assert_true(parse(frame_fragment(wholes[i], 77, 0, 16)).flags & TDM_P_MALFORMED);
    }
    assert_int_equal(parse(frame_fragment(wholes[1], 77, 0, 99)).flags, SOUND); /* atomic */
}

TEST(lengths_that_lie_are_noticed)
{
    static const struct {
        uint8_t proto, at, value;
        unsigned flags;
    } lies[] = {
        {IPPROTO_TCP, 14, 0x65, TDM_P_MALFORMED},            /* version */
        {IPPROTO_TCP, 14, 0x44, TDM_P_MALFORMED},            /* header length */
        {IPPROTO_TCP, 17, 19, TDM_P_MALFORMED},              /* total length */
        {IPPROTO_TCP, 17, 45, SOUND | TDM_P_TRUNCATED},      /* total length */
        {IPPROTO_TCP, 46, 0x40, TDM_P_IP | TDM_P_MALFORMED}, /* data offset */
        {IPPROTO_TCP, 46, 0x70, TDM_P_IP | TDM_P_MALFORMED}, /* data offset */
        {IPPROTO_UDP, 39, 7, TDM_P_IP | TDM_P_MALFORMED},    /* UDP length */
        {IPPROTO_UDP, 39, 13, TDM_P_IP | TDM_P_MALFORMED},   /* UDP length */
        {IPPROTO_UDP, 39, 11, SOUND},                        /* UDP length */
    };
    for (size_t i = 0; i < COUNT(lies); i++) {
        struct frame frame =
            frame_build((struct spec){CLIENT, SERVER, 1, 2, lies[i].proto, .len = 4});
        frame.data[lies[i].at] = lies[i].value;
        assert_int_equal(parse(frame).flags, lies[i].flags);
    }
}

TEST(a_quote_must_reach_its_ports_and_be_about_the_addressee)
{
    struct frame sent = TCP(CLIENT, SERVER, 40000, 80);
    struct tdm_packet quote, error = parse(frame_error("192.0.2.1", CLIENT, sent));
    assert_true(tdm_packet_is_icmp_error(&error));
    assert_true(tdm_packet_parse_quote(&error, &quote));
    assert_int_equal(quote.sport, 40000);
    assert_int_equal(quote.dport, 80);

    error = parse(frame_error("192.0.2.1", "10.0.0.2", sent));
    assert_false(tdm_packet_parse_quote(&error, &quote));
    error = parse(ICMP("192.0.2.1", CLIENT, 0, 3, .bytes = sent.data + sent.l3, 27));
    assert_false(tdm_packet_parse_quote(&error, &quote));
}

enum { SAMPLES = 10 };

static void make_samples(struct frame samples[SAMPLES])
{
    samples[0] = TCP(CLIENT, SERVER, 1, 2, .len = 30);
    samples[1] = UDP(CLIENT, SERVER, 1, 2, .vlan = {1, 2, 3}, .len = 9);
    samples[2] = UDP(CLIENT, SERVER, 1, 2, .options = source_route, 8);
    samples[3] = TCP(CLIENT6, SERVER6, 1, 2, .options = extensions, sizeof extensions);
    samples[4] = UDP(CLIENT6, SERVER6, 1, 2, .vlan = {1}, .len = 200);
    samples[5] = frame_fragment(samples[0], 1, 0, 24);
    samples[6] = frame_fragment(samples[4], 1, 0, 16);
    samples[7] = frame_error(SERVER, CLIENT, samples[0]);
    samples[8] = frame_error(SERVER6, CLIENT6, samples[3]);
    samples[9] = ICMP(CLIENT, SERVER, 0, 8);
}

/* Runs everything that trusts the parse, for ASan to watch. */
static void use(struct tdm_packet packet)
{
    struct tdm_flow_key key;
    struct tdm_packet quote;
    if (packet.flags & TDM_P_IP) {
        assert_in_range(packet.end, packet.l3 + 20, packet.len);
        tdm_flow_key_make(&key, &packet);
    }
    if (packet.flags & TDM_P_TRANSPORT) {
        assert_in_range(packet.l4, packet.l3 + 20, packet.payload - 8);
        assert_true(packet.payload <= packet.end);
        assert_false(packet.flags & (TDM_P_MALFORMED | TDM_P_TAIL));
    }
    if (packet.flags & TDM_P_PLAIN)
        assert_int_equal(packet.flags, PLAIN);
    if (tdm_packet_is_icmp_error(&packet) && tdm_packet_parse_quote(&packet, &quote))
        tdm_flow_key_make(&key, &quote);
    uint8_t reply[TDM_REJECT_MAX];
    assert_true(tdm_reject_build(&packet, TDM_REJECT_SENDER, reply) <= TDM_REJECT_MAX);
    tdm_checksum_fix(&packet);
    tdm_checksum_verify(&packet);
    assert_false(packet.flags & TDM_P_BAD_SUM);
}

TEST(every_truncation_is_noticed)
{
    struct frame samples[SAMPLES];
    make_samples(samples);
    for (size_t i = 0; i < SAMPLES; i++) {
        for (uint32_t len = 0; len < samples[i].len; len++) {
            struct tdm_packet packet = parse(frame_resize(samples[i], len));
            assert_true(packet.flags & (TDM_P_MALFORMED | TDM_P_TRUNCATED));
            use(packet);
        }
    }
}

TEST(no_mutation_leads_outside_the_frame)
{
    static const uint8_t telling[] = {0, 1, 6, 17, 43, 44, 51, 58, 60, 0x45, 0x4f, 0xf0, 0xff};
    struct frame samples[SAMPLES];
    make_samples(samples);
    uint64_t seed = 1;
    for (unsigned round = 0; round < 100000; round++) {
        struct frame frame = samples[round % SAMPLES];
        frame = frame_resize(frame, frame.len - (round % 3 ? 0 : random_below(&seed, 28)));
        for (unsigned edits = 1 + random_below(&seed, 4); edits; edits--) {
            uint32_t value = random_below(&seed, 512);
            frame.data[12 + random_below(&seed, frame.len - 12)] =
                value < 256 ? (uint8_t)value : telling[value % COUNT(telling)];
        }
        use(parse(frame));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_each_transport),
        cmocka_unit_test(leaves_other_protocols_alone),
        cmocka_unit_test(padding_is_not_payload),
        cmocka_unit_test(follows_three_vlan_tags_and_no_more),
        cmocka_unit_test(options_and_extensions_are_followed_but_never_plain),
        cmocka_unit_test(extension_chains_are_bounded),
        cmocka_unit_test(tells_heads_from_tails),
        cmocka_unit_test(lengths_that_lie_are_noticed),
        cmocka_unit_test(a_quote_must_reach_its_ports_and_be_about_the_addressee),
        cmocka_unit_test(every_truncation_is_noticed),
        cmocka_unit_test(no_mutation_leads_outside_the_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
