/* What the files behind chain/copying.h share. */
#pragma once

#include "chain/copy_batch.h"
#include "chain/copying.h"

enum { BOTH_ENDS = 3 };
enum { CHANGED_MAX = 1 << 16, NOTED_BYTES = 1 << 20, WAITING_MAX = 512 };

/* Where the engines have begun to follow a connection that has moved: see moves.c. */
struct pick_up {
    uint32_t start[2];          /* each end's sequence number */
    bool due : 1;               /* they have missed something, and must begin again */
    bool awaits_turn : 1;       /* they may have begun in the middle of a message */
    uint8_t silent : 2;         /* a bit for each end that has sent no data since */
    uint8_t unacknowledged : 2; /* and for each that may yet send bytes from before its start */
    uint8_t repairs_left;
    uint8_t unanswered; /* the client's turns since then, whose answers have crossed a peer */
    uint32_t turn_ack;  /* what the latest of those has acknowledged */
};

/* How far each end may send, for a connection whose handshake has crossed the chain. */
struct windows {
    uint32_t edge[2];
    uint8_t scale[2];
    uint8_t greeted : 2, scaling : 2, known : 2; /* a bit for each end */
};

/* One for each entry of the flow table, and zero while that is free. */
struct carriage {
    uint64_t opened;  /* as in struct tdm_copied_flow */
    uint32_t carrier; /* the peer that has last said that it carries the flow, or 0 */
    uint32_t told_at; /* the second in which the peers were last told, or 0 */
    uint32_t waited_at, one_way_since; /* likewise */
    uint32_t waiting_round;            /* in which a packet of it is waiting */
    uint16_t told;                     /* a summary of its state when a packet last left */
    bool known : 1, guessed : 1, changed : 1;
    uint8_t here : 2; /* a bit for each end whose packets cross this chain */
    uint8_t away : 2; /* and for each whose packets have last gone another way, or may have */
    struct pick_up pick_up;
    struct windows windows;
};

_Static_assert(sizeof(struct carriage) <= 64, "appliance/runtime/copy_links.py allows no more");

struct tdm_copying {
    struct tdm_chain *chain;
    struct carriage *carriages;
    struct block_orders *block_orders;
    uint32_t sender;
    uint64_t first_flow; /* those with lower IDs were there before the copying began */
    uint64_t stamp;      /* the latest that it has made or seen */
    uint64_t now_ns;
    uint32_t peers_until;     /* the second in which no copy can be expected any more */
    bool giving, ending_copy; /* what changes meanwhile is no news to the peers */

    /* Flows are described when they are taken, so each is in the queue once. */
    uint32_t changed[CHANGED_MAX], changed_head, changed_tail;
    uint8_t noted[NOTED_BYTES]; /* items of the other kinds */
    size_t noted_len;
    struct {
        uint32_t next, began_at;
        uint64_t due_ns;
    } refresh;

    struct {
        struct tdm_buffer *buffers[WAITING_MAX];
        unsigned count, timed; /* the first so many have their `kept_since` */
        uint32_t round;        /* goes up whenever they all arrive again */
        bool stirred, again, finishing;
    } waiting;

    /* See copy_requests.c. All but the first are used only in the first shard. */
    struct {
        bool announced, all_started, has_news;
        int waiter; /* a client's socket, or -1 */
        uint64_t takes;
    } requests;

    struct {
        uint64_t sent, received, picked_up, no_room, unusable, overflows, waited, waited_in_vain;
    } counted;
};

static inline struct tdm_flow_table *table_of(const struct tdm_copying *copying)
{
    return copying->chain->tracker.flows;
}

static inline bool is_tcp_flow(const struct tdm_copying *copying, const struct tdm_flow *flow)
{
    return tdm_flow_table_key(table_of(copying), flow)->proto == IPPROTO_TCP;
}

/* copying.c */

struct carriage *tdm_copying_carriage(struct tdm_copying *copying, const struct tdm_flow *flow);

uint64_t tdm_copying_new_stamp(struct tdm_copying *copying);
void tdm_copying_see_stamp(struct tdm_copying *copying, uint64_t stamp);

void tdm_copying_describe(struct tdm_copying *copying, struct tdm_flow *flow,
                          struct tdm_copied_flow *copied);

/* Queues an item that is not a flow. */
void tdm_copying_note(struct tdm_copying *copying, const struct tdm_copy_item *item);

/* copy_requests.c */

/* Tells the first shard that this one has news. */
void tdm_copy_requests_announce(struct tdm_copying *copying);

/* copied_blocks.c */

/* NULL if memory is short; free() it. */
struct block_orders *tdm_block_orders_create(void);

void tdm_copying_give_block(struct tdm_copying *copying, const struct tdm_copied_block *block);

/* For walks from a cursor of 0, over the blocks and then the liftings. False at the end. */
bool tdm_copying_next_block(struct tdm_copying *copying, uint32_t *cursor,
                            struct tdm_copied_block *block);

/* moves.c */

/* A peer now carries the packets of these ends. */
void tdm_moves_cede(struct tdm_copying *copying, struct tdm_flow *flow, uint8_t ends);

/* For a packet that arrives on its sender's side, before it changes its flow. */
void tdm_moves_follow(struct tdm_copying *copying, struct tdm_buffer *buffer,
                      struct tdm_flow *flow);

/* awaiting_copies.c */

/* For a SYN or a SYN-ACK that has crossed the chain. */
void tdm_awaiting_note_scale(struct windows *windows, const struct tdm_buffer *buffer);

/* Lets the waiting packets arrive again, if a batch has come or the first has waited enough. */
void tdm_awaiting_poll(struct tdm_copying *copying);
