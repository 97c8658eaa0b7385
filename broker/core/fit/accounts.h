/* Accounts, and the terms under which an attempt starts. */
#pragma once

#include "broker/core/fit/fit_query.h"
#include "broker/core/model/state.h"

Terms billing_terms(const struct core *core, const struct job *job,
                    const struct allocation *allocation);
/* A run's cost counts against its account from its start, though it is charged at its end. */
void billing_open(struct core *core, struct run *run);
void billing_close(struct run *run);
void billing_free(struct core *core);
/* Whether the grid is prepaid and the job's account has nothing left. */
bool billing_is_out_of_funds(struct core *core, const struct job *job, int64_t now_us);
const char *billing_account_name(const struct core *core, const struct job *job);

struct billing_account *billing_account(struct core *core, const char *name);

int64_t billing_post(struct core *core, const char *name, int64_t amount);

bool billing_quote(struct core *core, struct resource_request *request, Quote *quote,
                   struct error *error);

/* What its running jobs have cost so far. */
int64_t billing_account_accruing(const struct billing_account *account, int64_t now_us);
