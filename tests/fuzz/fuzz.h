/*
 * What the harnesses share. A harness is a file fuzz_NAME.c that defines fuzz_seeds and fuzz_one,
 * and its name in meson.build. The same input must always take the same path.
 */
#pragma once

#include "base/error.h"
#include "proto/model/codec.h"

/* Gives the inputs to start from, through the seed_ functions. */
void fuzz_seeds(struct arena *arena);
/* The arena is freed after each input. */
void fuzz_one(struct arena *arena, blob input);

void seed_bytes(blob bytes);
void seed_text(const char *text);

/* Gives a file in fuzz_folder() this content, in memory, and returns its path. */
const char *fuzz_file(const char *name, blob content);
const char *fuzz_folder(void);
/* Takes up to `size` bytes off the front. */
blob fuzz_take(blob *input, size_t size);
uint64_t fuzz_take_number(blob *input, size_t size);

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

/* Passes on a parser's verdict. A refusal must give a reason, which is then cleared. */
static inline bool accepted(bool verdict, struct error *error)
{
    REQUIRE(verdict || *error->text);
    *error->text = '\0';
    return verdict;
}
