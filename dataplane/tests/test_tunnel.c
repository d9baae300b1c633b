/* The repair of checksums inside tunnels. A repaired frame must equal the one built right. */
#include "repair.h"
#include "support/frames.h"
#include "support/test.h"

#define MACS "020000000002020000000001"
#define VXLAN "0800000000000100"

enum carrier { LINK, IP4, IP6, UDP4, UDP6 };

struct tunnel {
    const char *name;
    enum carrier carrier;
    uint16_t number;     /* the EtherType, IP protocol or UDP port */
    uint8_t version;     /* of the datagram inside */
    const char *headers; /* in hex, up to that datagram */
};

static const struct tunnel tunnels[] = {
    {"VXLAN", UDP4, 4789, 4, VXLAN MACS "0800"},
    {"VXLAN with a VLAN", UDP6, 4789, 6, VXLAN MACS "8100000586dd"},
    {"VXLAN-GPE with NSH", UDP4, 4790, 4, "0c000004000001000fc20201000001ff"},
    {"Geneve with an option", UDP4, 6081, 4, "010065580000010001020300" MACS "0800"},
    {"Geneve with IP", UDP6, 6081, 6, "000086dd00000100"},
    {"Teredo", UDP4, 3544, 6, ""},
    {"Teredo with indicators", UDP4, 3544, 6, "00010101aabb0102030405060708000000f227f5fffffe"},
    {"GTP 0", UDP4, 3386, 4, "1eff000000000000ffffffff0000000000000001"},
    {"GTP 1", UDP4, 2152, 4, "30ff000000000001"},
    {"GTP 1 with an extension", UDP4, 2152, 6, "34ff0000000000010000008501100100"},
    {"GRE", IP4, 47, 4, "00000800"},
    {"GRE with all fields", IP6, 47, 6, "b00086dd000000000000000100000002"},
    {"GRE with a route", IP4, 47, 4, "c000080000000000080000040a00000100000000"},
    {"Ethernet in GRE", IP4, 47, 4, "2000655800000001" MACS "0800"},
    {"VLAN in GRE", IP4, 47, 4, "0000810000050800"},
    {"MPLS in GRE", IP4, 47, 6, "0000884700065140"},
    {"PPTP", IP4, 47, 4, "3081880b000000010000000200000003ff030021"},
    {"compressed PPP in GRE", IP4, 47, 6, "0000880b57"},
    {"ERSPAN I", IP4, 47, 4, "000088be" MACS "0800"},
    {"ERSPAN II", IP4, 47, 4, "100088be000000011000000100000000" MACS "0800"},
    {"ERSPAN III", IP4, 47, 4, "000022eb200000010000000000000000" MACS "0800"},
    {"ERSPAN III, subheader", IP4, 47, 4,
     "000022eb2000000100000000000000010000000000000000" MACS "0800"},
    {"4 in 4", IP4, 4, 4, ""},
    {"6 in 4", IP4, 41, 6, ""},
    {"4 in 6", IP6, 4, 4, ""},
    {"6 in 6", IP6, 41, 6, ""},
    {"AH", IP4, 51, 4, "04020000000000010000000100000000"},
    {"MPLS in IP", IP4, 137, 4, "00065140"},
    {"MPLS", LINK, 0x8847, 4, "0006404000065140"},
    {"a pseudowire", LINK, 0x8848, 6, "0006514000000000" MACS "86dd"},
    {"one without a control word", LINK, 0x8847, 4, "00065140" MACS "0800"},
    {"PPPoE", LINK, 0x8864, 4, "1100000100000021"},
    {"MPLS in PPPoE", LINK, 0x8864, 4, "110000010000028100065140"},
    {"NSH", LINK, 0x894f, 4, "0fc60103000001ff00000000000000000000000000000000" MACS "0800"},
    {"VN-tag", LINK, 0x8926, 4, "000000000800"},
    {"E-tag", LINK, 0x893f, 6, "00000000000086dd"},
    {"802.1ah", LINK, 0x88e7, 4, "00000001" MACS "0800"},
    {"FabricPath", LINK, 0x8903, 4, "0020" MACS "0800"},
    {"Cisco metadata", LINK, 0x8909, 4, "0101000100050800"},
    {"SNAP", LINK, 0x8100, 4, "00050040aaaa030000000800"},
    {"four VLAN tags", LINK, 0x9200, 4, "00018100000281000003810000040800"},
};

static const struct tunnel vxlan = {"VXLAN", UDP4, 4789, 4, VXLAN MACS "0800"};
static const struct tunnel summed_gre = {"GRE", IP4, 47, 4, "8000080000000000"};

static uint32_t from_hex(uint8_t *to, const char *hex)
{
    uint32_t len = 0;
    for (; *hex; hex += 2)
        to[len++] = (uint8_t)strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);
    return len;
}

/* The datagram of `inner` in a tunnel, whose own checksums are right. */
static struct frame wrap(struct tunnel tunnel, struct frame inner)
{
    uint8_t bytes[TDM_FRAME_MAX];
    uint32_t len = from_hex(bytes, tunnel.headers);
    memcpy(bytes + len, inner.data + inner.l3, inner.len - inner.l3);
    len += inner.len - inner.l3;
    if (tunnel.carrier == LINK) {
        struct frame frame = frame_of_type(tunnel.number, TDM_FRAME_MIN + len);
        memcpy(frame.data + TDM_FRAME_MIN, bytes, len);
        return frame;
    }
    bool v6 = tunnel.carrier == IP6 || tunnel.carrier == UDP6;
    const char *src = v6 ? CLIENT6 : CLIENT, *dst = v6 ? SERVER6 : SERVER;
    if (tunnel.carrier == UDP4 || tunnel.carrier == UDP6)
        return UDP(src, dst, 50000, tunnel.number, .bytes = bytes, .len = len);

    if (tunnel.number == IPPROTO_GRE && (bytes[0] & 0x80))
        tdm_put16(bytes + 4, (uint16_t)~naive_sum(0, bytes, len));
    struct frame frame =
        frame_build((struct spec){src, dst, .proto = (uint8_t)tunnel.number, .len = len - 8});
    memcpy(frame.data + frame.l4, bytes, len); /* over the eight bytes of header that it made */
    return frame;
}

static struct frame segment(unsigned version)
{
    return version == 4 ? TCP(CLIENT, SERVER, 1, 80, .text = "hello")
                        : TCP(CLIENT6, SERVER6, 1, 80, .text = "hello");
}

static struct frame copy(struct frame frame)
{
    return frame_resize(frame, frame.len);
}

/* A copy with wrong IPv4, TCP and UDP checksums. */
static struct frame spoil(struct frame right)
{
    struct frame frame = copy(right);
    struct tdm_packet packet = frame_parse(frame);
    if (packet.family == 4)
        frame.data[packet.l3 + 10] ^= 0x55;
    if (packet.flags & TDM_P_TRANSPORT)
        frame.data[packet.l4 + (packet.proto == IPPROTO_TCP ? 16 : 6)] ^= 0x55;
    return frame;
}

static struct tdm_tunnel_ports ports;

static struct tdm_findings examine(struct frame frame, bool repair)
{
    struct tdm_packet packet;
    tdm_packet_parse(&packet, frame.data, frame.len);
    return tdm_repair_frame(&packet, &ports, repair);
}

static struct frame repaired(struct frame frame)
{
    struct frame result = copy(frame);
    examine(result, true);
    return result;
}

TEST(repairs_inside_every_encapsulation)
{
    for (size_t i = 0; i < COUNT(tunnels); i++) {
        struct frame inner = segment(tunnels[i].version);
        struct frame right = wrap(tunnels[i], inner), wrong = wrap(tunnels[i], spoil(inner));
        struct frame looked_at = copy(wrong);
        struct tdm_findings found = examine(looked_at, false);
        if (!found.bad_in_tunnel || found.bad || found.uncheckable)
            fail_msg("%s", tunnels[i].name);
        assert_frame_equal(looked_at, wrong);
        assert_frame_equal(repaired(wrong), right);
        assert_frame_equal(repaired(spoil(wrong)), right);

        found = examine(right, false);
        assert_true(found.tunnelled && !found.bad_in_tunnel && !found.bad);
    }
}

TEST(repairs_every_encapsulation_inside_every_other)
{
    for (size_t i = 0; i < COUNT(tunnels); i++) {
        for (size_t j = 0; j < COUNT(tunnels); j++) {
            struct tunnel outer = tunnels[i], middle = tunnels[j];
            unsigned version = middle.carrier == IP6 || middle.carrier == UDP6 ? 6 : 4;
            if (middle.carrier == LINK || version != outer.version)
                continue;
            struct frame inner = segment(middle.version);
            assert_frame_equal(repaired(spoil(wrap(outer, spoil(wrap(middle, spoil(inner)))))),
                               wrap(outer, wrap(middle, inner)));
        }
    }
}

TEST(nesting_has_a_limit)
{
    struct frame right = segment(4), wrong = spoil(right);
    for (unsigned datagrams = 1; datagrams < TDM_NESTING_MAX; datagrams++) {
        right = wrap(datagrams % 2 ? vxlan : summed_gre, right);
        wrong = wrap(datagrams % 2 ? vxlan : summed_gre, wrong);
    }
    assert_false(examine(wrong, false).uncheckable);
    assert_frame_equal(repaired(wrong), right);

    wrong = wrap(vxlan, wrong);
    assert_true(examine(wrong, false).uncheckable);
    assert_frame_equal(repaired(wrong), wrong);
}

TEST(a_zero_udp_checksum_stays_zero)
{
    struct frame right = wrap(vxlan, segment(4)), wrong = wrap(vxlan, spoil(segment(4)));
    tdm_put16(right.data + right.l4 + 6, 0);
    tdm_put16(wrong.data + wrong.l4 + 6, 0);
    assert_frame_equal(repaired(wrong), right);
}

TEST(gre_has_its_own_checksum_whatever_it_carries)
{
    struct frame right = wrap((struct tunnel){"", IP4, 47, 4, "8000080600000000"}, segment(4));
    struct frame wrong = copy(right);
    wrong.data[wrong.l4 + 4] ^= 1;
    assert_true(examine(wrong, false).bad_in_tunnel);
    assert_frame_equal(repaired(wrong), right);
}

TEST(a_padded_frame_is_repaired)
{
    struct frame right = TCP(CLIENT, SERVER, 1, 80);
    assert_frame_equal(repaired(wrap(vxlan, frame_resize(spoil(right), 60))),
                       wrap(vxlan, frame_resize(right, 60)));
}

TEST(other_payloads_on_a_tunnels_port_are_left_alone)
{
    struct frame wrong = spoil(segment(4)), wrong6 = spoil(segment(6));
    const struct frame others[] = {
        wrap((struct tunnel){"another port", UDP4, 53, 4, vxlan.headers}, wrong),
        wrap((struct tunnel){"no VNI", UDP4, 4789, 4, "0000000000000100" MACS "0800"}, wrong),
        wrap((struct tunnel){"reserved", UDP4, 4789, 4, "0800000000000101" MACS "0800"}, wrong),
        wrap((struct tunnel){"version 1", UDP4, 6081, 4, "4000080000000100"}, wrong),
        wrap((struct tunnel){"signalling", UDP4, 2123, 4, "3010000000000001"}, wrong),
        wrap((struct tunnel){"too long", UDP4, 3544, 6, ""}, frame_resize(wrong6, wrong6.len + 9)),
        wrap(vxlan, frame_resize(wrong, wrong.len + 100)),
        wrap(vxlan, frame_resize(wrong, wrong.len - 1)),
    };
    for (size_t i = 0; i < COUNT(others); i++) {
        assert_false(examine(others[i], false).tunnelled);
        assert_frame_equal(repaired(spoil(others[i])), others[i]);
    }

    static const uint16_t numbers[] = {4789, 4790, 6081, 3544, 2152};
    uint64_t seed = 1;
    for (uint32_t round = 0; round < 20000; round++) {
        uint8_t noise[128];
        random_fill(&seed, noise, sizeof noise);
        struct frame frame = UDP(CLIENT, SERVER, 1, numbers[round % COUNT(numbers)], .bytes = noise,
                                 .len = 1 + random_below(&seed, sizeof noise));
        assert_frame_equal(repaired(frame), frame);
    }
}

TEST(more_ports_can_be_named)
{
    struct tunnel own = {"", UDP4, 8472, 4, vxlan.headers};
    struct frame wrong = wrap(own, spoil(segment(4)));
    assert_frame_equal(repaired(wrong), wrong);

    struct tdm_error error;
    json_t *good = json_pack("{s[i]}", "vxlan", 8472), *bad = json_pack("{s[i]}", "gtp", 65536);
    assert_true(tdm_tunnel_ports_load(&ports, good, &error));
    assert_frame_equal(repaired(wrong), wrap(own, segment(4)));
    assert_false(tdm_tunnel_ports_load(&ports, bad, &error));
    assert_true(tdm_tunnel_ports_load(&ports, NULL, &error));
    json_decref(good);
    json_decref(bad);
}

TEST(fragments_are_counted_and_left_alone)
{
    struct frame inner = TCP(CLIENT, SERVER, 1, 80, .len = 400);
    inner.data[inner.l4 + 16] ^= 1;
    const struct frame pieces[] = {
        frame_fragment(wrap(vxlan, inner), 7, 0, 200),
        frame_fragment(wrap(vxlan, inner), 7, 200, 1000),
        wrap(vxlan, frame_fragment(inner, 7, 0, 200)),
        wrap(summed_gre, frame_fragment(inner, 7, 200, 1000)),
        wrap(vxlan, frame_resize(inner, 100)),
    };
    for (size_t i = 0; i < COUNT(pieces); i++) {
        assert_true(examine(pieces[i], false).uncheckable);
        assert_frame_equal(repaired(pieces[i]), pieces[i]);
    }
}

/* ASan sees any access past the end. */
TEST(every_encapsulation_may_end_anywhere)
{
    for (size_t i = 0; i < COUNT(tunnels); i++) {
        struct frame whole = wrap(tunnels[i], spoil(segment(tunnels[i].version)));
        for (uint32_t len = TDM_FRAME_MIN; len < whole.len; len++) {
            struct frame cut = frame_resize(whole, len);
            if (tunnels[i].carrier != LINK && len >= whole.l4)
                assert_true(examine(cut, false).uncheckable);

            /* Again, with a carrier whose lengths agree with the cut. */
            bool v6 = tunnels[i].carrier == IP6 || tunnels[i].carrier == UDP6;
            if (tunnels[i].carrier != LINK && len >= whole.l4)
                tdm_put16(cut.data + cut.l3 + (v6 ? 4 : 2), (uint16_t)(len - (v6 ? 54 : 14)));
            if (tunnels[i].carrier >= UDP4 && len >= whole.payload)
                tdm_put16(cut.data + cut.l4 + 4, (uint16_t)(len - cut.l4));
            struct tdm_findings found = examine(repaired(cut), false);
            assert_false(found.bad || found.bad_in_tunnel);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(repairs_inside_every_encapsulation),
        cmocka_unit_test(repairs_every_encapsulation_inside_every_other),
        cmocka_unit_test(nesting_has_a_limit),
        cmocka_unit_test(a_zero_udp_checksum_stays_zero),
        cmocka_unit_test(gre_has_its_own_checksum_whatever_it_carries),
        cmocka_unit_test(a_padded_frame_is_repaired),
        cmocka_unit_test(other_payloads_on_a_tunnels_port_are_left_alone),
        cmocka_unit_test(more_ports_can_be_named),
        cmocka_unit_test(fragments_are_counted_and_left_alone),
        cmocka_unit_test(every_encapsulation_may_end_anywhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
