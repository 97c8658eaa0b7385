/* Makes up the grid's sites and members, and writes them into the broker's empty store. */
#include "broker/db/members.h"
#include "broker/db/meta.h"
#include "broker/db/stored_rules.h"
#include "tests/simulation/world.h"

struct setup {
    struct store *store;
    Grid *grid;
    Counters counters;
};

static struct actor actor_make(const char *name)
{
    return (struct actor){.name = name,
                          .wake_us = NEVER_US,
                          .booted_us = -1000 * SECOND_US,
                          .drift_ppm = (int64_t)chance_below(40001) - 20000};
}

/* The operator has founded the site, and everyone else has had an invitation of their own. */
static void certify(const struct setup *setup, const struct member_site *site,
                    struct member *member, Role role, const char *name)
{
    struct arena *arena = &world.arena;
    ARENA_NEW(arena, Membership, membership, MEMBERSHIP__INIT);
    const Certificate *issuer = site->certificate;
    struct keys issuer_keys = site->keys;
    struct error error;

    if (role != ROLE__ROLE_OPERATOR) {
        keys_generate(&issuer_keys);

        Claim invitation = claim_make(role, name, &issuer_keys);

        invitation.invitation = true;
        invitation.uses = 1;
        issuer = certificate_extend(arena, site->admin->member.membership->certificate,
                                    &site->admin->member.keys, &invitation);
    }
    keys_generate(&member->keys);

    Claim claim = claim_make(role, name, &member->keys);

    membership->grid = setup->grid;
    membership->certificate = certificate_extend(arena, issuer, &issuer_keys, &claim);
    member->membership = membership;
    if (!certificate_verify(arena, membership->certificate, &member->identity, &error))
        violation("%s", error.text);
}

/* Returns the member's id. */
static uint32_t enrol(struct setup *setup, const struct member_site *site,
                      const struct member *member)
{
    Claim *claim = member->identity.holder;
    Principal principal = PRINCIPAL__INIT;

    principal.id = ++setup->counters.last_member_id;
    principal.claim = claim;
    principal.site = (char *)site->name;
    principal.certificate = member->membership->certificate;
    if (site->number)
        principal.full_name = arena_printf(&world.arena, "%s@%s", claim->name, site->name);
    if (claim->role != ROLE__ROLE_USER)
        principal.key_grant = grant_secret(&world.arena, claim->transport_key,
                                           site->admin->member.keyring->site_secrets[0]);
    member_add(setup->store, &principal);
    return principal.id;
}

static void person_init(const struct setup *setup, struct person *person, struct member_site *site,
                        Role role, const char *name)
{
    person->site = site;
    person->actor = actor_make(arena_printf(&world.arena, "%s@%s", name, site->name));
    person->actor.running = true;
    certify(setup, site, &person->member, role, name);
    call_init(&person->call, &person->member);
}

static void found_site(struct setup *setup, struct member_site *site)
{
    static const char *const names[MOST_SITES] = {"b", "a", "c"};
    struct key_change change;

    site->number = (uint32_t)(site - world.sites);
    site->name = names[site->number % MOST_SITES];
    site->admin = &world.people[MOST_USERS + site->number];
    site->first_machine = &world.machines[site->number];
    site->has_qos = chance_below(4) != 0;
    site->has_group = !chance_below(3);
    keys_generate(&site->keys);

    Claim claim = claim_make(ROLE__ROLE_SITE, site->name, &site->keys);
    struct member *founder = &site->admin->member;

    site->certificate = certificate_extend(&world.arena, NULL, &site->keys, &claim);
    person_init(setup, site->admin, site, ROLE__ROLE_OPERATOR, "admin");
    key_change_found(founder, &world.arena, clock_wall_us(), &change);
    founder->sealing_key = change.message->sealing_key;
    founder->keyring = change.keyring;
    enrol(setup, site, founder);
}

static void add_machine(struct setup *setup, struct machine *machine)
{
    uint32_t number = (uint32_t)(machine - world.machines);
    struct member_site *site =
        &world.sites[number < world.site_count ? number : chance_below(world.site_count)];

    machine->site = site;
    machine->actor = actor_make(arena_printf(&world.arena, "node%u", number));
    /* A node whose clock is wrong hands back most jobs that come under a loan with hours. */
    if (chance_below(2))
        machine->actor.wall_offset_us = ((int64_t)chance_below(27) - 13) * HOUR_US;
    certify(setup, site, &machine->member, ROLE__ROLE_WORKER, machine->actor.name);
    machine->node_id = enrol(setup, site, &machine->member);
    machine->gpu_count = machine == site->first_machine ? MOST_GPUS : chance_below(MOST_GPUS + 1);
    machine->cpus = 4 + 4 * chance_below(2);
    machine->mem_mib = MACHINE_MEM_MIB;
    machine->has_driver = machine->gpu_count && chance_below(2);
    machine->powered = true;
}

/* Each site has a user0, so that a name without its site would be mistaken for another. */
static void add_user(struct setup *setup, uint32_t number)
{
    struct person *user = &world.people[number];

    person_init(setup, user, &world.sites[number % world.site_count], ROLE__ROLE_USER,
                arena_printf(&world.arena, "user%u", number / world.site_count));
    enrol(setup, user->site, &user->member);
    for (size_t i = 0; i < FILE_SETS_PER_USER; i++)
        user->file_sets[i].index = keyed_hash(user->member.keys.seed, "files", &i, sizeof(i));
}

static void save_site(const struct setup *setup, struct member_site *site)
{
    SealingKeyRecord key = SEALING_KEY_RECORD__INIT;
    SiteRecord record = SITE_RECORD__INIT;

    rules_invent(site);
    policy_invent(site);
    key.newest = (SignedSealingKey *)site->admin->member.sealing_key;
    key.revision = 1;
    record.key = key_blob(site->keys.public);
    record.is_invited = site->number > 0;
    record.site_policy = policy_sign(site);
    record.sealing_key = sealing_key_read(&world.arena, key.newest)->key;
    site_save(setup->store, site->name, &record);
    store_save(setup->store, TABLE_SEALING_KEYS, key_of_text(site->name), &key);
    stored_rules_save(setup->store, site->name, site->rules[0].text, rules_name(site), "");
}

void grid_create(void)
{
    ARENA_NEW(&world.arena, Grid, grid, GRID__INIT);
    struct setup setup = {.grid = grid, .counters = COUNTERS__INIT};

    world.broker_actor = actor_make("broker");
    world.current = &world.broker_actor;
    setup.store = store_open(BROKER_DISK, &broker_schema, NULL);
    stored_rules_begin(setup.store);
    keys_generate(&world.broker_keys);
    grid->address = "127.0.0.1:1";
    grid->broker_key = key_blob(world.broker_keys.public);
    grid->broker_transport_key = key_blob(world.broker_keys.transport_public);
    EACH_SITE (site)
        found_site(&setup, site);
    EACH_MACHINE (machine)
        add_machine(&setup, machine);
    for (uint32_t i = 0; i < MOST_USERS; i++)
        add_user(&setup, i);
    EACH_SITE (site)
        save_site(&setup, site);
    meta_save_counters(setup.store, &setup.counters);
    store_commit(setup.store);
}
