/* What the libFuzzer targets share. tests/integration/fuzz gives them seeds and runs them. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "link/header.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

/* A block of exactly that length, so that ASan sees any access past its end. */
static inline uint8_t *fuzz_copy(const uint8_t *data, size_t size)
{
    uint8_t *copy = malloc(size);
    REQUIRE(copy);
    return memcpy(copy, data, size);
}

/* One chain lasts through all inputs. Its configuration is the file in TANDEM_FUZZ_CHAIN. */
void fuzz_chain_frame(const uint8_t *frame, uint32_t len, enum tdm_side side);

/* Gives it a message from the workers' port. Its number counts back from the newest request's. */
void fuzz_chain_answer(struct tdm_header header, const uint8_t *body, uint32_t len);

/* Lets time pass, and checks that the chain holds no more packets than its queues can. */
void fuzz_chain_turn(unsigned ms);
