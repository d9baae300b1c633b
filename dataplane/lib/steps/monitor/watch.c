#include "steps/monitor/watch.h"

#include "base/bytes.h"
#include "flow/identity.h"
#include "steps/monitor/tcp_ends.h"

struct tdm_watch {
    struct tdm_watches *all;
    struct tdm_connection connection;
    struct tdm_tcp_ends ends;
    struct tdm_stream streams[2];
    unsigned ignored;
    max_align_t state[];
};

/* The packet that is being looked at, for the events of one sender's stream. */
struct occasion {
    struct tdm_watch *watch;
    struct tdm_event event;
};

static size_t watch_size(const struct tdm_watches *all)
{
    return sizeof(struct tdm_watch) + all->loaded.module->state_size;
}

static bool ignores(const struct tdm_watch *watch, enum tdm_peer sender)
{
    return watch->ignored >> sender & 1;
}

static void raise_event(struct tdm_watch *watch, int type, struct tdm_event event)
{
    event.type = type;
    watch->ignored |= tdm_module_raise(&watch->all->loaded, &event);
}

static void deliver(void *context, uint64_t offset, const uint8_t *data, uint32_t len,
                    uint64_t missing)
{
    const struct occasion *occasion = context;
    struct tdm_event event = occasion->event;
    event.data = data;
    event.len = len;
    event.offset = offset;
    event.missing = missing;
    if (!ignores(occasion->watch, event.peer))
        raise_event(occasion->watch, TDM_EVENT_DATA, event);
}

static void repeat(void *context, uint64_t offset, const uint8_t *data, uint32_t len,
                   const uint8_t *earlier)
{
    const struct occasion *occasion = context;
    struct tdm_event event = occasion->event;
    event.data = data;
    event.len = len;
    event.offset = offset;
    event.earlier = earlier;
    if (!ignores(occasion->watch, event.peer))
        raise_event(occasion->watch, TDM_EVENT_RETRANSMISSION, event);
}

void tdm_watches_init(struct tdm_watches *all, size_t stream_max, size_t total_max)
{
    all->streams =
        (struct tdm_streams){.stream_max = stream_max,
                             .total_max = total_max,
                             .remembers = all->loaded.wanted >> TDM_EVENT_RETRANSMISSION & 1,
                             .deliver = deliver,
                             .repeat = repeat};
}

static struct tdm_event event_of(const struct tdm_watch *watch, const struct tdm_buffer *buffer)
{
    const struct tdm_packet *packet = &buffer->packet;
    return (struct tdm_event){.connection = &watch->connection,
                              .peer = buffer->track.sender != buffer->track.flow.flow->initiator,
                              .time_ns = buffer->time_ns,
                              .frame = packet->data,
                              .frame_len = packet->len,
                              .l3 = packet->l3,
                              .l4 = packet->l4,
                              .tcp_flags = tdm_packet_tcp_flags(packet)};
}

struct tdm_watch *tdm_watch_start(struct tdm_watches *all, const struct tdm_buffer *buffer)
{
    bool room = all->streams.total + watch_size(all) <= all->streams.total_max;
    struct tdm_watch *watch = room ? calloc(1, watch_size(all)) : NULL;
    ++*(watch ? &all->started : &all->refused);
    if (!watch)
        return NULL;
    all->streams.total += watch_size(all);
    all->active++;

    const struct tdm_packet *packet = &buffer->packet;
    struct tdm_connection *connection = &watch->connection;
    watch->all = all;
    *connection = (struct tdm_connection){.id = buffer->track.flow.id,
                                          .first_ns = buffer->time_ns,
                                          .last_ns = buffer->time_ns,
                                          .family = packet->family,
                                          .proto = packet->proto,
                                          .vlan = packet->vlan[0],
                                          .state = watch->state};
    struct tdm_event event = event_of(watch, buffer);
    size_t len = tdm_packet_address_len(packet);
    memcpy(connection->peers[event.peer].address, tdm_packet_src(packet), len);
    memcpy(connection->peers[!event.peer].address, tdm_packet_dst(packet), len);
    if (!tdm_packet_is_icmp(packet)) {
        connection->peers[event.peer].port = packet->sport;
        connection->peers[!event.peer].port = packet->dport;
    }
    memcpy(connection->community_id, tdm_community_id_of(packet).text, TDM_COMMUNITY_ID_SIZE);
    connection->has_community_id = *connection->community_id;
    if (tdm_packet_is_tcp(packet))
        tdm_tcp_ends_init(&watch->ends, event.tcp_flags);
    for (unsigned end = 0; end < 2; end++)
        connection->peers[end].state = watch->ends.state[end];
    raise_event(watch, TDM_EVENT_START, event);
    return watch;
}

static void reassemble(struct tdm_watch *watch, struct tdm_event event,
                       struct tdm_segment_view segment, const uint8_t *payload)
{
    struct tdm_streams *all = &watch->all->streams;
    struct tdm_stream *stream = &watch->streams[event.peer];
    struct occasion occasion = {watch, event};
    if ((segment.flags & TDM_TCP_ACK) && !ignores(watch, !event.peer)) {
        occasion.event.peer = !event.peer;
        if (segment.flags & TDM_TCP_SYN)
            tdm_stream_start(&watch->streams[!event.peer], segment.ack);
        tdm_stream_ack(&watch->streams[!event.peer], all, &occasion, segment.ack);
        occasion.event.peer = event.peer;
    }
    uint32_t first = segment.seq + !!(segment.flags & TDM_TCP_SYN);
    if (segment.flags & TDM_TCP_SYN) {
        /* Until the handshake is over, a new SYN may bring a new sequence number. */
        if (watch->ends.state[event.peer] < TDM_ESTABLISHED && !stream->next && !stream->first)
            *stream = (struct tdm_stream){0};
        tdm_stream_start(stream, first);
    }
    if (segment.len && !ignores(watch, event.peer))
        tdm_stream_add(stream, all, &occasion, first, payload, segment.len);
}

static void follow_tcp(struct tdm_watch *watch, const struct tdm_buffer *buffer,
                       struct tdm_event event)
{
    const struct tdm_packet *packet = &buffer->packet;
    const uint8_t *header = packet->data + packet->l4;
    struct tdm_segment_view segment = {tdm_get32(header + 4), tdm_get32(header + 8),
                                       packet->end - packet->payload, event.tcp_flags};
    bool reset = segment.flags & TDM_TCP_RST;
    if (reset && !(buffer->track.flow.flow->tcp.reset >> buffer->track.sender & 1))
        return; /* the flow table did not believe it */
    watch->connection.reset |= reset;
    if (!reset && tdm_tcp_ends_repeats(&watch->ends, event.peer, segment) &&
        !ignores(watch, event.peer))
        raise_event(watch, TDM_EVENT_RETRANSMISSION, event);
    unsigned needs_streams = 1u << TDM_EVENT_DATA | 1u << TDM_EVENT_RETRANSMISSION;
    if (!reset && (watch->all->loaded.wanted & needs_streams))
        reassemble(watch, event, segment, packet->data + packet->payload);

    enum tdm_peer sender = event.peer;
    struct tdm_tcp_ends before = watch->ends;
    tdm_tcp_ends_update(&watch->ends, sender, segment);
    for (unsigned end = 0; end < 2; end++)
        watch->connection.peers[end].state = watch->ends.state[end];
    for (unsigned i = 0; i < 2 && watch->ignored != TDM_WHOLE_FLOW; i++) {
        event.peer = sender ^ i;
        event.was = before.state[event.peer];
        if (event.was != watch->ends.state[event.peer])
            raise_event(watch, TDM_EVENT_STATE, event);
    }
}

bool tdm_watch_packet(struct tdm_watch *watch, const struct tdm_buffer *buffer)
{
    const struct tdm_packet *packet = &buffer->packet;
    struct tdm_event event = event_of(watch, buffer);
    watch->connection.peers[event.peer].packets++;
    watch->connection.peers[event.peer].bytes += packet->len;
    watch->connection.last_ns = RTE_MAX(watch->connection.last_ns, buffer->time_ns);
    if (watch->ignored == TDM_WHOLE_FLOW)
        return true;
    if (!ignores(watch, event.peer)) {
        struct tdm_event whole = event;
        uint32_t start = packet->flags & TDM_P_TAIL ? packet->l4 : packet->payload;
        whole.data = packet->data + start;
        whole.len = packet->end - start;
        raise_event(watch, TDM_EVENT_PACKET, whole);
    }
    bool sound = tdm_packet_is_tcp(packet) && !(packet->flags & TDM_P_BAD_SUM);
    if (sound)
        follow_tcp(watch, buffer, event);
    for (unsigned end = 0; watch->ignored && end < 2; end++) {
        if (ignores(watch, end))
            tdm_stream_clear(&watch->streams[end], &watch->all->streams);
    }
    /* Data may still be on its way after a reset, which may also have been forged. */
    return !sound || watch->connection.reset || !tdm_tcp_ends_closed(&watch->ends);
}

void tdm_watch_end(struct tdm_watch *watch, uint64_t time_ns)
{
    struct tdm_watches *all = watch->all;
    struct tdm_event event = {.connection = &watch->connection, .time_ns = time_ns};
    for (unsigned end = 0; end < 2; end++) {
        struct occasion occasion = {watch, event};
        occasion.event.peer = end;
        tdm_stream_flush(&watch->streams[end], &all->streams, &occasion);
        tdm_stream_clear(&watch->streams[end], &all->streams);
    }
    raise_event(watch, TDM_EVENT_END, event);
    all->streams.total -= watch_size(all);
    all->active--;
    free(watch);
}
