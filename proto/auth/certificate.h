/*
 * A certificate is a chain of claims, each signed by the key of the one before. It starts at a
 * site's own key:
 *
 *     site -> operator                                the site's founder
 *     site or operator -> invitation -> member        everyone else
 *     operator -> local login -> invitation -> user   an account on the broker's machine
 *
 * A certificate names its site by key, so it can be checked anywhere without asking the broker.
 */
#pragma once

#include "proto/auth/keys.h"

enum {
    CERTIFICATE_MOST_CLAIMS = 32
};

/* What a certificate says about its holder. */
struct identity {
    Claim *site, *holder;
    Claim *issuer;  /* the claim before the holder's */
    Claim *inviter; /* the last operator in the chain before the holder, or NULL */
    bool is_local;  /* the holder joined by local login, and not by an operator's invitation */
};

/* Checks every claim and signature. The caller must decide whether to trust the site. */
bool certificate_verify(struct arena *arena, const Certificate *certificate, struct identity *out,
                        struct error *error);
/* Reads a certificate that was verified before it was stored, without checking its signatures. */
bool certificate_read(struct arena *arena, const Certificate *certificate, struct identity *out,
                      struct error *error);
/* Returns the issuer's certificate with one more claim. Pass NULL as `issuer` to start a chain. */
Certificate *certificate_extend(struct arena *arena, const Certificate *issuer,
                                const struct keys *issuer_keys, const Claim *claim);
/* The claim borrows `name` and `keys`. */
Claim claim_make(Role role, const char *name, const struct keys *keys);
/* Returns whether the holder is a user or an operator, and not a worker or an invitation. */
bool identity_is_person(const struct identity *identity);
const char *role_name(Role role);
