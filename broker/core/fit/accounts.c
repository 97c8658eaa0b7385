#include "broker/core/fit/accounts.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "broker/core/model/measured_time.h"
#include "broker/core/model/membership.h"
#include "proto/model/cost.h"

static int accounts_by_name(const struct tree_node *a, const struct tree_node *b)
{
    const struct billing_account *x = CONTAINER_OF(a, struct billing_account, in_core),
                                 *y = CONTAINER_OF(b, struct billing_account, in_core);

    return x->site == y->site ? strcmp(x->name, y->name) : strcmp(x->site->name, y->site->name);
}

struct billing_account *billing_account(struct core *core, const struct site *site,
                                        const char *name)
{
    struct billing_account probe = {site};

    snprintf(probe.name, sizeof(probe.name), "%s", name);

    struct billing_account *account =
        TREE_ITEM(tree_seek(&core->accounts, &probe.in_core, accounts_by_name),
                  struct billing_account, in_core);

    if (!account || accounts_by_name(&account->in_core, &probe.in_core) != 0) {
        account = xcalloc(1, sizeof(*account));
        *account = probe;
        tree_insert(&core->accounts, &account->in_core, accounts_by_name);
    }
    return account;
}

void billing_free(struct core *core)
{
    struct billing_account *account;

    while ((account = TREE_ITEM(tree_first(&core->accounts), struct billing_account, in_core))) {
        tree_remove(&core->accounts, &account->in_core);
        free(account);
    }
}

void billing_set_balance(struct core *core, const struct site *site, const char *name,
                         int64_t balance)
{
    billing_account(core, site, name)->balance = balance;
    core->changed = true;
}

int64_t billing_account_accruing(const struct billing_account *account, int64_t now_us)
{
    const struct run *run;
    int64_t amount = 0;

    DL_FOREACH2 (account->runs, run, next_in_account) {
        JobRecord record = measured_time_record(run, now_us);

        amount = MIN(amount + cost_until(&record, NEVER_US), MONEY_MOST);
    }
    return amount;
}

void billing_open(struct core *core, struct run *run)
{
    if (!cost_per_hour(run->record->terms))
        return;
    run->account = billing_account(core, run->node->site, run->record->terms->account);
    DL_APPEND2(run->account->runs, run, prev_in_account, next_in_account);
}

void billing_close(struct run *run)
{
    if (!run->account)
        return;
    DL_DELETE2(run->account->runs, run, prev_in_account, next_in_account);
    run->account->accrued_at_us = 0;
}

struct billing_account *billing_payer(struct core *core, const struct site *site,
                                      const struct fit_query *query)
{
    return billing_account(core, site,
                           user_account(query->user, site, query->request->wanted->account));
}

bool billing_is_out_of_funds(struct core *core, const struct site *site,
                             const struct fit_query *query)
{
    if (!site->rules->prepaid)
        return false;

    struct billing_account *account = billing_payer(core, site, query);
    int64_t now_us = query->now_us;

    /* The sum is cached, because a pass or a listing asks about many jobs at the same instant. */
    if (account->accrued_at_us != now_us) {
        account->accrued = billing_account_accruing(account, now_us);
        account->accrued_at_us = now_us;
    }
    return account->balance <= account->accrued;
}
