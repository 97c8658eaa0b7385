/* Tries the input as the loans of a site policy, and as a worker's map of accounts. */
#include <string.h>

#include "base/clock.h"
#include "proto/auth/site_policy.h"
#include "proto/model/loan.h"
#include "tests/fuzz/samples.h"
#include "worker/auth/account_map.h"

static Loan sample_loan(void)
{
    Loan loan = LOAN__INIT;

    loan.site = "b";
    loan.site_key = key_blob(sample_keys(SAMPLE_SITE)->public);
    loan.nodes = "gpu[1-3]";
    loan.users = "ann,bob";
    loan.hours = "mon-fri 20:00-8, sat-sun";
    loan.utc_offset_s = -3600;
    return loan;
}

void fuzz_seeds(struct arena *arena)
{
    SitePolicy site_policy = SITE_POLICY__INIT;
    RevokedKey revoked = REVOKED_KEY__INIT;
    Loan loan = sample_loan();

    revoked.key = revoked.transport_key = loan.site_key;
    site_policy.loans = (Loan *[]){&loan};
    site_policy.revoked = (RevokedKey *[]){&revoked};
    site_policy.n_loans = site_policy.n_revoked = 1;
    seed_bytes(codec_pack(arena, &site_policy));
    seed_text("# who\nann@b = nobody\r\n*@c\tdaemon\nbob: nobody");
}

void fuzz_one(struct arena *arena, blob input)
{
    Signed sealed = {PROTOBUF_C_MESSAGE_INIT(&signed__descriptor), input};
    const SitePolicy *site_policy =
        site_policy_read(arena, &(SignedSitePolicy){.site_policy = &sealed});
    struct account_map map = {fuzz_file("map", input), .state = "/nonexistent"};
    struct error error = {0};

    for (size_t i = 0; i < site_policy->n_loans; i++) {
        const Loan *loan = site_policy->loans[i];

        if (!accepted(loan_validate(loan, &error), &error))
            continue;
        REQUIRE(loan_opening(loan, 1800000000 * SECOND_US).until_us > 1800000000 * SECOND_US);
        REQUIRE((*loan->users || loan_covers_user(loan, "ann@b")) &&
                (loan_covers_node(loan, "gpu2@b") || *loan->nodes));
    }
    if (accepted(account_map_read(&map, &error), &error))
        VEC_EACH (line, map.lines)
            REQUIRE(strcmp(line->account, "root") != 0 &&
                    account_map_find(&map, line->user, &(Claim){.name = (char *)line->site}, true));
    account_map_free(&map);
}
