/* What only several shards ask of nat and balance steps. The other tests of those steps, of
 * restarts and of crashes also run on several: see meson.build. */
#include <sys/mman.h>
#include <unistd.h>

#include "chain/recovery.h"
#include "support/gateway.h"

#define GATEWAY "10.0.0.254"
#define STRANGER "198.51.100.8"

enum { FLOWS = 48, FIRST_PORT = 20000, JOURNAL_BYTES = 1 << 16 };

#define start_on(count, ...) (rig.shards = (count), rig.max_flows = 4096, rig_start(__VA_ARGS__))
/* It declares its argument. NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define FOR_EACH_PORT(port) for (unsigned port = FIRST_PORT; port < FIRST_PORT + FLOWS; port++)

/* It allows only what is opened from inside, or to the ports of the servers there. */
static json_t *firewall(void)
{
    return rig_step("{'kind': 'firewall', 'allow': [false, true, true], "
                    "'entries': ['1 1 * * * * * *', '2 2 * * * * * 80-81']}");
}

static json_t *balancer(const char *check)
{
    json_t *step = balance(check, 0);
    json_object_del(step, "beside");
    return step;
}

/* Each frame arrives on another queue than the last. */
static struct tdm_packet pass(enum tdm_side side, struct frame frame)
{
    rig.receiver = (rig.receiver + 1) % rig.shards;
    return frame_parse(rig_pass(side, frame));
}

static void expect_flows_in_every_shard(void)
{
    for (unsigned i = 0; i < rig.shards; i++)
        assert_true(rig_shard_count(i, "flows.active") > 0);
}

static unsigned outputs_that_are_arp(unsigned operation, const char *sender, const char *target)
{
    unsigned count = 0;
    for (unsigned i = 0; i < rig.output_count; i++)
        count += frame_is_arp(rig.outputs[i].frame, operation, sender, target);
    return count;
}

TEST(each_endpoint_keeps_its_own_port_and_a_rival_gets_one_of_its_parity)
{
    start_on(3, firewall(), nat(""));
    FOR_EACH_PORT(port)
    assert_int_equal(pass(TDM_INSIDE, UDP(CLIENT, SERVER, port, 53)).sport, port);
    FOR_EACH_PORT(port)
    {
        uint16_t given = pass(TDM_INSIDE, UDP(OTHER, SERVER, port, 53)).sport;
        assert_true(given != port && given % 2 == port % 2);
        assert_int_equal(pass(TDM_INSIDE, UDP(OTHER, STRANGER, port, 99)).sport, given);
        assert_int_equal(pass(TDM_OUTSIDE, UDP(STRANGER, PUBLIC, 99, given)).dport, port);
        struct tdm_packet answer = pass(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, port));
        assert_int_equal(tdm_packet_dst(&answer)[3], 1);
    }
    expect_count("flows.created", 3 * FLOWS);
    expect_flows_in_every_shard();
}

TEST(any_shard_may_have_the_last_port_once_another_is_done_with_it)
{
    start_on(8, nat("'ports': [2000, 2000]"));
    FOR_EACH_PORT(port)
    {
        assert_int_equal(pass(TDM_INSIDE, UDP(CLIENT, SERVER, port, 53)).sport, 2000);
        assert_int_equal(pass(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, 2000)).dport, port);
        expect_fate(TDM_INSIDE, UDP(OTHER, SERVER, port, 53), "nat_ports_exhausted");
        rig_age(301);
        rig_turn();
    }
}

TEST(the_clients_of_a_forward_and_of_a_balancer_are_spread)
{
    const struct {
        const char *address;
        uint16_t port, server_port;
    } services[] = {{PUBLIC, 8080, 80}, {VIRTUAL, 80, 81}};
    for (size_t i = 0; i < COUNT(services); i++) {
        rig.lossless = true;
        start_on(4, balancer("none"), nat("'exempt': ['" VIRTUAL "']" FORWARD("")));
        FOR_EACH_PORT(port)
        {
            struct frame syn =
                TCP(SERVER, services[i].address, port, services[i].port, .flags = SYN);
            pass(TDM_OUTSIDE, syn);
            pass(TDM_INSIDE, TCP(OTHER, SERVER, services[i].server_port, port, .flags = SYN | ACK));
            expect_packet(rig_last().frame, TCP(services[i].address, SERVER, services[i].port, port,
                                                .flags = SYN | ACK));
        }
        expect_count("flows.created", FLOWS);
        expect_flows_in_every_shard();
        rig_stop(NULL);
    }
    rig_start(nat(""));
}

/* Its tail comes first. */
static void expect_fragments(struct frame sent, struct frame delivered, uint16_t id)
{
    unsigned before = rig.output_count;
    expect_fate(TDM_INSIDE, frame_fragment(sent, id, 24, 99), "kept");
    rig_send(TDM_INSIDE, frame_fragment(sent, id, 0, 24));
    assert_int_equal(rig.output_count, before + 2);
    expect_packet(rig.outputs[before].frame, frame_fragment(delivered, id, 0, 24));
    expect_packet(rig.outputs[before + 1].frame, frame_fragment(delivered, id, 24, 99));
}

TEST(a_hairpin_joins_the_bindings_of_two_shards)
{
    start_on(4, nat(""));
    FOR_EACH_PORT(port)
    {
        uint16_t far = port + FLOWS;
        struct frame hello = UDP(OTHER, SERVER, far, 53);
        hello.data[11] = (uint8_t)port;
        pass(TDM_INSIDE, hello);
        struct frame delivered = UDP(PUBLIC, OTHER, port, far, .len = 40);
        expect_fragments(UDP(CLIENT, PUBLIC, port, far, .len = 40), delivered, port);
        assert_memory_equal(rig_last().frame.data, hello.data + 6, 6);
        expect_fragments(UDP(OTHER, PUBLIC, far, port, .len = 40),
                         UDP(PUBLIC, CLIENT, far, port, .len = 40), port);
        pass(TDM_INSIDE, frame_error(OTHER, PUBLIC, delivered));
        expect_packet(rig_last().frame,
                      frame_error(PUBLIC, CLIENT, UDP(CLIENT, PUBLIC, port, far, .len = 40)));
    }
    expect_count("flows.created", 3 * FLOWS);
}

TEST(a_hairpin_finds_the_flow_that_a_forwards_server_has_opened)
{
    rig.lossless = true;
    start_on(4, nat("'forwards': [{'proto': 17, 'port': 53, 'address': '" OTHER "', "
                    "'to_port': 5353}]"));
    FOR_EACH_PORT(port)
    {
        pass(TDM_INSIDE, UDP(CLIENT, SERVER, port, 53));
        pass(TDM_INSIDE, UDP(OTHER, PUBLIC, 5353, port));
        expect_fragments(UDP(CLIENT, PUBLIC, port, 53, .len = 40),
                         UDP(PUBLIC, OTHER, port, 5353, .len = 40), port);
    }
    expect_count("flows.created", 3 * FLOWS);
}

TEST(all_shards_learn_from_one_request_and_arp_and_ping_get_one_answer)
{
    start_on(4, nat("'gateway': '" GATEWAY "'"));
    FOR_EACH_PORT(port)
    rig_send(TDM_INSIDE, frame_to(UDP(CLIENT, SERVER, port, 53), STEP_MAC, PUBLIC));
    assert_int_equal(rig.output_count, 1);
    assert_int_equal(outputs_that_are_arp(ARP_REQUEST, PUBLIC, ROUTER), 1);
    rig.receiver = 2;
    rig_send(TDM_OUTSIDE, frame_arp(ARP_REPLY, ROUTER, PUBLIC));
    assert_int_equal(rig.output_count, 1 + FLOWS);
    expect_flows_in_every_shard();

    struct frame moved = frame_arp(ARP_REQUEST, ROUTER, PUBLIC);
    moved.data[27] = 77;
    rig_send(TDM_OUTSIDE, moved);
    assert_int_equal(outputs_that_are_arp(ARP_REPLY, PUBLIC, ROUTER), 1);
    FOR_EACH_PORT(port)
    assert_int_equal(
        pass(TDM_INSIDE, frame_to(UDP(CLIENT, SERVER, port, 53), STEP_MAC, PUBLIC)).data[5], 77);

    unsigned before = rig.output_count;
    FOR_EACH_PORT(id)
    rig_send(TDM_INSIDE, ICMP(CLIENT, GATEWAY, 0, 8, .seq = (uint32_t)id << 16));
    assert_int_equal(rig.output_count, before + FLOWS);
}

TEST(one_shard_checks_the_back_ends_and_all_go_by_that_through_an_edit)
{
    start_on(4, balancer("ping"));
    rig_send(TDM_INSIDE, frame_arp(ARP_REPLY, OTHER, VIRTUAL));
    for (unsigned round = 0; round < 5; round++) {
        unsigned sent = rig.output_count;
        struct tdm_packet check = frame_parse(rig_last().frame);
        rig_send(TDM_INSIDE,
                 ICMP(OTHER, VIRTUAL, 0, 0, .seq = tdm_get32(check.data + check.l4 + 4)));
        rig_wait_ms(100);
        assert_int_equal(rig.output_count, sent + 1);
    }
    FOR_EACH_PORT(port)
    pass(TDM_OUTSIDE, TCP(SERVER, VIRTUAL, port, 80, .flags = SYN));
    rig_wait_ms(300);
    json_t *longer = balancer("ping");
    json_array_insert_new(json_object_get(longer, "backends"), 0,
                          rig_step("{'address': '" CLIENT "', 'port': 81, 'drain': true}"));
    assert_null(rig_edit(longer));
    FOR_EACH_PORT(port)
    rig_send(TDM_OUTSIDE, TCP(STRANGER, VIRTUAL, port, 80, .flags = SYN));
    expect_count("dropped.balance_no_backend", FLOWS);
}

/* From outside. The back end answers as itself. */
static void open_to(const char *address, uint16_t to_port, uint16_t port)
{
    pass(TDM_OUTSIDE, TCP(SERVER, address, port, to_port, .flags = SYN, .seq = 100));
    pass(TDM_INSIDE, TCP(OTHER, SERVER, 81, port, .flags = SYN | ACK, .seq = 500, .ack = 101));
    pass(TDM_OUTSIDE, TCP(SERVER, address, port, to_port, .flags = ACK, .seq = 101, .ack = 501));
}

TEST(a_balanced_flow_takes_its_key_from_another_shard_unless_that_has_a_connection)
{
    rig.lossless = true;
    start_on(4, balancer("none"));
    FOR_EACH_PORT(port)
    {
        open_to(OTHER, 81, port);
        expect_fate(TDM_OUTSIDE, TCP(SERVER, VIRTUAL, port, 80, .flags = SYN), "address_clash");
        expect_fate(TDM_INSIDE, TCP(OTHER, SERVER, 81, port, .flags = RST, .seq = 501), "out");
        open_to(VIRTUAL, 80, port);
    }
    rig_age(61);
    expect_count("flows.active", FLOWS);
    FOR_EACH_PORT(port)
    assert_int_equal(pass(TDM_INSIDE, TCP(OTHER, SERVER, 81, port, .flags = ACK)).sport, 80);
}

static void expect_untranslated_flows_to_go_on(const char *host)
{
    uint64_t created = rig_count("flows.created");
    FOR_EACH_PORT(port)
    {
        expect_fate(TDM_OUTSIDE, UDP(SERVER, host, 53, port), "out");
        expect_fate(TDM_INSIDE, UDP(host, SERVER, port, 53), "out");
    }
    expect_count("flows.created", created);
}

TEST(edits_move_no_flow_but_one_that_needs_a_binding)
{
    start_on(4, firewall());
    FOR_EACH_PORT(port)
    {
        pass(TDM_INSIDE, UDP(CLIENT, SERVER, port, 53));
        pass(TDM_INSIDE, UDP(OTHER, SERVER, port, 53));
    }
    assert_null(rig_edit(firewall(), nat("'sources': ['" CLIENT "/32']")));
    expect_untranslated_flows_to_go_on(OTHER);
    FOR_EACH_PORT(port)
    {
        assert_int_equal(pass(TDM_INSIDE, UDP(CLIENT, SERVER, port, 53)).sport, port);
        assert_int_equal(pass(TDM_INSIDE, UDP(CLIENT, STRANGER, port, 53)).sport, port);
        pass(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, port));
    }
    expect_count("steps.1.bindings", FLOWS);
    assert_null(rig_edit(firewall()));
    expect_untranslated_flows_to_go_on(OTHER);
    expect_count("flows.active", FLOWS);
}

TEST(a_connection_that_is_older_than_the_nat_is_reset)
{
    start_on(4, firewall());
    FOR_EACH_PORT(port)
    {
        pass(TDM_INSIDE, TCP(CLIENT, SERVER, port, 80, .flags = SYN));
        pass(TDM_OUTSIDE, TCP(SERVER, CLIENT, 80, port, .flags = SYN | ACK, .ack = 1));
    }
    assert_null(rig_edit(firewall(), nat("")));
    FOR_EACH_PORT(port)
    {
        rig_send(TDM_INSIDE, TCP(CLIENT, SERVER, port, 80, .flags = ACK, .seq = 1, .ack = 1));
        struct tdm_packet reset = frame_parse(rig_last().frame);
        assert_true((tdm_packet_tcp_flags(&reset) & RST) && reset.dport == port);
    }
}

static void start_with_all_kinds_of_flow(unsigned shards, int journal, int saved_flows)
{
    rig.lossless = true;
    start_on(shards, firewall(), balancer("none"),
             nat("'ports': [2000, 2999], 'exempt': ['" VIRTUAL "']" FORWARD("")));
    json_t *config =
        rig_step("{'journal': '/proc/self/fd/%d', 'journal_bytes': %d}", journal, JOURNAL_BYTES);
    tdm_recovery_open(rig.chain, config);
    json_decref(config);
    assert_true(tdm_flows_restore(rig.chain, saved_flows));
    tdm_recovery_start(rig.chain);
    assert_int_equal(ftruncate(saved_flows, 0), 0);
}

/* The journal stays as it is now, whatever the chain does on its way out. */
static void stop(bool orderly, int journal, int saved_flows)
{
    static uint8_t bytes[JOURNAL_BYTES];
    lseek(saved_flows, 0, SEEK_SET);
    assert_true(!orderly || tdm_flows_save(rig.chain, saved_flows));
    assert_int_equal(pread(journal, bytes, sizeof bytes, 0), sizeof bytes);
    rig_stop(NULL);
    assert_int_equal(pwrite(journal, bytes, sizeof bytes, 0), sizeof bytes);
}

TEST(flows_and_bindings_outlast_restarts_and_crashes_that_change_the_number_of_shards)
{
    int journal = memfd_create("journal", 0), saved_flows = memfd_create("flows", 0);
    uint16_t given[FLOWS], idle[FLOWS];
    start_with_all_kinds_of_flow(1, journal, saved_flows);
    FOR_EACH_PORT(port)
    idle[port - FIRST_PORT] = pass(TDM_INSIDE, UDP(CLIENT, SERVER, port, 53)).sport;
    rig_age(40);
    expect_count("flows.active", 0);
    FOR_EACH_PORT(port)
    {
        given[port - FIRST_PORT] =
            pass(TDM_INSIDE, TCP(CLIENT, SERVER, port, 7, .flags = SYN)).sport;
        pass(TDM_OUTSIDE, TCP(SERVER, PUBLIC, port, 8080, .flags = SYN));
        open_to(VIRTUAL, 80, port);
    }
    const unsigned counts[] = {4, 3, 2, 1, 8, 1, 5, 2};
    for (unsigned round = 0; round < COUNT(counts); round++) {
        stop(round % 3 == 0, journal, saved_flows);
        start_with_all_kinds_of_flow(counts[round], journal, saved_flows);
        expect_count("steps.2.bindings", 2 * FLOWS);
        expect_flows_in_every_shard();
        FOR_EACH_PORT(port)
        {
            uint16_t outside = given[port - FIRST_PORT];
            assert_int_equal(pass(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 7, outside, .flags = ACK)).dport,
                             port);
            assert_int_equal(pass(TDM_INSIDE, TCP(CLIENT, SERVER, port, 7, .flags = ACK)).sport,
                             outside);
            assert_int_equal(pass(TDM_INSIDE, TCP(OTHER, SERVER, 80, port, .flags = ACK)).sport,
                             8080);
            assert_int_equal(pass(TDM_INSIDE, TCP(OTHER, SERVER, 81, port, .flags = ACK)).sport,
                             80);
        }
        expect_count("flows.created", 3 * FLOWS);
        expect_count("flows.journal_entries", 4 * FLOWS);
    }
    FOR_EACH_PORT(port)
    assert_int_equal(pass(TDM_INSIDE, UDP(CLIENT, STRANGER, port, 53)).sport,
                     idle[port - FIRST_PORT]);
    close(journal);
    close(saved_flows);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_endpoint_keeps_its_own_port_and_a_rival_gets_one_of_its_parity),
        RIG_TEST(any_shard_may_have_the_last_port_once_another_is_done_with_it),
        RIG_TEST(the_clients_of_a_forward_and_of_a_balancer_are_spread),
        RIG_TEST(a_hairpin_joins_the_bindings_of_two_shards),
        RIG_TEST(a_hairpin_finds_the_flow_that_a_forwards_server_has_opened),
        RIG_TEST(all_shards_learn_from_one_request_and_arp_and_ping_get_one_answer),
        RIG_TEST(one_shard_checks_the_back_ends_and_all_go_by_that_through_an_edit),
        RIG_TEST(a_balanced_flow_takes_its_key_from_another_shard_unless_that_has_a_connection),
        RIG_TEST(edits_move_no_flow_but_one_that_needs_a_binding),
        RIG_TEST(a_connection_that_is_older_than_the_nat_is_reset),
        RIG_TEST(flows_and_bindings_outlast_restarts_and_crashes_that_change_the_number_of_shards),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
