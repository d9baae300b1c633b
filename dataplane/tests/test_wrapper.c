/* IP inside PPPoE, MPLS and the like: it is found, and nothing else is taken for it. */
#include "flow/flow_key.h"
#include "packet/reject.h"
#include "packet/segment.h"
#include "support/frames.h"
#include "support/test.h"

enum { WRAPPED = TDM_P_IP | TDM_P_TRANSPORT | TDM_P_WRAPPED | TDM_P_L4_SUM_OK };

#define TWO_LABELS "88470006404000065140"
#define PPPOE_HEADER "8864110000070000"

/* Puts these bytes behind the MAC addresses, in place of the frame's bytes up to `keep`. */
static struct frame splice(struct frame inner, const char *hex, uint32_t keep)
{
    uint32_t len = (uint32_t)strlen(hex) / 2, growth = 12 + len - keep;
    struct frame frame = frame_resize(inner, inner.len + growth);
    for (size_t i = 0; i < len; i++) {
        char digits[] = {hex[2 * i], hex[2 * i + 1], 0};
        frame.data[12 + i] = (uint8_t)strtoul(digits, NULL, 16);
    }
    memcpy(frame.data + 12 + len, inner.data + keep, inner.len - keep);
    frame.l3 += growth;
    return frame;
}

static struct frame around_ip(struct frame inner, const char *hex)
{
    return splice(inner, hex, inner.l3);
}

static struct frame around_frame(struct frame inner, const char *hex)
{
    return splice(inner, hex, 0);
}

static struct frame in_pppoe(struct frame inner)
{
    bool v4 = inner.data[inner.l3] >> 4 == 4;
    struct frame frame = around_ip(inner, v4 ? PPPOE_HEADER "0021" : PPPOE_HEADER "0057");
    tdm_put16(frame.data + 18, (uint16_t)(frame.len - 20));
    return frame;
}

static void expect_found(struct frame wrapped, struct frame bare)
{
    struct tdm_packet packet = frame_parse(wrapped), plain = frame_parse(bare);
    assert_int_equal(packet.flags & ~(TDM_P_L3_SUM_OK | TDM_P_PLAIN), WRAPPED);
    assert_int_equal(packet.l3, wrapped.l3);
    struct tdm_flow_key key, expected;
    tdm_flow_key_make(&key, &packet);
    tdm_flow_key_make(&expected, &plain);
    assert_memory_equal(&key, &expected, sizeof key);
    for (uint32_t len = 1; len < wrapped.len; len++)
        assert_false(frame_parse(frame_resize(wrapped, len)).flags & TDM_P_L4_SUM_OK);
}

TEST(a_wrapped_packet_has_the_flow_of_a_bare_one)
{
    struct frame v4 = TCP(CLIENT, SERVER, 40000, 80), v6 = UDP(CLIENT6, SERVER6, 40000, 53);
    const char *before_ipv4[] = {
        PPPOE_HEADER "0021",
        PPPOE_HEADER "21",
        PPPOE_HEADER "ff030021",
        PPPOE_HEADER "028100065140",
        TWO_LABELS,
        "884800065140",
        "0030aaaa030000000800",
        "8926000000000800",
        "893f0000000000000800",
        "920000050800",
        "894f0fc20201000001ff",
    };
    for (size_t i = 0; i < COUNT(before_ipv4); i++)
        expect_found(around_ip(v4, before_ipv4[i]), v4);
    expect_found(in_pppoe(v6), v6);
    expect_found(around_ip(v6, TWO_LABELS), v6);
    const char *before_frame[] = {TWO_LABELS, TWO_LABELS "00000000", "88e700000001", "89030000"};
    for (size_t i = 0; i < COUNT(before_frame); i++) {
        expect_found(around_frame(v4, before_frame[i]), v4);
        expect_found(around_frame(v6, before_frame[i]), v6);
    }
}

TEST(only_ordinary_pppoe_is_plain)
{
    struct frame bare = TCP(CLIENT, SERVER, 40000, 80);
    assert_true(frame_parse(in_pppoe(bare)).flags & TDM_P_PLAIN);
    const char *odd[] = {"886421000007002a0021", "886411090007002a0021",     "88641100000700290021",
                         "886411000007002921",   "886411000007002cff030021", TWO_LABELS};
    for (size_t i = 0; i < COUNT(odd); i++)
        assert_int_equal(frame_parse(around_ip(bare, odd[i])).flags, WRAPPED | TDM_P_L3_SUM_OK);
}

TEST(only_tags_outside_the_wrapper_name_the_vlan)
{
    struct frame tagged = TCP(CLIENT, SERVER, 40000, 80, .vlan = {10});
    expect_found(around_ip(tagged, "8100000a" PPPOE_HEADER "0021"), tagged);
    expect_found(around_frame(tagged, TWO_LABELS), TCP(CLIENT, SERVER, 40000, 80));
}

TEST(bytes_behind_the_datagram_do_not_hide_it)
{
    struct frame both[] = {TCP(CLIENT, SERVER, 1, 2), TCP("2001:db8:800::1", SERVER6, 1, 2)};
    for (size_t i = 0; i < COUNT(both); i++) {
        struct frame frame = around_ip(both[i], TWO_LABELS);
        struct tdm_packet packet = frame_parse(frame_resize(frame, frame.len + 33));
        assert_int_equal(packet.flags & ~TDM_P_L3_SUM_OK, WRAPPED);
        assert_int_equal(packet.end, frame.len);
    }
}

TEST(a_pseudowires_mac_address_is_not_taken_for_ip)
{
    uint64_t seed = 14;
    for (unsigned round = 0; round < 2000; round++) {
        struct frame inner =
            round & 2 ? frame_of_type(TDM_ETHER_ARP, 60) : TCP(CLIENT, SERVER, 1, 2, .len = 1000);
        random_fill(&seed, inner.data, 12);
        inner.data[0] = (uint8_t)((round & 1 ? 0x40 : 0x60) | (inner.data[0] & 14));
        inner.data[4] &= 3; /* as IPv6's length, it fits */
        struct frame frame = around_frame(inner, TWO_LABELS);
        if (round & 2)
            assert_int_equal(frame_parse(frame).flags, 0);
        else
            assert_int_equal(frame_parse(frame).l3, frame.l3);
    }
}

TEST(broken_ip_is_malformed_only_where_a_header_promised_ip)
{
    struct frame broken = TCP(CLIENT, SERVER, 1, 2);
    broken.data[broken.l3] = 0x41;
    assert_true(frame_parse(in_pppoe(broken)).flags & TDM_P_MALFORMED);
    assert_int_equal(frame_parse(around_ip(broken, TWO_LABELS)).flags, 0);
}

static bool is_control(const char *hex)
{
    struct tdm_packet packet = frame_parse(around_ip(TCP(CLIENT, SERVER, 1, 2), hex));
    return tdm_packet_is_pppoe_control(&packet);
}

TEST(pppoe_control_is_told_from_data)
{
    assert_true(is_control("8863110900000000"));
    assert_true(is_control(PPPOE_HEADER "c021"));  /* LCP */
    assert_true(is_control(PPPOE_HEADER "8021"));  /* IPCP */
    assert_false(is_control(PPPOE_HEADER "0021")); /* IP */
    assert_false(is_control(PPPOE_HEADER "002f")); /* TCP, for header compression */
    assert_false(is_control(PPPOE_HEADER "fd"));   /* a compressed datagram */
    assert_false(is_control("0800"));
}

TEST(a_refusal_goes_back_in_the_pppoe_session_and_in_no_other_wrapper)
{
    struct frame all[] = {TCP(CLIENT, SERVER, 1, 2, .flags = SYN, .len = 9),
                          UDP(CLIENT, SERVER, 1, 2), UDP(CLIENT6, SERVER6, 1, 2, .len = 500)};
    for (size_t i = 0; i < COUNT(all); i++) {
        uint8_t bare[TDM_REJECT_MAX], made[TDM_REJECT_MAX];
        struct tdm_packet packet = frame_parse(all[i]);
        struct frame expected = {bare, tdm_reject_build(&packet, TDM_REJECT_SENDER, bare),
                                 packet.l3};
        packet = frame_parse(in_pppoe(all[i]));
        struct frame answer = {made, tdm_reject_build(&packet, TDM_REJECT_SENDER, made)};
        assert_frame_equal(answer, in_pppoe(expected));

        packet = frame_parse(around_ip(all[i], TWO_LABELS));
        assert_int_equal(tdm_reject_build(&packet, TDM_REJECT_SENDER, made), 0);
    }
}

TEST(an_error_in_a_wrapper_quotes_its_flow)
{
    struct frame about = UDP(CLIENT, SERVER, 40000, 53);
    struct tdm_packet quote, error = frame_parse(in_pppoe(frame_error(SERVER, CLIENT, about)));
    assert_true(tdm_packet_parse_quote(&error, &quote));
    assert_int_equal(quote.sport, 40000);
}

TEST(each_segment_has_its_own_pppoe_length)
{
    struct frame whole = in_pppoe(TCP(CLIENT, SERVER, 1, 2, .len = 2500));
    struct tdm_packet packet;
    struct tdm_segmenter segmenter;
    tdm_segment_parse(&packet, whole.data, whole.len);
    assert_true(tdm_segment_start(&segmenter, &packet, 1000));
    for (unsigned i = 0; i < 3; i++) {
        uint8_t data[TDM_FRAME_MAX];
        struct frame segment = {data, tdm_segment_next(&segmenter, data)};
        assert_int_equal(tdm_get16(data + 18), i < 2 ? 1042 : 542);
        assert_int_equal(frame_parse(segment).flags, WRAPPED | TDM_P_L3_SUM_OK | TDM_P_PLAIN);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrapped_packet_has_the_flow_of_a_bare_one),
        cmocka_unit_test(only_ordinary_pppoe_is_plain),
        cmocka_unit_test(only_tags_outside_the_wrapper_name_the_vlan),
        cmocka_unit_test(bytes_behind_the_datagram_do_not_hide_it),
        cmocka_unit_test(a_pseudowires_mac_address_is_not_taken_for_ip),
        cmocka_unit_test(broken_ip_is_malformed_only_where_a_header_promised_ip),
        cmocka_unit_test(pppoe_control_is_told_from_data),
        cmocka_unit_test(a_refusal_goes_back_in_the_pppoe_session_and_in_no_other_wrapper),
        cmocka_unit_test(an_error_in_a_wrapper_quotes_its_flow),
        cmocka_unit_test(each_segment_has_its_own_pppoe_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
