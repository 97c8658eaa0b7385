/* Changes to users, accounts, loans and reservations. */
#include "broker/core/core.h"
#include "broker/core/fit/accounts.h"
#include "broker/core/fit/lending.h"
#include "broker/core/fit/reservations.h"
#include "broker/core/queue/queue.h"

void core_set_loans(struct core *core, const char *lender, Loan *const *loans, size_t count)
{
    lending_set_loans(core, lender, loans, count);
}

bool core_plan_reservation(const struct core *core, struct arena *arena, const char *site,
                           const ReservationRequest *request, Reservation *reservation,
                           struct error *error)
{
    return reservations_plan(core, arena, site, request, reservation, error);
}

void core_add_reservation(struct core *core, const Reservation *terms)
{
    reservations_add(core, terms);
}

bool core_drop_reservation(struct core *core, const char *name)
{
    return reservations_drop(core, name);
}

void core_set_balance(struct core *core, const char *site, const char *name, int64_t balance)
{
    billing_set_balance(core, sites_get(&core->cluster.sites, site), name, balance);
}

void core_open_account(struct core *core, const char *site, const char *name)
{
    billing_account(core, sites_get(&core->cluster.sites, site), name);
}

void core_set_user_local(struct core *core, uint32_t user_id, bool is_local)
{
    queue_user(&core->queue, user_id)->is_local = is_local;
}

void core_set_user_site(struct core *core, uint32_t user_id, const char *site)
{
    queue_user(&core->queue, user_id)->site = sites_get(&core->cluster.sites, site);
}
