/* The filter of a request for flows. */
#include "support/hosts.h"

#define PUBLIC "203.0.113.9"
#define OTHER "10.0.1.2"

/* Takes the reference to `request`, and returns the flows of all pages. */
static json_t *search(json_t *request)
{
    json_t *found = json_array();
    do {
        json_t *page = tdm_chain_report_flows(rig.chain, request);
        json_array_extend(found, json_object_get(page, "flows"));
        json_object_set(request, "cursor", json_object_get(page, "next"));
        json_decref(page);
    } while (json_is_integer(json_object_get(request, "cursor")));
    json_decref(request);
    return found;
}

static size_t count_of(json_t *request)
{
    json_t *found = search(request);
    size_t count = json_array_size(found);
    json_decref(found);
    return count;
}
#define expect_found(request, count) assert_int_equal(count_of(rig_step(request)), count)

static void start_behind_nat(void)
{
    rig_start(rig_step("{'kind': 'nat', 'to': '" PUBLIC "', 'ports': [5000, 5999], "
                       "'sources': ['0.0.0.0/0']}"));
}

TEST(a_flow_must_fit_all_that_is_named)
{
    start_behind_nat();
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 40000, 80, .flags = SYN));
    rig_pass(TDM_INSIDE, UDP(OTHER, SERVER, 40001, 53));
    rig_pass(TDM_INSIDE, UDP("2001:db8::1", "2001:db8:2::1", 40002, 53));

    expect_found("{}", 3);
    expect_found("{'address': '" CLIENT "/32'}", 1);
    expect_found("{'address': '10.0.0.0/23'}", 2);
    expect_found("{'address': '" PUBLIC "/32'}", 2);
    expect_found("{'address': '" SERVER "/32'}", 2);
    expect_found("{'address': '::/0'}", 1);
    expect_found("{'port': 53}", 2);
    expect_found("{'port': 0}", 0);
    expect_found("{'proto': 6}", 1);
    expect_found("{'state': 'unanswered'}", 2);
    expect_found("{'path': 'front'}", 3);
    expect_found("{'path': 'engine'}", 0);
    expect_found("{'address': '" PUBLIC "/32', 'port': 53, 'proto': 17}", 1);
    expect_found("{'port': 53, 'proto': 6}", 0);
}

TEST(each_name_of_a_translated_flow_finds_it_alone)
{
    start_behind_nat();
    for (uint16_t port = 40000; port < 40010; port++)
        rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, port, 53));
    json_t *all = search(json_object());
    assert_int_equal(json_array_size(all), 10);
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *flow = json_array_get(all, i);
        const json_t *outside = json_object_get(flow, "translated");
        json_t *requests[] = {
            json_pack("{sO}", "flow_id", json_object_get(flow, "flow_id")),
            json_pack("{sO}", "community_id", json_object_get(flow, "community_id")),
            json_pack("{sO}", "community_id", json_object_get(outside, "community_id")),
            json_pack("{sO}", "port", json_object_get(flow, "src_port")),
            json_pack("{sO}", "port", json_object_get(outside, "src_port")),
        };
        for (size_t r = 0; r < COUNT(requests); r++) {
            json_t *found = search(requests[r]);
            assert_int_equal(json_array_size(found), 1);
            assert_true(json_equal(json_array_get(found, 0), flow));
            json_decref(found);
        }
    }
    json_decref(all);
}

TEST(a_page_that_finds_nothing_leads_on_to_the_rest_of_the_table)
{
    enum { FLOWS = 2500 };
    rig.max_flows = 2 * FLOWS;
    start_behind_nat();
    for (uint16_t port = 1; port <= (uint16_t)FLOWS; port++)
        rig_pass(TDM_INSIDE, UDP("2001:db8::1", "2001:db8:2::1", port, 9999));
    json_t *last = search(json_pack("{si}", "port", FLOWS));
    json_t *request =
        json_pack("{sO}", "community_id", json_object_get(json_array_get(last, 0), "community_id"));
    json_t *page = tdm_chain_report_flows(rig.chain, request);
    assert_int_equal(json_array_size(json_object_get(page, "flows")), 0);
    assert_int_equal(count_of(request), 1);
    json_decref(page);
    json_decref(last);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_flow_must_fit_all_that_is_named),
        RIG_TEST(each_name_of_a_translated_flow_finds_it_alone),
        RIG_TEST(a_page_that_finds_nothing_leads_on_to_the_rest_of_the_table),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
