#include "link/header.h"

#include "base/bytes.h"

enum { NEXT_PROTOCOL = 17, PATH = 18, TLV = 22, CONTEXT = 26 };
enum { ENTRY_HEADER = 2 + TDM_HEADER_LEN - CONTEXT }; /* in a bundle: a length and a context */
enum { NEXT_ETHERNET = 3, NEXT_EXPERIMENT = 0xfe };

// clang-format off
static const uint8_t fixed[CONTEXT] = {
    0x02, 'T', 'D', 'M', 0, 1,  0x02, 'T', 'D', 'M', 0, 2,  0x89, 0x4f,
    0x0f, 0xc0 | (TDM_HEADER_LEN - 14) / 4, 2, 0, /* version 0, TTL 63, length, MD type 2 */
    0, 0, 0, 0,                                   /* path and index */
    0xff, 0xf6, 1, TDM_HEADER_LEN - CONTEXT,      /* experimental class, type, length */
};
// clang-format on

static bool carries_frame(uint8_t kind)
{
    return kind == TDM_KIND_FRAME || kind == TDM_KIND_REPLACEMENT || kind == TDM_KIND_EXTRA;
}

static bool is_only_logged(const struct tdm_header *header)
{
    return (header->flags & TDM_H_LOGGED_ID) && header->kind == TDM_KIND_FRAME;
}

void tdm_header_write(uint8_t out[TDM_HEADER_LEN], const struct tdm_header *header)
{
    memcpy(out, fixed, sizeof fixed);
    out[NEXT_PROTOCOL] = carries_frame(header->kind) ? NEXT_ETHERNET : NEXT_EXPERIMENT;
    tdm_put32(out + PATH, (uint32_t)header->shard << 24 | header->path << 8 | header->index);
    uint8_t *context = out + CONTEXT;
    context[0] = TDM_HEADER_VERSION;
    context[1] = header->kind;
    tdm_put16(context + 2, header->flags);
    tdm_put32(context + 4, header->seq);
    tdm_put64(context + 8, is_only_logged(header) ? header->logged_id : header->flow_id);
    tdm_put64(context + 16, header->time_ns);
    tdm_put16(context + 24, header->l3);
    tdm_put16(context + 26, header->l4);
    tdm_put16(context + 28, header->payload);
    context[30] = header->worker;
    context[31] = header->credit;
    tdm_put32(context + 32, header->mark);
}

static bool body_fits(const struct tdm_header *header, uint32_t len)
{
    if (carries_frame(header->kind)) {
        bool offsets = header->l3 >= TDM_FRAME_MIN && header->l3 + 20 <= header->l4 &&
                       header->l4 + 8 <= header->payload && header->payload <= len;
        bool none = !(header->l3 | header->l4 | header->payload) && !(header->flags & TDM_H_PLAIN);
        return len >= TDM_FRAME_MIN && (offsets || none);
    }
    if (header->kind == TDM_KIND_VERDICTS)
        return len % TDM_VERDICT_LEN == 0;
    if (header->kind == TDM_KIND_MATCHES)
        return len % TDM_MATCH_LEN == 0;
    return header->kind != TDM_KIND_FLOW_END || len % TDM_FLOW_END_LEN == 0;
}

/* Leaves the shard, the path and the index. */
static bool read_context(struct tdm_header *header, const uint8_t *context, uint32_t body_len)
{
    header->kind = context[1];
    header->flags = tdm_get16(context + 2);
    header->seq = tdm_get32(context + 4);
    uint64_t id = tdm_get64(context + 8);
    header->flow_id = is_only_logged(header) ? 0 : id;
    header->logged_id = id - header->flow_id;
    header->time_ns = tdm_get64(context + 16);
    header->l3 = tdm_get16(context + 24);
    header->l4 = tdm_get16(context + 26);
    header->payload = tdm_get16(context + 28);
    header->worker = context[30];
    header->credit = context[31];
    header->mark = tdm_get32(context + 32);
    return context[0] == TDM_HEADER_VERSION && body_fits(header, body_len);
}

bool tdm_header_read(struct tdm_header *header, const uint8_t *message, uint32_t len)
{
    if (len < TDM_HEADER_LEN || len > TDM_MESSAGE_MAX || tdm_get16(message + 12) != TDM_ETHER_NSH ||
        memcmp(message + TLV, fixed + TLV, 4) != 0)
        return false;
    header->shard = message[PATH];
    header->path = tdm_get16(message + PATH + 1);
    header->index = message[PATH + 3];
    return header->shard < TDM_HEADER_SHARDS &&
           read_context(header, message + CONTEXT, len - TDM_HEADER_LEN);
}

bool tdm_bundle_add(uint8_t body[TDM_FRAME_MAX], uint32_t *used, const uint8_t *message,
                    uint32_t len)
{
    uint32_t body_len = len - TDM_HEADER_LEN;
    if (*used + ENTRY_HEADER + body_len > TDM_FRAME_MAX)
        return false;
    tdm_put16(body + *used, (uint16_t)body_len);
    memcpy(body + *used + 2, message + CONTEXT, len - CONTEXT);
    *used += ENTRY_HEADER + body_len;
    return true;
}

bool tdm_bundle_take(struct tdm_message *bundle, struct tdm_message *message)
{
    if (bundle->len < ENTRY_HEADER)
        return false;
    message->len = tdm_get16(bundle->body);
    message->body = bundle->body + ENTRY_HEADER;
    message->header.shard = bundle->header.shard;
    message->header.path = bundle->header.path;
    message->header.index = bundle->header.index;
    if (message->len > bundle->len - ENTRY_HEADER ||
        !read_context(&message->header, bundle->body + 2, message->len) ||
        message->header.kind == TDM_KIND_BUNDLE)
        return false;
    bundle->body += ENTRY_HEADER + message->len;
    bundle->len -= ENTRY_HEADER + message->len;
    return true;
}

void tdm_verdict_write(uint8_t out[TDM_VERDICT_LEN], struct tdm_verdict verdict)
{
    out[0] = verdict.action;
    out[1] = verdict.cause;
    tdm_put16(out + 2, verdict.hold);
}

struct tdm_verdict tdm_verdict_read(const uint8_t in[TDM_VERDICT_LEN])
{
    return (struct tdm_verdict){.action = in[0] < TDM_ACTIONS ? in[0] : TDM_DROP,
                                .cause = in[1] < TDM_CAUSES ? in[1] : TDM_CAUSE_OTHER,
                                .hold = tdm_get16(in + 2)};
}

void tdm_flow_end_write(uint8_t out[TDM_FLOW_END_LEN], const struct tdm_flow_end *end)
{
    tdm_put64(out, end->flow_id);
    memcpy(out + 8, end->key.address, sizeof end->key.address);
    tdm_put16(out + 40, end->key.port[0]);
    tdm_put16(out + 42, end->key.port[1]);
    for (size_t i = 0; i < TDM_VLANS_MAX; i++)
        tdm_put16(out + 44 + 2 * i, end->key.vlan[i]);
    out[50] = end->key.proto;
    out[51] = end->key.flags;
}

void tdm_flow_end_read(struct tdm_flow_end *end, const uint8_t in[TDM_FLOW_END_LEN])
{
    end->flow_id = tdm_get64(in);
    memcpy(end->key.address, in + 8, sizeof end->key.address);
    end->key.port[0] = tdm_get16(in + 40);
    end->key.port[1] = tdm_get16(in + 42);
    for (size_t i = 0; i < TDM_VLANS_MAX; i++)
        end->key.vlan[i] = tdm_get16(in + 44 + 2 * i);
    end->key.proto = in[50];
    end->key.flags = in[51];
}
