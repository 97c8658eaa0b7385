/*
 * The balances of accounts (accounts.c), and what jobs cost (prices.c). Each site keeps accounts of
 * its own, under the grid's full names, and an attempt is paid from one at the site that runs it.
 */
#pragma once

#include "broker/core/fit/fit_query.h"
#include "broker/core/model/state.h"

/* Returns the partition, QoS, account, time limit and price of an attempt in this allocation. */
Terms billing_terms(const struct job *job, const struct allocation *allocation);
/*
 * A run's cost counts against its account from billing_open until billing_close, although it is
 * charged only at its end.
 */
void billing_open(struct core *core, struct run *run);
void billing_close(struct run *run);
void billing_free(struct core *core);
/* Whether the site is prepaid, and the account that would pay for the job there has nothing left.
 */
bool billing_is_out_of_funds(struct core *core, const struct site *site,
                             const struct fit_query *query);
/* Returns the account that would pay for the job at the site. */
struct billing_account *billing_payer(struct core *core, const struct site *site,
                                      const struct fit_query *query);

/* Returns the account, and creates it if it is new. */
struct billing_account *billing_account(struct core *core, const struct site *site,
                                        const char *name);

void billing_set_balance(struct core *core, const struct site *site, const char *name,
                         int64_t balance);

/* Finds the range of what the request would cost. Fails if no node or partition would take it. */
bool billing_quote(struct core *core, const struct user *user, struct resource_request *request,
                   Quote *quote, struct error *error);

/* Returns what the account's running jobs have cost so far. */
int64_t billing_account_accruing(const struct billing_account *account, int64_t now_us);
