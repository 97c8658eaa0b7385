#include "broker/service/loans.h"

#include "broker/db/members.h"
#include "proto/auth/site_policy.h"
#include "store/broker_tables.h"

static void apply_loans(struct store *store, struct core *core, const char *lender,
                        const SiteRecord *site, struct arena *arena)
{
    SitePolicy *site_policy = site_policy_read(arena, site->site_policy);
    /* A site that is moving away starts no job. */
    bool is_closed = store_has(store, TABLE_CLOSURES, key_of_text(lender));
    size_t kept = 0;

    for (size_t i = 0; !is_closed && i < site_policy->n_loans; i++) {
        const SiteRecord *borrower = site_load(store, arena, site_policy->loans[i]->site);

        if (!borrower->revoked && blob_equal(borrower->key, site_policy->loans[i]->site_key))
            site_policy->loans[kept++] = site_policy->loans[i];
    }
    core_set_loans(core, lender, site_policy->loans, kept);
}

void loans_apply(struct broker *broker)
{
    for (struct scan at = scan_from(broker->store, TABLE_SITES, (struct key){0}); scan_next(&at);) {
        struct arena arena = {0};

        apply_loans(broker->store, broker->core, (const char *)at.key.bytes,
                    scan_load(&at, &arena, &site_record__descriptor), &arena);
        arena_free(&arena);
    }
}
