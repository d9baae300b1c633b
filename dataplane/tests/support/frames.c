#include "frames.h"

#include <arpa/inet.h>

#include "packet/checksum.h"
#include "test.h"

static struct block {
    struct block *next;
    uint8_t *data;
} * blocks;

__attribute__((destructor)) static void free_blocks(void)
{
    while (blocks) {
        struct block *block = blocks;
        blocks = block->next;
        free(block->data);
        free(block);
    }
}

static uint8_t *allocate(uint32_t len)
{
    struct block *block = malloc(sizeof *block);
    assert_non_null(block);
    *block = (struct block){blocks, calloc(len ? len : 1, 1)};
    blocks = block;
    assert_non_null(block->data);
    return block->data + !len;
}

uint16_t naive_sum(uint32_t sum, const uint8_t *data, uint32_t len)
{
    for (uint32_t i = 0; i < len; i++) {
        sum += i % 2 ? data[i] : data[i] * 256u;
        sum = sum % 0x10000 + sum / 0x10000;
    }
    return (uint16_t)sum;
}

static void seal_ipv4(struct frame frame)
{
    uint8_t *ip = frame.data + frame.l3;
    tdm_put16(ip + 2, (uint16_t)(frame.len - frame.l3));
    tdm_put16(ip + 10, 0);
    tdm_put16(ip + 10, (uint16_t)~naive_sum(0, ip, frame.l4 - frame.l3));
}

struct frame frame_of_type(uint16_t ether_type, uint32_t len)
{
    static const uint8_t addresses[12] = {2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1};
    struct frame frame = {.data = allocate(len), .len = len, .l3 = 14};
    memcpy(frame.data, addresses, sizeof addresses);
    tdm_put16(frame.data + 12, ether_type);
    return frame;
}

static void write_network(struct frame frame, const struct spec *spec, bool v6)
{
    uint8_t *ip = frame.data + frame.l3;
    tdm_put16(ip - 2, v6 ? TDM_ETHER_IPV6 : TDM_ETHER_IPV4);
    assert_int_equal(inet_pton(v6 ? AF_INET6 : AF_INET, spec->src, ip + (v6 ? 8 : 12)), 1);
    assert_int_equal(inet_pton(v6 ? AF_INET6 : AF_INET, spec->dst, ip + (v6 ? 24 : 16)), 1);
    ip[v6 ? 7 : 8] = spec->hop_limit ? spec->hop_limit : 64;
    if (spec->options)
        memcpy(ip + (v6 ? 40 : 20), spec->options, spec->options_len);
    if (v6) {
        ip[0] = 0x60;
        tdm_put16(ip + 4, (uint16_t)(frame.len - frame.l3 - 40));
        ip[6] = spec->options ? spec->extension : spec->proto;
    } else {
        ip[0] = (uint8_t)(0x40 | (frame.l4 - frame.l3) / 4);
        ip[9] = spec->proto;
        seal_ipv4(frame);
    }
}

static void write_transport(struct frame frame, const struct spec *spec, bool v6)
{
    uint8_t *header = frame.data + frame.l4;
    uint32_t len = frame.len - frame.l4;
    unsigned field = 2;
    if (spec->proto == IPPROTO_TCP) {
        tdm_put32(header, (uint32_t)spec->sport << 16 | spec->dport);
        tdm_put32(header + 4, spec->seq);
        tdm_put32(header + 8, spec->ack);
        header[12] = 5 << 4;
        header[13] = spec->flags;
        tdm_put16(header + 14, spec->window);
        field = 16;
    } else if (spec->proto == IPPROTO_UDP) {
        tdm_put32(header, (uint32_t)spec->sport << 16 | spec->dport);
        tdm_put16(header + 4, (uint16_t)len);
        field = 6;
    } else {
        header[0] = (uint8_t)spec->dport;
        header[1] = (uint8_t)spec->sport;
        tdm_put32(header + 4, spec->seq);
    }
    uint16_t sum = 0;
    if (spec->proto != IPPROTO_ICMP)
        sum = naive_sum(spec->proto + len, frame.data + frame.l3 + (v6 ? 8 : 12), v6 ? 32 : 8);
    sum = (uint16_t)~naive_sum(sum, header, len);
    tdm_put16(header + field, sum == 0 && spec->proto == IPPROTO_UDP ? 0xffff : sum);
}

struct frame frame_build(struct spec spec)
{
    bool v6 = strchr(spec.src, ':');
    uint32_t tags = 0;
    while (tags < COUNT(spec.vlan) && spec.vlan[tags])
        tags++;
    if (spec.text) {
        spec.bytes = (const uint8_t *)spec.text;
        spec.len = (uint32_t)strlen(spec.text);
    }
    uint32_t l3 = 14 + 4 * tags;
    uint32_t l4 = l3 + (v6 ? 40 : 20) + spec.options_len;
    uint32_t payload = l4 + (spec.proto == IPPROTO_TCP ? 20 : 8);
    struct frame frame = {frame_of_type(0, payload + spec.len).data, payload + spec.len, l3, l4,
                          payload};
    for (size_t i = 0; i < tags; i++) {
        tdm_put16(frame.data + 12 + 4 * i, i + 1 < tags ? TDM_ETHER_QINQ : TDM_ETHER_VLAN);
        tdm_put16(frame.data + 14 + 4 * i, spec.vlan[i]);
    }
    for (uint32_t i = 0; i < spec.len; i++)
        frame.data[payload + i] = spec.bytes ? spec.bytes[i] : (uint8_t)(i % 251);
    write_network(frame, &spec, v6);
    write_transport(frame, &spec, v6);
    return frame;
}

struct frame frame_resize(struct frame frame, uint32_t len)
{
    frame.data = memcpy(allocate(len), frame.data, len < frame.len ? len : frame.len);
    frame.len = len;
    return frame;
}

struct frame frame_damage(struct frame frame)
{
    frame = frame_resize(frame, frame.len);
    frame.data[frame.len - 1] ^= 1;
    return frame;
}

struct frame frame_fragment(struct frame whole, uint16_t id, uint32_t offset, uint32_t len)
{
    bool v6 = whole.data[whole.l3] >> 4 == 6;
    uint32_t left = whole.len - whole.l4 - offset;
    bool more = len < left;
    len = more ? len : left;
    struct frame part = frame_resize(whole, whole.l4 + (v6 ? 8 : 0) + len);
    memcpy(part.data + part.len - len, whole.data + whole.l4 + offset, len);
    uint8_t *ip = part.data + part.l3;
    if (v6) {
        tdm_put32(ip + 40, (uint32_t)ip[6] << 24 | offset | more);
        tdm_put32(ip + 44, id);
        tdm_put16(ip + 4, (uint16_t)(8 + len));
        ip[6] = IPPROTO_FRAGMENT;
    } else {
        tdm_put16(ip + 4, id);
        tdm_put16(ip + 6, (uint16_t)((more ? 0x2000 : 0) | offset / 8));
        seal_ipv4(part);
    }
    return part;
}

struct frame frame_error(const char *src, const char *dst, struct frame about)
{
    bool v6 = strchr(src, ':');
    return frame_build((struct spec){src, dst, 0, v6 ? 1 : 3, v6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP,
                                     .bytes = about.data + about.l3,
                                     .len = about.l4 + 8 - about.l3});
}

struct tdm_packet frame_parse(struct frame frame)
{
    struct tdm_packet packet;
    tdm_packet_parse(&packet, frame.data, frame.len);
    tdm_checksum_verify(&packet);
    return packet;
}
