#include "hosts.h"

#include <arpa/inet.h>

static void put_mac(uint8_t *at, unsigned prefix, const char *address)
{
    tdm_put16(at, (uint16_t)prefix);
    assert_int_equal(inet_pton(AF_INET, address, at + 2), 1);
}

struct frame frame_arp(unsigned operation, const char *sender, const char *target)
{
    struct frame frame = frame_of_type(TDM_ETHER_ARP, 42);
    memset(frame.data + 14, 0, 28);
    memcpy(frame.data + 14, (uint8_t[]){0, 1, 8, 0, 6, 4, 0, (uint8_t)operation}, 8);
    put_mac(frame.data + 6, HOST_MAC, sender);
    put_mac(frame.data + 22, HOST_MAC, sender);
    inet_pton(AF_INET, sender, frame.data + 28);
    inet_pton(AF_INET, target, frame.data + 38);
    return frame;
}

struct frame frame_to(struct frame frame, unsigned prefix, const char *address)
{
    frame = frame_resize(frame, frame.len);
    put_mac(frame.data, prefix, address);
    return frame;
}

bool frame_has_mac(struct frame frame, unsigned offset, unsigned prefix, const char *address)
{
    uint8_t mac[6];
    put_mac(mac, prefix, address);
    return memcmp(frame.data + offset, mac, sizeof mac) == 0;
}

bool frame_is_arp(struct frame frame, unsigned operation, const char *sender, const char *target)
{
    const uint8_t *model = frame_arp(operation, sender, target).data;
    return frame.len >= 42 && memcmp(frame.data + 12, model + 12, 10) == 0 &&
           memcmp(frame.data + 28, model + 28, 4) == 0 &&
           memcmp(frame.data + 38, model + 38, 4) == 0;
}

void expect_packet(struct frame actual, struct frame expected)
{
    assert_int_equal(actual.len, expected.len);
    const uint8_t *a = actual.data + expected.l3, *b = expected.data + expected.l3;
    assert_int_equal(naive_sum(0, a, (a[0] & 15u) * 4), 0xffff);
    assert_memory_equal(a, b, 4);
    assert_memory_equal(a + 6, b + 6, 4);
    assert_memory_equal(a + 12, b + 12, expected.len - expected.l3 - 12);
}
