/*
 * Runs the simulation for a range of seeds. Each seed has a period with its own mix of faults, and
 * then one without any, in which every job must end.
 */
#include <inttypes.h>
#include <signal.h>

#include "base/log.h"
#include "base/parse/flags.h"
#include "base/parse/units.h"
#include "tests/simulation/world.h"

#define SHORTEST_FAULT_PERIOD_US (200 * SECOND_US)
#define LONGEST_FAULT_PERIOD_US (300 * SECOND_US)
#define LONGEST_RECOVERY_US (3 * 3600 * SECOND_US)
#define REVIEW_US (20 * SECOND_US)
enum {
    MOST_STEPS = 1000000,
    REPLAY_EVERY = 50,
    SEEDS_FOR_ALL_EVENTS = 200
};

/* Each of these must happen in a run of SEEDS_FOR_ALL_EVENTS seeds. */
static const char *const events[] = {"frames lost",
                                     "frames doubled",
                                     "frames delayed",
                                     "messages doubled",
                                     "leases that ran out",
                                     "jobs frozen",
                                     "frozen jobs that went on",
                                     "frozen jobs that were ended",
                                     "supervisors killed",
                                     "nodes declared lost",
                                     "restores",
                                     "reloads",
                                     "preemptions",
                                     "jobs that had waited for others",
                                     "jobs that started again",
                                     "jobs learned from their nodes",
                                     "jobs started at their own site among several",
                                     "jobs started on loan",
                                     "jobs started on a loan with terms",
                                     "jobs started on a loan with hours",
                                     "jobs started at a limit of their site",
                                     "jobs started on prepaid credit",
                                     "jobs that allow any site",
                                     "submissions refused",
                                     "jobs that waited until restrictions were lifted",
                                     "jobs that ran elsewhere while a site was closed to them",
                                     "loans changed",
                                     "loans withdrawn",
                                     "credits",
                                     "charges to a site's own users",
                                     "charges to borrowers",
                                     "workers revoked",
                                     "new sealing keys",
                                     "jobs sealed to a later key",
                                     "jobs started with their files",
                                     "holds released",
                                     "slow transfers",
                                     "broken transfers",
                                     "repeated uploads",
                                     "downloads onto a full disk",
                                     "uploads onto a full disk",
                                     "stagers killed",
                                     "outputs delivered",
                                     "outputs delivered by a retry",
                                     "outputs fetched",
                                     "COMPLETED",
                                     "FAILED",
                                     "CANCELLED",
                                     "TIMEOUT",
                                     "NODE_FAIL"};

static int64_t actor_next_us(const struct actor *actor)
{
    if (!actor->running)
        return NEVER_US;

    int64_t network_us = network_next_us(actor);

    return MAX(MIN(actor->wake_us, network_us), actor->stalled_until_us);
}

static bool is_due(struct actor *actor)
{
    world.current = actor;
    if (actor_next_us(actor) > world.now_us)
        return false;
    actor->wake_us = NEVER_US;
    return true;
}

static void step_broker(void)
{
    struct actor *actor = &world.broker_actor;

    if (!world.broker && world.now_us >= world.broker_returns_us)
        broker_boot();
    if (!is_due(actor))
        return;
    actor_wake(actor, world_time_of(actor, broker_step(world.broker, NULL)));
    if (actor->has_crashed)
        broker_crash(true);
    else if (world.broker_has_changed)
        check_broker();
    world.broker_has_changed = false;
}

static void step_machine(struct machine *machine)
{
    struct actor *actor = &machine->actor;

    world.current = actor;
    machine_advance(machine);
    if (!machine->worker && world.now_us >= machine->returns_us)
        worker_boot(machine);
    if (!is_due(actor))
        return;
    stagers_step(machine);
    actor_wake(actor, world_time_of(actor, worker_step(machine->worker)));
    if (actor->has_crashed)
        worker_crash(machine);
}

static int64_t earlier(int64_t a_us, int64_t b_us)
{
    return MIN(a_us, b_us);
}

static void run_until(int64_t until_us, uint64_t *steps)
{
    while (world.now_us < until_us) {
        int64_t next_us = earlier(until_us, world.broker ? actor_next_us(&world.broker_actor)
                                                         : world.broker_returns_us);

        EACH_MACHINE (each)
            next_us = earlier(earlier(next_us, machine_next_us(each)),
                              each->worker ? actor_next_us(&each->actor) : each->returns_us);
        EACH_PERSON (person)
            if (person->call.request)
                next_us = earlier(next_us, actor_next_us(&person->actor));
        world.now_us = MAX(world.now_us + 1, next_us);
        step_broker();
        for (uint32_t i = 0; i < world.machine_count; i++)
            step_machine(&world.machines[i]);
        EACH_PERSON (person)
            if (person->call.request && is_due(&person->actor))
                person_step(person);
        if (++*steps > MOST_STEPS)
            violation("the grid takes too many steps");
    }
}

static void invent_world(uint64_t seed, bool verbose)
{
    static const uint32_t rates[] = {0, 0, 2, 20};

    world = (struct world){.seed = seed, .random = seed * 0x9e3779b97f4a7c15U, .verbose = verbose};
    world.lease_s = chance_below(4) ? 30 + chance_below(30) : 0;
    world.fault_period_us =
        SHORTEST_FAULT_PERIOD_US + chance_us(LONGEST_FAULT_PERIOD_US - SHORTEST_FAULT_PERIOD_US);
    world.most_tasks = (uint32_t)(MOST_TASKS * world.fault_period_us / LONGEST_FAULT_PERIOD_US);
    world.keep_s = chance_below(3) ? 0 : 60;
    world.site_count = 1 + chance_below(MOST_SITES);
    world.machine_count = world.site_count + chance_below(MOST_MACHINES - world.site_count + 1);
    world.people_count = MOST_USERS + world.site_count;
    world.lost = rates[chance_below(ARRAY_LEN(rates))];
    world.doubled = rates[chance_below(ARRAY_LEN(rates))];
    world.late = rates[chance_below(ARRAY_LEN(rates))];
    grid_create();
}

static void end_world(void)
{
    EACH_PERSON (person) {
        connection_free(&person->call.connection);
        arena_free(&person->member.arena);
    }
    for (uint32_t i = 0; i < world.machine_count; i++) {
        worker_crash(&world.machines[i]);
        machine_free(&world.machines[i]);
    }
    broker_crash(true);
    network_free();
    disks_erase(NULL);
    buffer_free(&world.backup);
    disk_erase();
    filestore_erase();
    VEC_FREE(world.dispatches);
    arena_free(&world.arena);
}

/* Returns a hash of every frame and its time. */
static uint64_t run_seed(uint64_t seed, bool verbose)
{
    uint64_t steps = 0;

    invent_world(seed, verbose);

    uint32_t kinds = chance_below(1 << FAULT_KINDS) | 1U << chance_below(FAULT_KINDS),
             faults_in_ten = 1 + chance_below(4);

    while (world.now_us < world.fault_period_us) {
        run_until(world.now_us + chance_us(chance_below(2) ? 100 * MILLISECOND_US : 8 * SECOND_US),
                  &steps);
        check_withdrawn_loans();
        fault_restore_if_due();
        if (chance_below(10) < faults_in_ten)
            fault_inject(kinds);
        else if (!chance_below(8))
            operator_decide(world.sites[chance_below(world.site_count)].admin);
        else
            user_decide(&world.people[chance_below(MOST_USERS)]);
    }
    world.faults_are_over = true;
    world.broker_actor.acts_until_crash = 0;
    for (uint32_t i = 0; i < world.machine_count; i++)
        world.machines[i].actor.acts_until_crash = 0;
    do {
        if (world.broker)
            recovery_review();
        run_until(world.now_us + REVIEW_US, &steps);
        if (world.broker && world.now_us > world.fault_period_us + LONGEST_RECOVERY_US)
            recovery_give_up();
    } while (!recovery_is_complete());
    check_broker();
    check_outcomes();
    check_ledgers();
    check_secrets();
    end_world();
    return world.trace;
}

static bool lives_to_commit(void)
{
    if (!actor_acts())
        return false;
    if (world.current == &world.broker_actor && world.broker && world.broker->core) {
        world.broker_has_changed = true;
        dispatches_note();
    }
    return true;
}

static void name_the_seed(int signal_number)
{
    violation("it crashed with signal %d", signal_number); /* NOLINT(bugprone-signal-handler) */
}

int main(int argc, char **argv)
{
    static const struct flag flags[] = {
        {"from", 0, "SEED", "the first seed (1)"},
        {"replay", 0, "SEED", "run one seed, and print all that happens"}};
    static const struct usage usage = {
        "simulate", "COUNT | --replay SEED", "Run a grid through seeded faults.", "simulate 300",
        flags,      ARRAY_LEN(flags)};
    const char *values[ARRAY_LEN(flags)] = {"1"};
    struct operands words = flags_parse(&usage, argc, argv, values, 0, 1);
    const char *replay = values[1], *from = replay ? replay : values[0];
    uint64_t first, count = 1;
    struct error error;

    if (!parse_number(from, 0, UINT32_MAX, &first, &error) ||
        (words.count && !parse_number(words.words[0], 1, UINT32_MAX, &count, &error)))
        die("%s", error.text);
    signal(SIGABRT, name_the_seed);
    disk_faults = (struct disk_faults){lives_to_commit, disk_is_full};
    crypto_start();
    for (uint64_t seed = first; seed < first + count; seed++) {
        uint64_t trace = run_seed(seed, replay != NULL);

        if (seed % REPLAY_EVERY == 0 && !replay && run_seed(seed, false) != trace)
            violation("it does not replay exactly");
    }
    if (count >= SEEDS_FOR_ALL_EVENTS)
        event_counts_require(events, ARRAY_LEN(events));
    event_counts_print();
    printf("%" PRIu64 " passed, 0 failed\n", count);
    return EXIT_SUCCESS;
}
