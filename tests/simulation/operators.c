/* Operators, who reload rules, change loans, give credit, revoke workers and change the key. */
#include <sodium.h>
#include <string.h>

#include "base/log.h"
#include "proto/model/ledger.h"
#include "tests/simulation/world.h"

/* The reply that the operator is working from. */
static const SiteKeys *holders;

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker chooses this name */
__typeof__(keys_ask) __wrap_keys_ask;

/* The real keys_ask would block, so the operator has asked its question beforehand. */
const SiteKeys *__wrap_keys_ask(struct connection *connection, struct arena *arena, KeyQuery *query,
                                struct error *error)
{
    (void)connection;
    (void)arena;
    (void)query;
    (void)error;
    return holders;
}

static void expect_done(struct person *admin, const struct answer *answer)
{
    if (answer->message->body_case == MESSAGE__BODY_REFUSAL)
        violation("%s is refused: %s", admin->actor.name, answer->message->refusal->text);
}

static void send_rules(struct person *admin)
{
    const struct member_site *site = admin->site;
    RulesFile file = RULES_FILE__INIT;

    file.name = rules_name(site);
    file.text = blob_of_text(site->rules[site->rules_count - 1].text);
    person_ask(admin, MESSAGE_OF(LOAD_RULES, load_rules, &file), (blob){0}, expect_done);
    log_line("loads %s", site->rules[site->rules_count - 1].text);
    count_event("reloads");
}

static void send_policy(struct person *admin)
{
    person_ask(admin, MESSAGE_OF(SITE_POLICY, site_policy, policy_sign(admin->site)), (blob){0},
               expect_done);
    log_line("sends version %u of its policy", admin->site->policy_count);
}

static void ask_for_holders(struct person *admin);

static void take_key_change(struct person *admin, const struct answer *answer)
{
    const KeyChange *change = admin->key_change.message;

    if (answer->message->body_case == MESSAGE__BODY_REFUSAL &&
        answer->message->refusal->keys_have_changed) {
        admin->key_plan.tries++;
        ask_for_holders(admin);
        return;
    }
    expect_done(admin, answer);
    key_change_keep(&admin->member, disk_folder(&admin->actor).text, &admin->key_change);
    if (change && change->sealing_key)
        count_event("new sealing keys");
    if (admin->key_plan.leaving_name)
        count_event("workers revoked");
}

/* A revocation and the key change that it calls for go in one request. */
static void change_keys(struct person *admin, const struct answer *answer)
{
    struct error error;

    expect_done(admin, answer);
    holders = codec_clone(&world.arena, answer->message->keys);
    admin->key_plan.now_us = clock_wall_us();
    if (!key_change_make(&admin->member, disk_folder(&admin->actor).text, &admin->call.connection,
                         &world.arena, &admin->key_plan, &admin->key_change, &error))
        violation("%s cannot change the key: %s", admin->actor.name, error.text);

    Message request = admin->key_plan.leaving_name
                          ? *MESSAGE_OF(SITE_POLICY, site_policy, policy_sign(admin->site))
                          : *EMPTY_MESSAGE(CHANGE_KEYS, change_keys);

    request.key_change = admin->key_change.message;
    person_ask(admin, &request, (blob){0}, take_key_change);
}

static void ask_for_holders(struct person *admin)
{
    KeyQuery query = KEY_QUERY__INIT;

    query.with_holders = true;
    query.report = member_key_report(&admin->member, &world.arena, (blob){0});
    query.report->proof = NULL;
    person_ask(admin, MESSAGE_OF(READ_KEYS, read_keys, &query), (blob){0}, change_keys);
}

/* Does what `gpool admin seal` does, or `gpool admin revoke` if a machine is leaving. */
static void seal_site(struct person *admin, const struct machine *leaving, bool is_new)
{
    struct key_plan *plan = &admin->key_plan;

    *plan = (struct key_plan){.is_new = is_new,
                              .leaving_name = leaving ? leaving->actor.name : NULL,
                              .leaving_role = ROLE__ROLE_WORKER};
    EACH_MACHINE (machine)
        if (machine->is_revoked && machine->site == admin->site)
            plan->revoked =
                key_set_union(&world.arena, plan->revoked, key_blob(machine->member.keys.public));
    ask_for_holders(admin);
    log_line("changes the key, and revokes %s", leaving ? leaving->actor.name : "nobody");
}

static void revoke_or_change_key(struct person *admin)
{
    struct machine *machine = &world.machines[chance_below(world.machine_count)];
    struct member_site *site = admin->site;

    if (machine->site != site || machine == site->first_machine || machine->is_revoked) {
        seal_site(admin, NULL, true);
        return;
    }
    machine->is_revoked = true;
    VEC_EACH (process, machine->processes)
        (*process)->task->was_declared_lost = true;
    policy_invent(site);
    seal_site(admin, machine, true);
}

static void take_credit(struct person *admin, const struct answer *answer)
{
    expect_done(admin, answer);
    admin->site->credit_confirmed[admin->credited - world.people] += admin->credit;
    count_event("credits");
}

/* A small credit is used up by the first job. A large one outlasts the run. */
static void give_credit(struct person *admin)
{
    uint32_t user = chance_below(MOST_USERS);
    uint8_t nonce[KEY_BYTES], signature[SIGNATURE_BYTES];
    CreditOrder order = CREDIT_ORDER__INIT;
    Credit credit = CREDIT__INIT;

    randombytes_buf(nonce, sizeof(nonce));
    admin->credited = &world.people[user];
    admin->credit = chance_below(2) ? LARGE_CREDIT : MONEY_UNIT / 100;
    admin->site->credit_sent[user] += admin->credit;
    order.broker_key = key_blob(world.broker_keys.public);
    order.account = credit.account = (char *)account_at(admin->site, admin->credited);
    order.amount = credit.amount = admin->credit;
    order.nonce = credit.nonce = key_blob(nonce);
    signature_make(signature, &admin->member.keys, PURPOSE_CREDIT,
                   codec_pack(&world.arena, &order));
    credit.signature = blob_of(signature, sizeof(signature));
    person_ask(admin, MESSAGE_OF(CREDIT, credit, &credit), (blob){0}, take_credit);
}

/* The last version of each is kept for lifting the restrictions. */
void operator_decide(struct person *admin)
{
    struct member_site *site = admin->site;
    uint32_t kind = chance_below(10);

    if (admin->call.request || MAX(site->rules_count, site->policy_count) >= MOST_VERSIONS - 1)
        return;
    if (kind < 3) {
        rules_invent(site);
        send_rules(admin);
    } else if (kind < 6 && world.site_count > 1) {
        policy_invent(site);
        send_policy(admin);
    } else if (kind < 9) {
        give_credit(admin);
    } else {
        revoke_or_change_key(admin);
    }
}

/* Returns whether a node says that it lacks the key, or the key is one that a revoked node has. */
static bool must_seal(const struct member_site *site)
{
    EACH_MACHINE (machine) {
        const struct node *node = cluster_node(&world.broker->core->cluster, machine->node_id);

        if (machine->site == site &&
            (machine->is_revoked ? machine_has_newest_key(machine)
                                 : node && strstr(node->condition->fault, "sealing key")))
            return true;
    }
    return false;
}

/* An operator whose own grant was lost in a restore is told to make a new key, and does so. */
void operator_repair(struct person *admin)
{
    const struct member_site *site = admin->site;

    if (admin->call.request)
        return;
    if (policy_in_force(site) != &site->policies[site->policy_count - 1])
        send_policy(admin);
    else if (rules_in_force(site) != &site->rules[site->rules_count - 1])
        send_rules(admin);
    else if (world.was_restored && must_seal(site))
        seal_site(admin, NULL, admin->key_change.lacks_key);
}
