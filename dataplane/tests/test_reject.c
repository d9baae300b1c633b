/* Resets and ICMP errors for refused packets. */
#include "packet/reject.h"
#include "support/frames.h"
#include "support/test.h"

static struct frame reject(struct frame refused, enum tdm_reject_target target)
{
    uint8_t data[TDM_REJECT_MAX];
    struct tdm_packet packet = frame_parse(refused);
    uint32_t len = tdm_reject_build(&packet, target, data);
    return frame_resize((struct frame){.data = data, .len = len}, len);
}

/* Compares all but the IPv4 flags and header checksum, which need only be right. */
static void expect(struct frame made, struct frame expected, bool turned)
{
    struct tdm_packet packet = frame_parse(made);
    assert_int_equal(packet.flags & (TDM_P_L4_SUM_OK | TDM_P_BAD_SUM), TDM_P_L4_SUM_OK);
    assert_int_equal(made.len, expected.len);
    assert_memory_equal(made.data, expected.data + (turned ? 6 : 0), 6);
    assert_memory_equal(made.data + 6, expected.data + (turned ? 0 : 6), 6);
    assert_memory_equal(made.data + 12, expected.data + 12, expected.l3 - 12);
    size_t addresses = (size_t)(tdm_packet_src(&packet) - made.data);
    assert_memory_equal(made.data + addresses, expected.data + addresses, made.len - addresses);
}

TEST(resets_carry_the_numbers_that_each_end_expects)
{
    enum { RESET = TDM_TCP_RST | TDM_TCP_ACK };
    struct frame refused = TCP(CLIENT, SERVER, 40000, 80, .flags = TDM_TCP_ACK | TDM_TCP_FIN, 100,
                               500, .vlan = {7, 8}, .len = 10);
    expect(reject(refused, TDM_REJECT_SENDER),
           TCP(SERVER, CLIENT, 80, 40000, .flags = RESET, 500, 111, .vlan = {7, 8}), true);
    expect(reject(refused, TDM_REJECT_RECEIVER),
           TCP(CLIENT, SERVER, 40000, 80, .flags = RESET, 100, 500, .vlan = {7, 8}), false);

    struct frame syn = TCP(CLIENT6, SERVER6, 40000, 80, .flags = TDM_TCP_SYN, 100, 12345);
    expect(reject(syn, TDM_REJECT_SENDER), TCP(SERVER6, CLIENT6, 80, 40000, .flags = RESET, 0, 101),
           true);
    expect(reject(syn, TDM_REJECT_RECEIVER),
           TCP(CLIENT6, SERVER6, 40000, 80, .flags = TDM_TCP_RST, 100), false);
}

TEST(other_senders_get_an_icmp_error)
{
    struct frame small = UDP(CLIENT, SERVER, 1, 53, .len = 3);
    expect(reject(small, TDM_REJECT_SENDER),
           ICMP(SERVER, CLIENT, 10, 3, .bytes = small.data + small.l3, 31), true);
    struct frame large = UDP(CLIENT6, SERVER6, 1, 53, .vlan = {1, 2, 3}, .len = 9000);
    expect(reject(large, TDM_REJECT_SENDER),
           ICMP6(SERVER6, CLIENT6, 1, 1, .vlan = {1, 2, 3}, .bytes = large.data + large.l3, 128),
           true);
    assert_int_equal(reject(small, TDM_REJECT_RECEIVER).len, 0);
    assert_true(reject(ICMP(CLIENT, SERVER, 0, 8), TDM_REJECT_SENDER).len);
    assert_true(reject(ICMP6(CLIENT6, SERVER6, 0, 128), TDM_REJECT_SENDER).len);
}

TEST(some_packets_get_no_answer)
{
    struct frame udp = UDP(CLIENT, SERVER, 1, 2, .len = 40);
    struct frame broadcast = frame_resize(udp, udp.len);
    memset(broadcast.data, 0xff, 6);
    struct frame unanswered[] = {
        TCP(CLIENT, SERVER, 1, 2, .flags = TDM_TCP_RST),
        frame_error(SERVER, CLIENT, udp),
        frame_fragment(udp, 1, 16, 99),
        frame_resize(udp, 38),
        frame_of_type(TDM_ETHER_ARP, 42),
        broadcast,
        /* To a group, though in a frame for one host. */
        UDP(CLIENT, "224.0.0.251", 1, 2),
        UDP(CLIENT, "255.255.255.255", 1, 2),
        UDP(CLIENT6, "ff02::fb", 1, 2),
        /* From a group, all of which would get the answer. */
        UDP("224.0.0.1", SERVER, 1, 2),
        TCP("ff02::1", SERVER6, 1, 2),
        /* Errors that belong to no flow. */
        ICMP(CLIENT, SERVER, 0, 4),
        ICMP(CLIENT, SERVER, 0, 5),
        ICMP6(CLIENT6, SERVER6, 0, 100),
        ICMP6(CLIENT6, SERVER6, 0, 137),
    };
    for (size_t i = 0; i < COUNT(unanswered); i++) {
        if (reject(unanswered[i], TDM_REJECT_SENDER).len)
            fail_msg("packet %zu was answered", i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resets_carry_the_numbers_that_each_end_expects),
        cmocka_unit_test(other_senders_get_an_icmp_error),
        cmocka_unit_test(some_packets_get_no_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
