/* How many answers a worker may have on their way to the front end.
 *
 * The switch drops what finds a ring full, and all workers' answers may come through one ring. A
 * window of requests does not bound them, since a request may draw several. So each request tells
 * the worker its share of that ring. Now and then an answer asks for a receipt, which gives back
 * the credit for it, and for all earlier answers to the same shard. */
#pragma once

#include "base/clock.h"
#include "link/header.h"

/* Receipts that are this late, while requests still come, were lost with a switch or a front end.
 */
#define TDM_CREDIT_PATIENCE_NS (500 * TDM_MILLISECOND)

struct tdm_credit {
    unsigned limit; /* 0 is none: a front end of an earlier release sends no receipts */
    unsigned spent;
    unsigned unasked;      /* of those, the answers that no receipt is due for */
    uint64_t exhausted_ns; /* when a request first found none left, or 0 */
    /* The numbers of the latest answer, and of the latest to ask for a receipt and to get one. */
    struct tdm_credit_account {
        uint64_t sent, asked, received;
    } shards[TDM_HEADER_SHARDS];
    uint64_t written_off;
};

/* A random `first_number` keeps an earlier worker's receipts from matching. */
void tdm_credit_init(struct tdm_credit *credit, uint64_t first_number);

/* With no receipt due, as after the limit was lowered, one more answer must go to ask for it. */
static inline bool tdm_credit_is_left(const struct tdm_credit *credit)
{
    return credit->spent < credit->limit || credit->spent == credit->unasked || !credit->limit;
}

/* For an answer that is about to be sent. It may make the header ask for a receipt. */
void tdm_credit_spend(struct tdm_credit *credit, struct tdm_header *answer);

void tdm_credit_take_receipt(struct tdm_credit *credit, const struct tdm_header *receipt);

/* A request has come while answers wait for credit. */
void tdm_credit_note_waiting(struct tdm_credit *credit, uint64_t now_ns);
