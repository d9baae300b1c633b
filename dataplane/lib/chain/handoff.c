/* What goes from shard to shard: frames that have just arrived, workers' answers, and messages.
 *
 * Each is an mbuf, and each pair of shards has one ring for all of them. If a burst has frames
 * for others, a shard sends its own through a ring too, so that it takes them in full bursts. A
 * shard always empties its rings, so none can wait for another in a circle. What does not fit in a
 * ring waits at its sender, which then reads no port. */
#include "base/control.h"
#include "chain/shard_state.h"
#include "chain/trace.h"
#include "link/port.h"
#include "link/sleeper.h"

/* In the low bits of an mbuf's address. A frame has its side there. */
enum { ANSWER = TDM_OUTSIDE + 1, MESSAGE, KIND_MASK = 3 };

/* With so many waiting at their sender, packets are no longer handed over at a step. */
enum { OVERFLOW_MAX = 1024 };

/* What a shard takes from its rings in a turn, before it sends and hears its workers. */
enum { TURN_MAX = 8 * TDM_BURST };

struct message {
    tdm_message_fn *run;
    _Alignas(16) char data[];
};

struct handed {
    struct tdm_buffer *buffer;
    const struct tdm_step_kind *kind;
    tdm_handed_fn *then;
    uintptr_t argument;
    unsigned slot;
};

/* New frames of one side, until they make a burst. */
struct arrivals {
    struct rte_mbuf *mbufs[TDM_BURST];
    unsigned count;
};

static struct rte_mbuf *mbuf_of(uintptr_t word)
{
    return (struct rte_mbuf *)(word & ~(uintptr_t)KIND_MASK); // NOLINT(performance-no-int-to-ptr)
}

bool tdm_handoff_init(struct tdm_shards *shards)
{
    uint32_t ring_size = TDM_HANDOFF_MBUFS / rte_align32pow2(shards->count);
    for (unsigned from = 0; from < shards->count; from++) {
        for (unsigned to = 0; to < shards->count; to++) {
            if (!tdm_ring_create(ring_size, &shards->each[from].to[to],
                                 &shards->each[to].from[from]))
                return false;
        }
    }
    return true;
}

static void take_handed(struct tdm_chain *chain, const void *data);

static void discard(uintptr_t word)
{
    const struct message *message = rte_pktmbuf_mtod(mbuf_of(word), struct message *);
    if ((word & KIND_MASK) == MESSAGE && message->run == take_handed)
        rte_pktmbuf_free(tdm_buffer_mbuf(((const struct handed *)message->data)->buffer));
    rte_pktmbuf_free(mbuf_of(word));
}

void tdm_handoff_cleanup(struct tdm_shards *shards)
{
    for (unsigned from = 0; from < shards->count; from++) {
        struct tdm_shard *sender = &shards->each[from];
        for (unsigned to = 0; to < shards->count; to++) {
            const struct tdm_ring_end *reader = &shards->each[to].from[from];
            for (uint32_t i = 0; i < sender->to[to].next - reader->next; i++)
                discard(tdm_ring_peek(reader, i));
            free(reader->ring);
        }
        while (sender->overflow_head != sender->overflow_tail)
            discard(sender->overflow[sender->overflow_head++].word);
        free(sender->overflow);
    }
}

static uint32_t overflow_count(const struct tdm_shard *self)
{
    return self->overflow_tail - self->overflow_head;
}

bool tdm_shard_is_held_up(const struct tdm_chain *chain)
{
    return overflow_count(tdm_shard_state(chain)) > 0;
}

/* Each parcel is an mbuf, so the pool bounds their number. */
static __rte_noinline void keep_back(struct tdm_shard *self, unsigned shard, uintptr_t word)
{
    uint32_t count = overflow_count(self);
    self->stalls += count == 0;
    if (self->overflow_tail == self->overflow_size) {
        self->overflow_size = 2 * count + OVERFLOW_MAX;
        struct tdm_parcel *larger = malloc(self->overflow_size * sizeof *larger);
        if (!larger) {
            fputs("error: no memory for packets on their way between shards\n", stderr);
            abort();
        }
        if (count)
            memcpy(larger, self->overflow + self->overflow_head, count * sizeof *larger);
        free(self->overflow);
        self->overflow = larger;
        self->overflow_head = 0;
        self->overflow_tail = count;
    }
    self->overflow[self->overflow_tail++] = (struct tdm_parcel){word, shard};
}

static __rte_always_inline void send_to(struct tdm_shard *self, unsigned shard,
                                        struct rte_mbuf *mbuf, unsigned kind)
{
    uintptr_t word = (uintptr_t)mbuf | kind;
    if (likely(!overflow_count(self) && tdm_ring_write(&self->to[shard], word)))
        self->unpublished |= 1u << shard;
    else
        keep_back(self, shard, word);
}

void tdm_handoff_flush(struct tdm_chain *chain)
{
    struct tdm_shard *self = tdm_shard_state(chain);
    for (; overflow_count(self); self->overflow_head++) {
        struct tdm_parcel parcel = self->overflow[self->overflow_head];
        if (!tdm_ring_write(&self->to[parcel.shard], parcel.word))
            break;
        self->unpublished |= 1u << parcel.shard;
    }
    if (!overflow_count(self))
        self->overflow_head = self->overflow_tail = 0;
    for (; self->unpublished; self->unpublished &= self->unpublished - 1) {
        unsigned shard = (unsigned)__builtin_ctz(self->unpublished);
        struct tdm_sleeper *sleeper = chain->shards->each[shard].sleeper;
        tdm_ring_publish(&self->to[shard]);
        if (sleeper && shard != chain->shard_index)
            tdm_sleeper_wake(sleeper);
    }
}

unsigned tdm_shard_of(const struct tdm_chain *chain, const struct tdm_packet *packet,
                      enum tdm_side side)
{
    if (chain->shard_count == 1)
        return 0;
    unsigned by_hash = tdm_steer_packet(packet, chain->shard_count);
    if (!(packet->flags & TDM_P_TAIL))
        return chain->place ? chain->place(chain, packet, side, by_hash) : by_hash;
    unsigned owner = tdm_datagram_owners_find(chain->shards->datagrams, packet, chain->tracker.now);
    return owner == TDM_NO_SHARD ? by_hash : owner;
}

unsigned tdm_shard_assign(struct tdm_chain *chain, const struct tdm_packet *packet,
                          enum tdm_side side)
{
    unsigned shard = tdm_shard_of(chain, packet, side);
    if ((packet->flags & TDM_P_HEAD) && chain->shard_count > 1)
        tdm_datagram_owners_note(chain->shards->datagrams, packet, shard, chain->tracker.now);
    return shard;
}

static __rte_noinline unsigned assign_by_parse(struct tdm_chain *chain, struct rte_mbuf *mbuf,
                                               enum tdm_side side)
{
    struct tdm_packet packet;
    tdm_packet_parse(&packet, rte_pktmbuf_mtod(mbuf, uint8_t *), mbuf->data_len);
    return tdm_shard_assign(chain, &packet, side);
}

void tdm_shard_steer(struct tdm_chain *chain, struct rte_mbuf **mbufs, unsigned count,
                     enum tdm_side side)
{
    struct tdm_shard *self = tdm_shard_state(chain);
    unsigned shard_count = chain->shard_count, own = chain->shard_index, kept = 0;
    bool by_hash = !chain->place;
    uint8_t shards[TDM_BURST];
    for (unsigned i = 0; i < count; i++)
        rte_prefetch0(rte_pktmbuf_mtod(mbufs[i], void *));
    for (unsigned i = 0; i < count; i++) {
        struct rte_mbuf *mbuf = mbufs[i];
        unsigned shard = by_hash ? tdm_steer_frame(rte_pktmbuf_mtod(mbuf, uint8_t *),
                                                   mbuf->data_len, shard_count)
                                 : TDM_NO_SHARD;
        if (unlikely(shard == TDM_NO_SHARD))
            shard = assign_by_parse(chain, mbuf, side);
        kept += shard == own;
        shards[i] = (uint8_t)shard;
    }
    self->steered += count;
    self->kept += kept;
    bool none_ahead = !overflow_count(self) && self->to[own].next == self->from[own].next;
    if (kept == count && none_ahead) {
        chain->host.take(chain, mbufs, count, side);
        return;
    }
    for (unsigned i = 0; i < count; i++)
        send_to(self, shards[i], mbufs[i], side);
}

bool tdm_shard_post(struct tdm_chain *chain, unsigned shard, tdm_message_fn *run, const void *data,
                    size_t len)
{
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(chain->host.pool);
    if (!mbuf)
        return false;
    struct message *message = rte_pktmbuf_mtod(mbuf, struct message *);
    message->run = run;
    if (len)
        memcpy(message->data, data, len);
    send_to(tdm_shard_state(chain), shard, mbuf, MESSAGE);
    return true;
}

static void take_handed(struct tdm_chain *chain, const void *data)
{
    const struct handed *handed = data;
    struct tdm_buffer *buffer = handed->buffer;
    struct tdm_step *twin = chain->slots[handed->slot];
    buffer->track.flow = (struct tdm_flow_ref){0}; /* it leads into the sender's memory */
    if (twin && twin->kind == handed->kind)
        handed->then(twin, buffer, handed->argument);
    else if (buffer->flags & TDM_B_COPY)
        rte_pktmbuf_free(tdm_buffer_mbuf(buffer));
    else
        tdm_chain_drop_outside_steps(chain, buffer, TDM_DROP_STEP_REMOVED);
}

bool tdm_shard_try_hand_over(struct tdm_step *step, struct tdm_buffer *buffer, unsigned shard,
                             tdm_handed_fn *then, uintptr_t argument)
{
    struct handed handed = {buffer, step->kind, then, argument, step->slot};
    buffer->sampled = false; /* its flow here is not the one that it leaves with */
    if (overflow_count(tdm_shard_state(step->chain)) >= OVERFLOW_MAX ||
        !tdm_shard_post(step->chain, shard, take_handed, &handed, sizeof handed))
        return false;
    if (unlikely(buffer->traced)) /* the other shard sees the packet only after the next flush */
        tdm_trace_hand_over(step->chain, buffer, shard);
    return true;
}

void tdm_shard_hand_over(struct tdm_step *step, struct tdm_buffer *buffer, unsigned shard,
                         tdm_handed_fn *then, uintptr_t argument)
{
    if (!tdm_shard_try_hand_over(step, buffer, shard, then, argument))
        tdm_chain_drop(step->chain, buffer, TDM_DROP_SHARD_OVERLOAD);
}

static void find_flow(struct tdm_chain *chain, struct tdm_buffer *buffer)
{
    if (buffer->flags & TDM_B_MADE)
        buffer->track = tdm_tracker_peek(&chain->tracker, &buffer->packet);
    else
        tdm_chain_retrack(chain, buffer);
}

void tdm_shard_enter_step(struct tdm_step *twin, struct tdm_buffer *buffer,
                          __rte_unused uintptr_t argument)
{
    find_flow(twin->chain, buffer);
    if (tdm_chain_cross(twin->chain, twin->slot, &buffer, 1))
        tdm_chain_resume(twin->chain, buffer);
}

static void admit(struct tdm_chain *chain, struct arrivals *arrivals, enum tdm_side side)
{
    if (arrivals->count)
        chain->host.take(chain, arrivals->mbufs, arrivals->count, side);
    arrivals->count = 0;
}

static __rte_noinline void take_other(struct tdm_chain *chain, uintptr_t word)
{
    struct rte_mbuf *mbuf = mbuf_of(word);
    if ((word & KIND_MASK) == ANSWER) {
        tdm_chain_take_answer(chain, mbuf, tdm_shard_state(chain)->now_ns);
        return;
    }
    const struct message *message = rte_pktmbuf_mtod(mbuf, struct message *);
    message->run(chain, message->data);
    rte_pktmbuf_free(mbuf);
    tdm_chain_run_kept(chain);
}

static void take_from(struct tdm_chain *chain, struct tdm_ring_end *reader, uint32_t count,
                      struct arrivals sides[2])
{
    for (uint32_t i = 0; i < count; i++) {
        uintptr_t word = tdm_ring_peek(reader, i);
        unsigned kind = word & KIND_MASK;
        if (unlikely(kind >= ANSWER)) {
            if (kind == MESSAGE) { /* it must not overtake what was sent before it */
                admit(chain, &sides[TDM_INSIDE], TDM_INSIDE);
                admit(chain, &sides[TDM_OUTSIDE], TDM_OUTSIDE);
            }
            take_other(chain, word);
            continue;
        }
        struct arrivals *arrivals = &sides[kind];
        rte_prefetch0(mbuf_of(word));
        arrivals->mbufs[arrivals->count++] = mbuf_of(word);
        if (arrivals->count == TDM_BURST)
            admit(chain, arrivals, kind);
    }
    tdm_ring_release(reader, count);
}

bool tdm_shard_exchange(struct tdm_chain *chain)
{
    struct tdm_shard *self = tdm_shard_state(chain);
    struct arrivals sides[2];
    sides[TDM_INSIDE].count = sides[TDM_OUTSIDE].count = 0;
    bool came = false;
    tdm_handoff_flush(chain);
    for (unsigned from = 0; from < chain->shard_count; from++) {
        uint32_t count = RTE_MIN(tdm_ring_readable(&self->from[from]), (uint32_t)TURN_MAX);
        if (count)
            take_from(chain, &self->from[from], count, sides);
        came |= count > 0;
    }
    admit(chain, &sides[TDM_INSIDE], TDM_INSIDE);
    admit(chain, &sides[TDM_OUTSIDE], TDM_OUTSIDE);
    tdm_handoff_flush(chain);
    return came;
}

bool tdm_handoff_poll(struct tdm_chain *chain, uint64_t now_ns)
{
    struct tdm_shard *self = tdm_shard_state(chain);
    struct rte_mbuf *mbufs[TDM_BURST];
    bool receives = !chain->host.sends_only && !overflow_count(self);
    uint16_t count = receives ? tdm_port_receive(chain->host.worker_port, mbufs, TDM_BURST) : 0;
    self->now_ns = now_ns;
    for (unsigned i = 0; i < count; i++) {
        struct tdm_header header;
        unsigned shard = tdm_message_read(mbufs[i], &header) ? header.shard : TDM_NO_SHARD;
        /* One that makes no sense is counted here. */
        send_to(self, shard < chain->shard_count ? shard : chain->shard_index, mbufs[i], ANSWER);
    }
    return tdm_shard_exchange(chain) || count;
}

bool tdm_shard_has_mail(const struct tdm_chain *chain)
{
    struct tdm_shard *self = tdm_shard_state(chain);
    bool found = overflow_count(self) || self->unpublished;
    for (unsigned from = 0; from < chain->shard_count; from++)
        found |= tdm_ring_readable(&self->from[from]) > 0;
    return found;
}

json_t *tdm_shard_report(const struct tdm_chain *chain)
{
    const struct tdm_shard *self = tdm_shard_state(chain);
    json_t *out = json_object();
    tdm_json_set_count(out, "received", self->steered);
    tdm_json_set_count(out, "handed_off", self->steered - self->kept);
    tdm_json_set_count(out, "stalls", self->stalls);
    return out;
}
