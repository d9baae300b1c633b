/* A real chain and real workers in one thread, joined by ring ports through a switch that copies
 * each message and loses those that a test tells it to. Time moves only when a test moves it.
 *
 * The engine obeys the word at the start of a packet's payload, and passes any other packet:
 *
 *   drop, block, bypass   that verdict, held for RIG_HOLD seconds
 *   dropN, blockN         the same, for rule N
 *   letgo                 lets the flow go
 *   causeN                drops with cause N
 *   barN                  blocks with cause N
 *   unknown               drops as midstream, unless it is told to pick the connection up
 *   remarkN               passes with cause N
 *   replace               makes the frame rig.replacement, which has the same length
 *   replaceN              the same, and says that rule N has matched
 *   reset                 rejects to both ends, and drops
 *   matchN                says that rule N has matched, and passes
 *   inject                sends rig.injection ahead of the frame, and passes */
#pragma once

#include "chain/chain.h"
#include "frames.h"
#include "link/worker.h"
#include "test.h"

enum { RIG_HOLD = 20, RIG_TIMEOUT_MS = 500, RIG_LOG_MAX = 1 << 15 };

/* A frame that left the chain. */
struct rig_output {
    struct frame frame;
    enum tdm_side from;
    uint32_t tag; /* the frames of a test are numbered from 0 as they enter */
    bool made;
};

/* What an engine was given: a frame, lines, or with kind TDM_KIND_FLOW_END the end of a flow. */
struct rig_request {
    struct tdm_header header;
    struct frame frame;
    struct tdm_flow_key key;
};

extern struct rig {
    /* For a test to set. */
    bool lossless;          /* before rig_start() */
    bool one_armed;         /* likewise */
    bool skips_checksums;   /* likewise */
    unsigned max_flows;     /* likewise; RIG_FLOWS if zero */
    const char *checkpoint; /* likewise */
    const char *events;     /* likewise: the file of its log */
    unsigned shards;        /* likewise; if zero, TANDEM_TEST_SHARDS or 1. One thread has all */
    unsigned receiver;      /* the shard on whose queue frames arrive */
    unsigned drop_log_rate; /* before rig_start() or rig_edit() */
    /* Likewise. It is given the messages for the switch's offloader. */
    void (*offloader)(const struct tdm_message *message);
    /* The members of "capture", for rig_start() and each rig_edit(), and what takes its packets. */
    const char *capture;
    bool (*recorder)(void *context, const uint8_t *body, uint32_t len);
    tdm_route_fn *route;                  /* likewise */
    bool stalled;                         /* workers leave their rings alone */
    uint64_t hung;                        /* a bit for each one that alone does so */
    bool output_full;                     /* the host refuses every frame */
    unsigned lose_requests, lose_answers; /* the switch loses the next so many */
    unsigned switch_takes; /* at most so many from the front end in a turn, unless 0 */
    unsigned reloads;      /* of the engines' rules */
    struct frame replacement, injection;
    uint64_t offloaded; /* packets that tallies have told of */

    /* For a test to read. */
    struct tdm_chain *chain; /* the first shard */
    unsigned input_count, output_count, request_count;
    struct rig_output outputs[RIG_LOG_MAX];
    struct rig_request requests[RIG_LOG_MAX];
    unsigned messages[UINT8_MAX + 1]; /* by kind: those carried to and from workers */
    unsigned tapped_count;            /* frames on a path that has no worker */
    struct frame tapped[RIG_LOG_MAX];
} rig;

struct rig_inspect {
    bool ids, fail_open, no_metadata, rings;
    unsigned workers, window; /* 1 and 256 if zero */
};

json_t *rig_inspect_step(struct rig_inspect options);
#define INSPECT(...) rig_inspect_step((struct rig_inspect){__VA_ARGS__})

/* Takes the steps, from inside to outside, and returns once the workers are up. */
#define rig_start(...) rig_start_steps((json_t *[]){__VA_ARGS__, NULL})
void rig_start_steps(json_t *const *steps);
enum { RIG_FLOWS = 256 };

/* A step from JSON that has ' for ", and one with more members. */
__attribute__((format(printf, 1, 2))) json_t *rig_step(const char *format, ...);
json_t *rig_with(json_t *step, const char *members);

/* Changes to these steps, and to their workers. Returns NULL, or why the chain refused. */
#define rig_edit(...) rig_edit_steps((json_t *[]){__VA_ARGS__, NULL})
const char *rig_edit_steps(json_t *const *steps);

struct tdm_chain *rig_shard(unsigned index);
unsigned rig_shard_of(enum tdm_side side, struct frame frame);

/* Puts a new worker in the place of the first one. */
void rig_restart_worker(void);

/* Sends one frame and settles. It must leave, alone. */
struct frame rig_pass(enum tdm_side side, struct frame frame);

static inline struct rig_output rig_last(void)
{
    assert_true(rig.output_count > 0);
    return rig.outputs[rig.output_count - 1];
}

/* Gives frames to the chain as one burst, and moves no message. */
void rig_input_burst(enum tdm_side side, const struct frame *frames, unsigned count);
void rig_input(enum tdm_side side, struct frame frame);

/* Carries messages to the workers and their answers back, once or until none moves. */
bool rig_turn(void);
void rig_settle(void);

/* Moves the machine's clock, settling every 10 ms; and moves the traffic's clock. */
void rig_wait_ms(unsigned ms);
void rig_age(uint32_t seconds);

/* Moves the machine's clock alone. */
void rig_tick_ms(unsigned ms);

/* Gives the chain a message as if from a worker. The first moves no message. */
void rig_post(struct tdm_header header, struct frame body);
void rig_forge(struct tdm_header header, struct frame body);

/* Sends one frame and settles. "out" if it alone left, unchanged; the reason if it alone was
 * dropped; "kept" if nothing happened; or else "other". */
const char *rig_send(enum tdm_side side, struct frame frame);

/* The same. A frame that is expected to be dropped is also traced: see drop_audit.h. */
const char *rig_send_expecting(enum tdm_side side, struct frame frame, const char *fate);
#define expect_fate(side, frame, fate)                                                             \
    assert_string_equal(rig_send_expecting(side, frame, fate), fate)

/* A number or a truth value in the chain's report, such as "steps.0.inspected": in one
 * shard's, and the sum of all. */
uint64_t rig_shard_count(unsigned shard, const char *path);
uint64_t rig_count(const char *path);
#define expect_count(path, count) assert_int_equal(rig_count(path), count)

/* The tags of all frames that have left, in order. */
#define expect_order(...)                                                                          \
    do {                                                                                           \
        const uint32_t tags_[] = {__VA_ARGS__};                                                    \
        assert_int_equal(rig.output_count, COUNT(tags_));                                          \
        for (size_t i_ = 0; i_ < COUNT(tags_); i_++)                                               \
            assert_int_equal(rig.outputs[i_].tag, tags_[i_]);                                      \
    } while (0)

/* Ends every test: each frame that came in or was made has left or been counted, the host has
 * heard of each once, the drop log agrees with the counters, and every mbuf is back in its pool. */
int rig_stop(void **unused_state);
#define RIG_TEST(test) cmocka_unit_test_teardown(test, rig_stop)

/* For tests of a cluster: `rig` and every function here are about this member from now on. Each has
 * its own chain, workers and clocks, and all but the first log no drops. */
enum { RIG_MEMBERS = 3 };
void rig_use(unsigned member);

/* In place of rig_stop(), which it calls for each member that runs. */
int rig_stop_members(void **unused_state);
#define MEMBERS_TEST(test) cmocka_unit_test_teardown(test, rig_stop_members)

/* A cmocka group set-up, in place of eal_start(). */
int rig_setup(void **unused_state);

/* As `tandem block` does. 0 seconds lift the block. */
void rig_block(const char *address, uint32_t for_seconds);
