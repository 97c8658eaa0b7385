/*
 * Makes up each site's rules and loans, and writes them as its operator would. What they allow is
 * worked out here from their meaning, without the broker's or the worker's code.
 */
#include "broker/db/members.h"
#include "broker/db/stored_rules.h"
#include "proto/auth/site_policy.h"
#include "tests/simulation/world.h"

enum {
    /* Simulated time starts at 08:00. */
    FIRST_MINUTE = 8 * 60
};

static bool sometimes(uint32_t one_in)
{
    return !world.restrictions_are_lifted && !chance_below(one_in);
}

/* Every site's file has the grid's keys, which must have an effect only in the first site's. */
static void write_grid(struct buffer *text, const struct member_site *site,
                       const struct rule_set *rules)
{
    static const char *const policies[] = {"ordinal",    "ordinal", "ordinal-gpus", "fcfs",
                                           "sjf",        "edf",     "priority",     "round-robin",
                                           "fair-share", "wfq"};
    static const char *const placements[] = {"min-min",     "qos-min-min", "balanced-min-min",
                                             "ga-adaptive", "ga-linear",   "ga-quantum"};
    static const char *const backfills[] = {"easy", "predictive", "off"};

    buffer_printf(text, "[grid]\npolicy = %s\n", policies[chance_below(ARRAY_LEN(policies))]);
    buffer_printf(text, "placement = %s\n", placements[chance_below(ARRAY_LEN(placements))]);
    buffer_printf(text, "backfill = %s\n", backfills[chance_below(ARRAY_LEN(backfills))]);
    buffer_printf(text, "preempt_grace = %us\nprepaid = %s\n", 1 + chance_below(20),
                  rules->is_prepaid ? "yes" : "no");
    buffer_printf(text, "keep_finished = %s\n", world.keep_s || site->number ? "60s" : "none");
    if (world.lease_s)
        buffer_printf(text, "requeue_after = %us\n", world.lease_s);
    else
        buffer_printf(text, "requeue_after = none\n");
}

static void write_qos(struct buffer *text, const struct rule_set *rules)
{
    buffer_printf(text, "[qos high]\npriority = 1\n[qos normal]\npriority = 0\n");
    if (rules->most_running)
        buffer_printf(text, "max_running_per_user = %u\n", rules->most_running);
    if (rules->most_gpus)
        buffer_printf(text, "max_gpus_per_user = %u\n", rules->most_gpus);
    if (rules->most_time_s)
        buffer_printf(text, "max_time = %us\n", rules->most_time_s);
    if (rules->only_user)
        buffer_printf(text, "users = %s\n", rules->only_user->actor.name);
}

static void write_partition(struct buffer *text, const char *name, const char *nodes, int64_t price)
{
    buffer_printf(text, "[partition %s]\nnodes = %s\nprice = %d.%06d\n", name, nodes,
                  (int)(price / MONEY_UNIT), (int)(price % MONEY_UNIT));
    if (chance_below(3))
        buffer_printf(text, "cpus_per_gpu = %u\n", 1 + chance_below(2));
}

void rules_invent(struct member_site *site)
{
    struct rule_set *rules = &site->rules[site->rules_count++];
    struct buffer text = {0};

    rules->first_price = chance_below(8) ? chance_below(100 * MONEY_UNIT) : 0;
    rules->other_price = chance_below(100 * MONEY_UNIT);
    rules->is_prepaid = sometimes(6);
    if (site->has_qos) {
        rules->most_running = sometimes(2) ? 1 + chance_below(3) : 0;
        rules->most_gpus = sometimes(4) ? 1 + chance_below(3) : 0;
        rules->most_time_s = sometimes(6) ? 30 + chance_below(60) : 0;
        rules->only_user = sometimes(12) ? &world.people[chance_below(MOST_USERS)] : NULL;
    }
    write_grid(&text, site, rules);
    write_partition(&text, "first", site->first_machine->actor.name, rules->first_price);
    write_partition(&text, "others", "all", rules->other_price);
    if (site->has_qos)
        write_qos(&text, rules);
    if (site->has_group)
        buffer_printf(&text, "[group team]\nmembers = %s\n", world.people[0].actor.name);
    rules->text = arena_strdup(&world.arena, buffer_text(&text));
    buffer_free(&text);
}

char *rules_name(const struct member_site *site)
{
    return arena_printf(&world.arena, "%u.ini", site->rules_count - 1);
}

const struct rule_set *rules_in_force(const struct member_site *site)
{
    struct arena arena = {0};
    const SiteRules *stored = stored_rules_load(world.broker->store, &arena, site->name);
    const struct rule_set *rules = &site->rules[strtoul(stored->origin, NULL, 10)];

    arena_free(&arena);
    return rules;
}

static struct loan_terms loan_invent(const struct member_site *lender,
                                     const struct member_site *borrower)
{
    const struct machine *machine = &world.machines[chance_below(world.machine_count)];
    const struct person *user = &world.people[chance_below(MOST_USERS)];
    struct loan_terms loan = {.is_given = !sometimes(4)};

    loan.is_for_preemptible = sometimes(8);
    loan.is_for_a100 = sometimes(10);
    loan.gpus = sometimes(4) ? 1 + chance_below(3) : 0;
    loan.only_machine = machine->site == lender && sometimes(3) ? machine : NULL;
    loan.only_user = user->site == borrower && sometimes(3) ? user : NULL;
    if (sometimes(6)) {
        loan.opens_minute = FIRST_MINUTE + chance_below(3);
        loan.closes_minute = loan.opens_minute + 1 + chance_below(4);
    }
    return loan;
}

void policy_invent(struct member_site *site)
{
    struct policy_version *policy = &site->policies[site->policy_count++];
    bool is_first = policy == site->policies;

    EACH_SITE (other) {
        struct loan_terms *loan = &policy->loans[other->number];

        if (!is_first)
            *loan = policy[-1].loans[other->number];
        if (other == site || (!is_first && sometimes(3)))
            continue;

        bool was_given = loan->is_given;

        *loan = loan_invent(site, other);
        if (was_given && !world.restrictions_are_lifted)
            count_event(loan->is_given ? "loans changed" : "loans withdrawn");
    }
    EACH_MACHINE (machine)
        policy->revoked |= (unsigned)(machine->site == site && machine->is_revoked)
                           << (machine - world.machines);
}

static Loan *loan_write(const struct loan_terms *terms, const struct member_site *borrower)
{
    ARENA_NEW(&world.arena, Loan, loan, LOAN__INIT);

    loan->site = (char *)borrower->name;
    loan->site_key = key_blob(borrower->keys.public);
    loan->preemptible_only = terms->is_for_preemptible;
    loan->gpu_model = terms->is_for_a100 ? "a100" : "";
    loan->gpus = terms->gpus;
    loan->nodes = terms->only_machine ? (char *)terms->only_machine->actor.name : "";
    loan->users = terms->only_user ? terms->only_user->member.identity.holder->name : "";
    if (terms->closes_minute)
        loan->hours = arena_printf(&world.arena, "%02u:%02u-%02u:%02u", terms->opens_minute / 60,
                                   terms->opens_minute % 60, terms->closes_minute / 60,
                                   terms->closes_minute % 60);
    return loan;
}

SignedSitePolicy *policy_sign(const struct member_site *site)
{
    const struct policy_version *last = &site->policies[site->policy_count - 1];
    const struct member *signer = &site->admin->member;
    ARENA_NEW(&world.arena, SignedSitePolicy, signed_policy, SIGNED_SITE_POLICY__INIT);
    SitePolicy policy = SITE_POLICY__INIT;
    RevokedKey *revoked[MOST_MACHINES];
    Loan *loans[MOST_SITES];

    policy.broker_key = key_blob(world.broker_keys.public);
    policy.version = site->policy_count;
    policy.follows = policy.version - 1;
    policy.loans = loans;
    policy.revoked = revoked;
    EACH_SITE (other)
        if (last->loans[other->number].is_given)
            loans[policy.n_loans++] = loan_write(&last->loans[other->number], other);
    EACH_MACHINE (machine) {
        ARENA_NEW(&world.arena, RevokedKey, key, REVOKED_KEY__INIT);

        key->key = key_blob(machine->member.keys.public);
        key->transport_key = key_blob(machine->member.keys.transport_public);
        if (last->revoked >> (machine - world.machines) & 1)
            revoked[policy.n_revoked++] = key;
    }
    signed_policy->site_policy =
        signed_make(&world.arena, &signer->keys, PURPOSE_SITE_POLICY, &policy);
    signed_policy->signer = signer->membership->certificate;
    return signed_policy;
}

const struct policy_version *policy_in_force(const struct member_site *site)
{
    struct arena arena = {0};
    const SiteRecord *stored = site_load(world.broker->store, &arena, site->name);
    uint64_t version = site_policy_read(&arena, stored->site_policy)->version;

    arena_free(&arena);
    return &site->policies[version - 1];
}

const char *account_at(const struct member_site *site, const struct person *user)
{
    if (site->has_group && user == world.people)
        return "team";
    return user->site == site ? user->member.identity.holder->name : user->actor.name;
}

int64_t rules_price(const struct rule_set *rules, const struct machine *machine)
{
    return machine == machine->site->first_machine ? rules->first_price : rules->other_price;
}

bool rules_admit(const struct rule_set *rules, const struct task *task)
{
    return task->is_high || ((!rules->only_user || rules->only_user == task->owner) &&
                             (!rules->most_gpus || task->gpus <= rules->most_gpus) &&
                             (!rules->most_time_s || task->limit_s <= rules->most_time_s));
}

bool loan_admits(const struct loan_terms *loan, const struct machine *machine,
                 const struct task *task)
{
    return loan->is_given && (!loan->is_for_preemptible || task->is_preemptible) &&
           (!loan->is_for_a100 || (task->gpus && machine->has_driver)) &&
           (!loan->gpus || task->gpus <= loan->gpus) &&
           (!loan->only_machine || loan->only_machine == machine) &&
           (!loan->only_user || loan->only_user == task->owner);
}
