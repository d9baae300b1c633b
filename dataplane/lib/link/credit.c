#include "link/credit.h"

void tdm_credit_init(struct tdm_credit *credit, uint64_t first_number)
{
    *credit = (struct tdm_credit){0};
    for (unsigned i = 0; i < TDM_HEADER_SHARDS; i++)
        credit->shards[i] = (struct tdm_credit_account){first_number, first_number, first_number};
}

void tdm_credit_spend(struct tdm_credit *credit, struct tdm_header *answer)
{
    if (!credit->limit)
        return;
    struct tdm_credit_account *account = &credit->shards[answer->shard];
    account->sent++;
    credit->spent++;
    if (++credit->unasked <= credit->limit / 2)
        return;
    credit->unasked -= (unsigned)(account->sent - account->asked);
    answer->flags |= TDM_H_WANT_RECEIPT;
    answer->time_ns = account->asked = account->sent;
}

void tdm_credit_take_receipt(struct tdm_credit *credit, const struct tdm_header *receipt)
{
    struct tdm_credit_account *account = &credit->shards[receipt->shard];
    uint64_t arrived = receipt->time_ns - account->received;
    if (arrived == 0 || arrived > account->asked - account->received)
        return;
    account->received = receipt->time_ns;
    credit->spent -= (unsigned)arrived;
    credit->exhausted_ns = 0;
}

void tdm_credit_note_waiting(struct tdm_credit *credit, uint64_t now_ns)
{
    if (!credit->exhausted_ns)
        credit->exhausted_ns = now_ns;
    if (now_ns - credit->exhausted_ns < TDM_CREDIT_PATIENCE_NS)
        return;
    for (unsigned i = 0; i < TDM_HEADER_SHARDS; i++)
        credit->shards[i].received = credit->shards[i].asked = credit->shards[i].sent;
    credit->spent = credit->unasked = 0;
    credit->exhausted_ns = 0;
    credit->written_off++;
}
