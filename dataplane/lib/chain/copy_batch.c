#include "chain/copy_batch.h"

#include "base/bytes.h"

enum { HEAD_LEN = 3, PREFACE_LEN = 6, FLOW_LEN = 9, BLOCK_LEN = 30, NEIGHBOUR_LEN = 17 };
enum { CARRIED = 3, GUESSED = 4 };

_Static_assert(HEAD_LEN + FLOW_LEN + sizeof(struct tdm_flow_record) <= TDM_COPY_ITEM_MAX &&
                   HEAD_LEN + PREFACE_LEN + TDM_MARKS_MAX * TDM_MARK_NAME_MAX <= TDM_COPY_ITEM_MAX,
               "an item has no room for these");

static size_t write_preface(const struct tdm_copy_preface *preface, uint8_t *body)
{
    uint8_t marks = 0;
    while (marks < TDM_MARKS_MAX && preface->mark_names[marks][0])
        marks++;
    body[0] = TDM_COPY_FORMAT;
    tdm_put32(body + 1, preface->sender);
    body[5] = marks;
    memcpy(body + PREFACE_LEN, preface->mark_names, (size_t)marks * TDM_MARK_NAME_MAX);
    return PREFACE_LEN + (size_t)marks * TDM_MARK_NAME_MAX;
}

static bool read_preface(struct tdm_copy_preface *preface, const uint8_t *body, size_t len)
{
    if (len < PREFACE_LEN || body[0] != TDM_COPY_FORMAT || body[5] > TDM_MARKS_MAX ||
        len < PREFACE_LEN + (size_t)body[5] * TDM_MARK_NAME_MAX)
        return false;
    *preface = (struct tdm_copy_preface){.sender = tdm_get32(body + 1)};
    memcpy(preface->mark_names, body + PREFACE_LEN, (size_t)body[5] * TDM_MARK_NAME_MAX);
    return preface->sender != 0;
}

static size_t write_flow(const struct tdm_copied_flow *flow, uint8_t *body)
{
    body[0] = flow->carried | (flow->guessed ? GUESSED : 0);
    tdm_put64(body + 1, flow->opened);
    return FLOW_LEN + tdm_record_encode(&flow->record, body + FLOW_LEN);
}

static bool read_flow(struct tdm_copied_flow *flow, const uint8_t *body, size_t len)
{
    if (len < FLOW_LEN || !tdm_record_decode(&flow->record, body + FLOW_LEN, len - FLOW_LEN))
        return false;
    flow->carried = body[0] & CARRIED;
    flow->guessed = body[0] & GUESSED;
    flow->opened = tdm_get64(body + 1);
    const struct tdm_flow_record *record = &flow->record;
    return record->id && record->head.alias <= TDM_SWAPPED_ALIAS &&
           (record->key.proto == IPPROTO_TCP || record->head.state == TDM_FLOW_UNANSWERED ||
            record->head.state == TDM_FLOW_ANSWERED);
}

static size_t write_block(const struct tdm_copied_block *block, uint8_t *body)
{
    body[0] = block->address.family;
    memcpy(body + 1, block->address.address, 16);
    tdm_put64(body + 17, block->ordered);
    tdm_put32(body + 25, block->seconds);
    body[29] = block->at_least;
    return BLOCK_LEN;
}

static bool read_block(struct tdm_copied_block *block, const uint8_t *body, size_t len)
{
    if (len < BLOCK_LEN || (body[0] != 4 && body[0] != 6))
        return false;
    *block = (struct tdm_copied_block){.address.family = body[0],
                                       .ordered = tdm_get64(body + 17),
                                       .seconds = tdm_get32(body + 25),
                                       .at_least = body[29] & 1};
    memcpy(block->address.address, body + 1, body[0] == 4 ? 4 : 16);
    return true;
}

static size_t write_neighbour(const struct tdm_known_neighbour *neighbour, uint8_t *body)
{
    tdm_put32(body, neighbour->address);
    memcpy(body + 4, neighbour->mac, TDM_MAC_LEN);
    for (size_t i = 0; i < TDM_VLANS_MAX; i++)
        tdm_put16(body + 10 + 2 * i, neighbour->vlan[i]);
    body[16] = (uint8_t)neighbour->side;
    return NEIGHBOUR_LEN;
}

static bool read_neighbour(struct tdm_known_neighbour *neighbour, const uint8_t *body, size_t len)
{
    if (len < NEIGHBOUR_LEN || (body[4] & 1) || body[16] > TDM_OUTSIDE)
        return false;
    neighbour->address = tdm_get32(body);
    memcpy(neighbour->mac, body + 4, TDM_MAC_LEN);
    for (size_t i = 0; i < TDM_VLANS_MAX; i++)
        neighbour->vlan[i] = tdm_get16(body + 10 + 2 * i);
    neighbour->side = body[16];
    return true;
}

static size_t write_body(const struct tdm_copy_item *item, uint8_t *body)
{
    switch (item->kind) {
    case TDM_COPY_PREFACE:
        return write_preface(&item->preface, body);
    case TDM_COPY_BLOCK:
        return write_block(&item->block, body);
    case TDM_COPY_BINDING:
        memcpy(body, &item->binding, sizeof item->binding);
        return sizeof item->binding;
    case TDM_COPY_NEIGHBOUR:
        return write_neighbour(&item->neighbour, body);
    default:
        return write_flow(&item->flow, body);
    }
}

static bool read_body(struct tdm_copy_item *item, const uint8_t *body, size_t len)
{
    switch (item->kind) {
    case TDM_COPY_PREFACE:
        return read_preface(&item->preface, body, len);
    case TDM_COPY_FLOW:
    case TDM_COPY_FLOW_END:
        return read_flow(&item->flow, body, len);
    case TDM_COPY_BLOCK:
        return read_block(&item->block, body, len);
    case TDM_COPY_BINDING:
        if (len < sizeof item->binding)
            return false;
        memcpy(&item->binding, body, sizeof item->binding);
        return item->binding.until <= TDM_BINDING_SECONDS_MAX;
    case TDM_COPY_NEIGHBOUR:
        return read_neighbour(&item->neighbour, body, len);
    default:
        return true;
    }
}

size_t tdm_copy_item_write(const struct tdm_copy_item *item, uint8_t bytes[TDM_COPY_ITEM_MAX])
{
    size_t len = write_body(item, bytes + HEAD_LEN);
    bytes[0] = (uint8_t)item->kind;
    tdm_put16(bytes + 1, (uint16_t)len);
    return HEAD_LEN + len;
}

size_t tdm_copy_item_fits(const uint8_t *bytes, size_t room)
{
    size_t len = room < HEAD_LEN ? SIZE_MAX : HEAD_LEN + (size_t)tdm_get16(bytes + 1);
    return len <= room ? len : 0;
}

size_t tdm_copy_item_read(struct tdm_copy_item *item, const uint8_t *bytes, size_t len)
{
    len = tdm_copy_item_fits(bytes, len);
    if (!len)
        return 0;
    item->kind = bytes[0];
    return read_body(item, bytes + HEAD_LEN, len - HEAD_LEN) ? len : 0;
}
