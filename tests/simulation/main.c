/*
 * Runs the simulation for a range of seeds. Each seed has a period with its own mix of faults, and
 * then one without any, in which every job must end.
 */
#include <inttypes.h>
#include <signal.h>

#include "base/log.h"
#include "base/parse/flags.h"
#include "base/parse/units.h"
#include "broker/service/nodes.h"
#include "tests/simulation/world.h"

#define FAULT_PERIOD_US (300 * SECOND_US)
#define LONGEST_RECOVERY_US (3 * 3600 * SECOND_US)
#define REVIEW_US (20 * SECOND_US)
enum {
    MOST_STEPS = 1000000,
    REPLAY_EVERY = 50,
    SEEDS_FOR_ALL_EVENTS = 200
};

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
    else
        check_broker();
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

        for (struct machine *each = world.machines; each < world.machines + world.machine_count;
             each++)
            next_us = earlier(earlier(next_us, machine_next_us(each)),
                              each->worker ? actor_next_us(&each->actor) : each->returns_us);
        for (struct person *person = world.people; person < world.people + MOST_USERS; person++)
            next_us = earlier(next_us, actor_next_us(&person->actor));
        world.now_us = MAX(world.now_us + 1, next_us);
        step_broker();
        for (uint32_t i = 0; i < world.machine_count; i++)
            step_machine(&world.machines[i]);
        for (struct person *person = world.people; person < world.people + MOST_USERS; person++)
            if (is_due(&person->actor))
                person_step(person);
        if (++*steps > MOST_STEPS)
            violation("the grid takes too many steps");
    }
}

/* Does what people would do in the end: resumes the nodes, and releases the jobs. */
static void resume_and_release(void)
{
    struct core *core = world.broker->core;

    world.current = &world.broker_actor;
    TREE_EACH (node, &core->cluster.nodes, struct node, in_cluster)
        if (*node->record->drained_by)
            nodes_set_drain(world.broker, node, NULL, NULL, clock_wall_us());
    TREE_EACH (submission, &core->submissions, struct submission, in_core)
        for (uint32_t i = 0; i < submission->job_count; i++)
            core_control(core, &submission->jobs[i], ACTION__ACTION_RELEASE, "", clock_wall_us());
    for (struct task *task = world.tasks; task < world.tasks + world.task_count; task++)
        task->is_restored = false;
    actor_wake(&world.broker_actor, world.now_us);
}

static void invent_world(uint64_t seed, bool verbose)
{
    static const uint32_t rates[] = {0, 0, 2, 20};
    struct error error;

    world = (struct world){.seed = seed, .random = seed * 0x9e3779b97f4a7c15U, .verbose = verbose};
    config_load(NULL, &world.config, &error);
    world.config.rules.lease_s = chance_below(4) ? 30 + chance_below(30) : 0;
    rules_invent();
    world.config.keep_s = chance_below(3) ? 0 : 60;
    world.machine_count = 1 + chance_below(MOST_MACHINES);
    world.lost = rates[chance_below(ARRAY_LEN(rates))];
    world.doubled = rates[chance_below(ARRAY_LEN(rates))];
    world.late = rates[chance_below(ARRAY_LEN(rates))];
    grid_create();
}

static void end_world(void)
{
    for (struct person *person = world.people; person < world.people + MOST_USERS; person++)
        connection_free(&person->connection);
    for (uint32_t i = 0; i < world.machine_count; i++) {
        worker_crash(&world.machines[i]);
        machine_free(&world.machines[i]);
    }
    broker_crash(true);
    network_free();
    disks_erase(NULL);
    buffer_free(&world.backup);
    rules_free(&world.config.rules);
    arena_free(&world.arena);
}

/* Returns a hash of every frame and its time. */
static uint64_t run_seed(uint64_t seed, bool verbose)
{
    uint64_t steps = 0;

    invent_world(seed, verbose);

    uint32_t kinds = chance_below(1 << 16) | 1U << chance_below(16),
             faults_in_ten = 1 + chance_below(4);

    while (world.now_us < FAULT_PERIOD_US) {
        run_until(world.now_us + chance_us(chance_below(2) ? 100 * MILLISECOND_US : 8 * SECOND_US),
                  &steps);
        fault_restore_if_due();
        if (chance_below(10) < faults_in_ten)
            fault_inject(kinds);
        else if (!chance_below(30))
            rules_change();
        else
            person_decide(&world.people[chance_below(MOST_USERS)]);
    }
    world.faults_are_over = true;
    world.broker_actor.acts_until_crash = 0;
    for (uint32_t i = 0; i < world.machine_count; i++)
        world.machines[i].actor.acts_until_crash = 0;
    do {
        if (world.broker)
            resume_and_release();
        run_until(world.now_us + REVIEW_US, &steps);
        if (world.broker && world.now_us > FAULT_PERIOD_US + LONGEST_RECOVERY_US)
            violation("the faults have stopped, and %" PRIu64 " jobs never end",
                      world.broker->core->unfinished);
    } while (!check_all_ended());
    check_broker();
    check_outcomes();
    check_ledger();
    end_world();
    return world.trace;
}

static bool disk_is_full(void)
{
    return world.now_us < world.current->disk_full_until_us;
}

static void name_the_seed(int signal_number)
{
    violation("it crashed with signal %d", signal_number); /* NOLINT(bugprone-signal-handler) */
}

int main(int argc, char **argv)
{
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
                                         "COMPLETED",
                                         "FAILED",
                                         "CANCELLED",
                                         "TIMEOUT",
                                         "NODE_FAIL"};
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
    disk_faults = (struct disk_faults){actor_acts, disk_is_full};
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
