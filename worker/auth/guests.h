/*
 * Guest accounts: a uid of its own for each stranger, from a range that the machine does not use.
 * None is given twice, since files could outlive their guest. The state's file `guests` lists them.
 */
#pragma once

#include "base/arena.h"
#include "worker/auth/local_account.h"

struct guests {
    uint32_t first, last; /* 0 if there are none */
    const char *state, *scratch;
};

/* FIRST-LAST. */
bool guests_parse(const char *text, struct guests *guests, struct error *error);
/* Whether this user has a uid or could be given one. It gives none. */
bool guests_have_room(const struct guests *guests, struct arena *arena, const char *full_name);
/* Makes its home folder too. */
bool guests_take(const struct guests *guests, struct arena *arena, const char *full_name,
                 struct account *account, struct error *error);
