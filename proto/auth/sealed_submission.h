/* Seals a whole submission to the sites that its jobs allow, and signs it. */
#pragma once

#include "proto/auth/job_request.h"
#include "proto/auth/member.h"

/* The sites that a submission may be sealed to. Only `home` has `keys`. */
struct sealing_sites {
    const Recipient *here; /* the site where it is submitted, which can unseal all of it */
    const Recipient *home; /* from a job's credential, if the user's site is another */
    Recipient **named;     /* at least the other sites that its jobs name */
    size_t named_count;
    Recipient **lenders; /* the other sites that a job without `sites` allows */
    size_t lender_count;
};

/*
 * `signer` is a user, or a job with the user's certificate, a delegated key and its pair keys. A
 * spec without `sites` gets those of `here` and `lenders`. Returns NULL on failure.
 */
Submission *submission_seal(struct arena *arena, const struct member *signer,
                            const struct submission_parts *parts, const struct sealing_sites *sites,
                            struct error *error);
