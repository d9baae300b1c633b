#include "steps/monitor/relay.h"

#include "chain/shard.h"

/* appliance/chain/steps/monitor.py knows the first. */
enum { BACKLOG_MAX = 16 << 20, NOTES_A_TURN = 8 * TDM_BURST };

struct tdm_note {
    struct tdm_note *next;
    struct tdm_relayed *flow;
};

struct tdm_relayed {
    struct tdm_note end; /* any other note is a struct copy */
    uint64_t ended_ns;
    atomic_bool unwanted;

    /* The first shard's. */
    struct tdm_watch *watch;
    LIST_ENTRY(tdm_relayed) among_watched;
};

struct copy {
    struct tdm_note note;
    struct tdm_buffer buffer;
    /* All that a watch reads of the flow. */
    struct tdm_flow_tcp tcp;
    bool initiator;
    uint8_t frame[];
};

static size_t size_for(const struct tdm_buffer *buffer)
{
    return sizeof(struct copy) + buffer->packet.len;
}

void tdm_relay_discard(void *relay)
{
    for (struct tdm_note *note = ((struct tdm_relay *)relay)->posted, *next; note; note = next) {
        next = note->next;
        free(note);
    }
}

bool tdm_relay_is_congested(const struct tdm_relay *relay)
{
    return relay->backlog > BACKLOG_MAX / 4;
}

struct tdm_relayed *tdm_relay_start(void)
{
    return calloc(1, sizeof(struct tdm_relayed));
}

static void gather(struct tdm_relay_sender *sender, struct tdm_note *note, struct tdm_relayed *flow)
{
    *note = (struct tdm_note){sender->newest, flow};
    if (!sender->newest)
        sender->oldest = note;
    sender->newest = note;
}

bool tdm_relay_packet(struct tdm_relay_sender *sender, struct tdm_relayed *flow,
                      const struct tdm_buffer *buffer)
{
    if (flow->unwanted)
        return false;
    struct copy *copy = sender->relay->backlog < BACKLOG_MAX ? malloc(size_for(buffer)) : NULL;
    if (!copy) {
        sender->missed++;
        return true;
    }
    sender->relay->backlog += size_for(buffer);
    copy->buffer = *buffer;
    copy->buffer.packet.data = memcpy(copy->frame, buffer->packet.data, buffer->packet.len);
    copy->tcp = buffer->track.flow.flow->tcp;
    copy->initiator = buffer->track.flow.flow->initiator;
    gather(sender, &copy->note, flow);
    return true;
}

void tdm_relay_end(struct tdm_relay_sender *sender, struct tdm_relayed *flow, uint64_t time_ns)
{
    flow->ended_ns = time_ns;
    gather(sender, &flow->end, flow);
}

static void wake(__rte_unused struct tdm_chain *chain, __rte_unused const void *data)
{
}

void tdm_relay_post(struct tdm_relay_sender *sender, struct tdm_chain *chain)
{
    if (!sender->newest)
        return;
    struct tdm_note *earlier = sender->relay->posted;
    do {
        sender->oldest->next = earlier;
    } while (!atomic_compare_exchange_weak(&sender->relay->posted, &earlier, sender->newest));
    sender->newest = NULL;
    if (!earlier)
        tdm_shard_post(chain, 0, wake, NULL, 0);
}

void tdm_relay_close(struct tdm_relay_sender *sender)
{
    if (!sender->closed)
        sender->relay->closed++;
    sender->closed = true;
}

static void stop_watching(struct tdm_relayed *flow, uint64_t time_ns)
{
    flow->unwanted = true;
    if (!flow->watch)
        return;
    tdm_watch_end(flow->watch, time_ns);
    flow->watch = NULL;
    LIST_REMOVE(flow, among_watched);
}

static void show(struct tdm_relay_receiver *receiver, struct copy *copy)
{
    struct tdm_relayed *flow = copy->note.flow;
    struct tdm_flow stand_in = {.tcp = copy->tcp, .initiator = copy->initiator};
    struct tdm_buffer buffer = copy->buffer;
    buffer.track.flow.flow = &stand_in;
    if (flow->unwanted || (!flow->watch && (buffer.packet.flags & TDM_P_TAIL)))
        return;
    if (!flow->watch && (flow->watch = tdm_watch_start(receiver->watches, &buffer)))
        LIST_INSERT_HEAD(&receiver->watched, flow, among_watched);
    if (!flow->watch || !tdm_watch_packet(flow->watch, &buffer))
        stop_watching(flow, buffer.time_ns);
}

static struct tdm_note *take_posted(struct tdm_relay *relay)
{
    struct tdm_note *note = relay->posted ? atomic_exchange(&relay->posted, NULL) : NULL;
    struct tdm_note *reversed = NULL;
    for (struct tdm_note *next; note; note = next) {
        next = note->next;
        note->next = reversed;
        reversed = note;
    }
    return reversed;
}

bool tdm_relay_receive(struct tdm_relay_receiver *receiver)
{
    if (!receiver->due && !(receiver->due = take_posted(receiver->relay)))
        return false;
    size_t freed = 0;
    for (unsigned i = 0; i < NOTES_A_TURN && receiver->due; i++) {
        struct tdm_note *note = receiver->due;
        receiver->due = note->next;
        if (note == &note->flow->end) {
            stop_watching(note->flow, note->flow->ended_ns);
        } else {
            show(receiver, (struct copy *)note);
            freed += size_for(&((struct copy *)note)->buffer);
        }
        free(note);
    }
    receiver->relay->backlog -= freed;
    return true;
}

bool tdm_relay_has_more(const struct tdm_relay_receiver *receiver)
{
    return receiver->due || receiver->relay->posted;
}

bool tdm_relay_is_over(const struct tdm_relay_receiver *receiver, unsigned senders)
{
    return receiver->relay->closed == senders && !tdm_relay_has_more(receiver);
}

void tdm_relay_cut_short(struct tdm_relay_receiver *receiver, uint64_t time_ns)
{
    while (tdm_relay_receive(receiver))
        continue;
    while (!LIST_EMPTY(&receiver->watched))
        stop_watching(LIST_FIRST(&receiver->watched), time_ns);
}
