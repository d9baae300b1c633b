/* Builds frames without the library's parser or checksums, so that it can judge them.
 *
 * Each frame is a heap block of exactly its length, where ASan sees any access past the end. It
 * lasts until the program exits. */
#pragma once

#include "base/bytes.h"
#include "packet/packet.h"

#define CLIENT "10.0.0.1"
#define SERVER "198.51.100.7"
#define CLIENT6 "2001:db8:1::1"
#define SERVER6 "2001:db8:2::7"

enum { FIN = TDM_TCP_FIN, SYN = TDM_TCP_SYN, RST = TDM_TCP_RST, ACK = TDM_TCP_ACK };

/* The order suits short initialisers. NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct spec {
    const char *src, *dst;
    uint16_t sport, dport; /* for ICMP, the code and the type */
    uint8_t proto;
    uint8_t flags;     /* TCP */
    uint32_t seq, ack; /* for ICMP, `seq` is the second word of the header */
    uint16_t window;   /* TCP */
    uint16_t vlan[4];  /* outermost first, up to the first zero */
    uint8_t hop_limit; /* 64 if zero */

    /* IPv4 options, or IPv6 extension headers of which the first has type `extension`. */
    const uint8_t *options;
    uint32_t options_len;
    uint8_t extension;

    const char *text; /* the payload; or else `len` bytes of `bytes`, or of a pattern */
    const uint8_t *bytes;
    uint32_t len;
};

struct frame {
    uint8_t *data;
    uint32_t len, l3, l4, payload;
};

#define TCP(...) frame_build((struct spec){__VA_ARGS__, .proto = IPPROTO_TCP})
#define UDP(...) frame_build((struct spec){__VA_ARGS__, .proto = IPPROTO_UDP})
#define ICMP(...) frame_build((struct spec){__VA_ARGS__, .proto = IPPROTO_ICMP})
#define ICMP6(...) frame_build((struct spec){__VA_ARGS__, .proto = IPPROTO_ICMPV6})

struct frame frame_build(struct spec spec);
struct frame frame_of_type(uint16_t ether_type, uint32_t len);

/* A copy, cut or padded with zeros to `len`. */
struct frame frame_resize(struct frame frame, uint32_t len);

/* A copy whose last byte is wrong. */
struct frame frame_damage(struct frame frame);

/* Up to `len` bytes from `offset` behind the IP header of `whole`, which has no options. */
struct frame frame_fragment(struct frame whole, uint16_t id, uint32_t offset, uint32_t len);

/* "Destination unreachable", quoting `about` as far as eight bytes of its transport header. */
struct frame frame_error(const char *src, const char *dst, struct frame about);

/* Parsed, with its checksums verified. */
struct tdm_packet frame_parse(struct frame frame);

/* RFC 1071, a byte at a time: the folded sum, not yet complemented. */
uint16_t naive_sum(uint32_t sum, const uint8_t *data, uint32_t len);

#define assert_frame_equal(a, b)                                                                   \
    do {                                                                                           \
        struct frame first_ = (a), second_ = (b);                                                  \
        assert_int_equal(first_.len, second_.len);                                                 \
        assert_memory_equal(first_.data, second_.data, first_.len);                                \
    } while (0)
