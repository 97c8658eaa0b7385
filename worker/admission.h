/* Whether to run what the broker sent. Nothing in an assignment is believed without its proof. */
#pragma once

#include "proto/job_spec.h"
#include "proto/wire.pb-c.h"
#include "worker/accounts.h"

enum {
    ADMISSION_CACHE_SIZE = 32
};

/* A user whose certificate held. Further tasks of the last request need no verification. */
struct vouched {
    struct hash certificate, last_request;
    int64_t until_us; /* accounts change, so it does not last */
    struct arena arena;
    const Claim *user;
    struct account account;
};

struct admission {
    const struct member *worker;
    struct account_rules rules;
    struct vouched cache[ADMISSION_CACHE_SIZE];
};

/* Good until the next admission_check. */
struct admitted {
    const JobSpec *spec;
    const JobContext *context;
    const Claim *user;
    const struct account *account;
    bool in_batch;
};

/* ENDING_NONE if the job may run; otherwise how it ends, with the cause in `error`. */
Ending admission_check(struct admission *admission, struct arena *arena,
                       const Assignment *assignment, struct admitted *out, struct error *error);
void admission_free(struct admission *admission);
