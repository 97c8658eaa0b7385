/*
 * A certificate is a chain of claims that starts at a site's own key:
 *
 *     site -> operator                          the site's founder
 *     site or operator -> invitation -> member  everyone else
 *     operator -> local door -> invitation -> user    an account on the broker's machine
 *
 * It names its site by key, so it can be checked anywhere without asking the broker.
 */
#pragma once

#include "proto/auth/keys.h"

enum {
    CERTIFICATE_MOST_CLAIMS = 32
};

struct identity {
    Claim *site, *holder;
    Claim *issuer;  /* the step before the holder */
    Claim *inviter; /* the operator nearest to the holder, or NULL */
    bool is_local;  /* the broker, and no operator, chose the holder */
};

/* Checks every step. Whether the site is one to trust is for the caller to decide. */
bool certificate_verify(struct arena *arena, const Certificate *certificate, struct identity *out,
                        struct error *error);
/* Reads one that was verified before it was stored, without checking signatures again. */
bool certificate_read(struct arena *arena, const Certificate *certificate, struct identity *out,
                      struct error *error);
/* `issuer` may be NULL, to start a chain. */
Certificate *certificate_extend(struct arena *arena, const Certificate *issuer,
                                const struct keys *issuer_keys, const Claim *claim);
/* The claim borrows `name` and `keys`. */
Claim claim_make(Role role, const char *name, const struct keys *keys);
/* Whether it is a member's, and a user's or an operator's. */
bool identity_is_person(const struct identity *identity);
const char *role_name(Role role);
