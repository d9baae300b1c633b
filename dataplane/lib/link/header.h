/* The chain header and the bodies that follow it. docs/internals/header.md gives the format. */
#pragma once

#include "flow/flow_key.h"

enum {
    TDM_HEADER_VERSION = 1,
    TDM_HEADER_LEN = 62,
    TDM_MESSAGE_MAX = TDM_HEADER_LEN + TDM_FRAME_MAX,
    TDM_VERDICT_LEN = 4,
    TDM_FLOW_END_LEN = 52,
    TDM_MATCH_LEN = 4,
};

/* The shards of a front end that a worker can serve. */
enum { TDM_HEADER_SHARDS = 32 };

/* A request gives its worker's credit in units of so many answers: see link/credit.h. */
enum { TDM_CREDIT_UNIT = 2 };

/* NSH service indexes. */
enum { TDM_INDEX_REQUEST = 255, TDM_INDEX_ANSWER = 254 };

/* The NSH paths from the front end to `replay`, to the switch's offloader and to the recorder of
 * the rolling capture. A worker's is tdm_header_path(). */
enum { TDM_PATH_REPLAY = 1, TDM_PATH_OFFLOADER = 2, TDM_PATH_CAPTURE = 3 };

enum tdm_kind {
    TDM_KIND_FRAME = 1,
    TDM_KIND_FLOW_END = 2,
    TDM_KIND_HEARTBEAT = 3,
    TDM_KIND_VERDICTS = 4,
    TDM_KIND_REPLACEMENT = 5,
    TDM_KIND_EXTRA = 6, /* a frame that is no answer by itself, such as a reset */
    TDM_KIND_SETTLED = 7,
    TDM_KIND_END = 8,
    TDM_KIND_BUNDLE = 9,   /* several short messages of one path, which cross the switch as one */
    TDM_KIND_MATCHES = 10, /* the IDs of the rules that a request's frame has matched */
    TDM_KIND_TEXT = 11,    /* whole lines, for a recorder */
    /* See link/offload_message.h. */
    TDM_KIND_ORDERS = 12,
    TDM_KIND_TALLIES = 13,
    TDM_KIND_OFFER = 14,    /* the offloader's answer to a heartbeat */
    TDM_KIND_CAPTURED = 15, /* see link/captured.h */
    TDM_KIND_RECEIPT = 16,  /* see link/credit.h */
};

enum tdm_header_flag {
    TDM_H_OUTSIDE = 1 << 0, /* the frame travels from outside to inside */
    TDM_H_FIRST = 1 << 1,
    TDM_H_PLAIN = 1 << 2,
    TDM_H_L3_SUM_OK = 1 << 3,
    TDM_H_L4_SUM_OK = 1 << 4,
    TDM_H_WANT_MATCHES = 1 << 5,
    TDM_H_LAST = 1 << 6,    /* the front end sends no more of this flow */
    TDM_H_RESUMED = 1 << 7, /* the engine is to pick this connection up, if it does not know it */
    TDM_H_AFRESH = 1 << 8,  /* what the engine knows of this flow is out of date */
    TDM_H_OPENS = 1 << 9,   /* a SYN-ACK that answers the other side's SYN: a connection begins */
    TDM_H_CLOSED = 1 << 10, /* the front end has seen a reset or both FINs, by this frame */
    TDM_H_MAY_LET_GO = 1 << 11, /* its verdict may be a bypass with TDM_CAUSE_LET_GO */
    TDM_H_PUSH = 1 << 12,       /* its verdict is not to wait for later ones: see link/batch.h */
    /* With verdicts: the worker takes frames that have this flag. With a frame: its flow ID is
     * only for the logs, and no flow end follows. tdm_header_read() moves it to `logged_id`. */
    TDM_H_LOGGED_ID = 1 << 13,
    /* With verdicts: the worker keeps to its credit, and tells shards apart. */
    TDM_H_CREDITED = 1 << 14,
    TDM_H_WANT_RECEIPT = 1 << 15, /* with any answer: its time field is to come back in a receipt */
};

struct tdm_header {
    uint32_t path; /* without the shard, which is the NSH path's top byte */
    uint8_t index;
    uint8_t kind;
    uint16_t flags;
    uint32_t seq;
    uint32_t mark;
    uint64_t flow_id;
    uint64_t logged_id; /* counts only with TDM_H_LOGGED_ID */
    uint64_t time_ns;
    uint16_t l3, l4, payload;
    uint8_t worker;
    uint8_t shard;  /* of the front end; an answer has that of its request */
    uint8_t credit; /* 0 is no limit */
};

enum tdm_action { TDM_PASS, TDM_DROP, TDM_REPLACE, TDM_BYPASS, TDM_BLOCK, TDM_ACTIONS };

/* Why an engine dropped a packet. docs/internals/header.md says what a cause means on one that
 * passes. */
enum tdm_cause {
    TDM_CAUSE_OTHER,
    TDM_CAUSE_RULE,
    TDM_CAUSE_RATE_FILTER,
    TDM_CAUSE_FLOW_BLOCKED,
    TDM_CAUSE_DECODE_ERROR,
    TDM_CAUSE_STREAM_ERROR,
    TDM_CAUSE_MIDSTREAM,
    TDM_CAUSE_PROTOCOL_ERROR,
    TDM_CAUSE_MEMORY,
    TDM_CAUSE_INNER_PACKET,
    TDM_CAUSE_RESET,
    TDM_CAUSE_LET_GO, /* of a bypass: none of the present rules can match the flow any more */
    TDM_CAUSES,
};

struct tdm_verdict {
    uint8_t action;
    uint8_t cause;
    uint16_t hold; /* bypass and block last until the flow is silent for more seconds than this */
};

struct tdm_flow_end {
    uint64_t flow_id;
    struct tdm_flow_key key;
};

static inline uint32_t tdm_header_path(unsigned slot, unsigned worker)
{
    return (slot + 1) << 8 | worker;
}

static inline enum tdm_side tdm_header_side(const struct tdm_header *header)
{
    return header->flags & TDM_H_OUTSIDE ? TDM_OUTSIDE : TDM_INSIDE;
}

/* What a frame's alerts and records call its flow, with or without metadata. 0 if it has none. */
static inline uint64_t tdm_header_logged_id(const struct tdm_header *header)
{
    return header->flags & TDM_H_LOGGED_ID ? header->logged_id : header->flow_id;
}

void tdm_header_write(uint8_t out[TDM_HEADER_LEN], const struct tdm_header *header);

/* False unless the `len` bytes are a message of this version, with a body that suits its kind and
 * offsets that lie inside it. */
bool tdm_header_read(struct tdm_header *header, const uint8_t *message, uint32_t len);

/* Appends a whole message to the `*used` bytes of a bundle's body. False if it does not fit. */
bool tdm_bundle_add(uint8_t body[TDM_FRAME_MAX], uint32_t *used, const uint8_t *message,
                    uint32_t len);

struct tdm_message {
    struct tdm_header header;
    uint8_t *body;
    uint32_t len;
};

/* Takes the first message off the body of `bundle`. False at its end, or if the rest is invalid,
 * which leaves its length above zero. */
bool tdm_bundle_take(struct tdm_message *bundle, struct tdm_message *message);

void tdm_verdict_write(uint8_t out[TDM_VERDICT_LEN], struct tdm_verdict verdict);
/* An action or cause that this version does not know becomes a drop, or "other". */
struct tdm_verdict tdm_verdict_read(const uint8_t in[TDM_VERDICT_LEN]);

void tdm_flow_end_write(uint8_t out[TDM_FLOW_END_LEN], const struct tdm_flow_end *end);
void tdm_flow_end_read(struct tdm_flow_end *end, const uint8_t in[TDM_FLOW_END_LEN]);
