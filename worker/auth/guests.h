/*
 * Guest accounts (--guests): each user without an account gets a uid of their own, from a range
 * that the machine does not use. No uid is given twice, since a guest's files could outlive them.
 * The file `guests` in the worker's state folder lists the uids that have been given.
 */
#pragma once

#include "base/arena.h"
#include "worker/auth/local_account.h"

struct guests {
    uint32_t first, last;        /* both 0 without --guests */
    const char *state, *scratch; /* the worker's folders; the homes are in the second */
};

/* Parses the range FIRST-LAST. */
bool guests_parse(const char *text, struct guests *guests, struct error *error);
/* Returns whether this user has a uid or could be given one. It does not give one. */
bool guests_have_room(const struct guests *guests, struct arena *arena, const char *full_name);
/* Replaces the sites' names in the file `guests` with what `resolve` gives for them. */
bool guests_pin(const struct guests *guests, site_resolver *resolve, void *context,
                struct error *error);
/* Finds the user's uid or gives them one, and makes their home folder. */
bool guests_get_account(const struct guests *guests, struct arena *arena, const char *full_name,
                        struct account *account, struct error *error);
