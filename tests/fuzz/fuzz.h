/*
 * What the fuzzing harnesses share. To add a harness, write a file fuzz_NAME.c that defines
 * fuzz_seeds and fuzz_one, and add NAME to meson.build. The same input must always take the same
 * path through the code.
 */
#pragma once

#include "base/error.h"
#include "proto/model/codec.h"

/* Produces the inputs that the fuzzer starts from, by calling seed_bytes and seed_text. */
void fuzz_seeds(struct arena *arena);
/* Tests one input. The arena is freed afterwards. */
void fuzz_one(struct arena *arena, blob input);

void seed_bytes(blob bytes);
void seed_text(const char *text);

/* Puts this content in an in-memory file in fuzz_folder(), and returns the file's path. */
const char *fuzz_file(const char *name, blob content);
const char *fuzz_folder(void);
/* Removes up to `size` bytes from the front of the input, and returns them. */
blob fuzz_take(blob *input, size_t size);
uint64_t fuzz_take_number(blob *input, size_t size);

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

/* Returns a parser's result. If that is false, it requires an error text, and then clears it. */
static inline bool accepted(bool verdict, struct error *error)
{
    REQUIRE(verdict || *error->text);
    *error->text = '\0';
    return verdict;
}
