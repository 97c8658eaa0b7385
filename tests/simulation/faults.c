/* The faults that the simulation injects, and what operators do about them. */
#include <utlist.h>

#include "base/log.h"
#include "broker/service/effects.h"
#include "broker/service/nodes.h"
#include "tests/simulation/world.h"

static int64_t a_while_from_now_us(void)
{
    return world.now_us + chance_us(chance_below(2) ? 10 * SECOND_US : 120 * SECOND_US);
}

static struct actor *worker_or_broker(struct machine *machine)
{
    return chance_below(3) ? &machine->actor : &world.broker_actor;
}

static void crash_broker(struct machine *machine)
{
    (void)machine;
    if (world.broker)
        broker_crash(chance_below(2));
}

static void crash_worker(struct machine *machine)
{
    if (machine->worker)
        worker_crash(machine);
}

/* The actor crashes between any two of its commits, sends and launches. */
static void crash_in_a_step(struct machine *machine)
{
    struct actor *actor = worker_or_broker(machine);

    if (actor->running)
        actor->acts_until_crash = 1 + (int)chance_below(12);
}

static void cut_power(struct machine *machine)
{
    crash_worker(machine);
    log_line("loses power");
    machine_power_off(machine);
    machine->returns_us = a_while_from_now_us();
}

static void cut_network(struct machine *machine)
{
    worker_or_broker(machine)->cut_until_us = a_while_from_now_us();
}

/* A job on the machine is made to run long enough that it is frozen, and perhaps replaced. */
static void cut_for_longer_than_a_lease(struct machine *machine)
{
    VEC_EACH (process, machine->processes) {
        struct task *task = (*process)->task;
        int64_t lease_us = (*process)->lease_s * SECOND_US;

        if (!(*process)->live || !lease_us || task->ran_to_its_end || task->starts > 1)
            continue;
        task->run_us = MAX(task->run_us, world.now_us - (*process)->started_us + lease_us);
        machine->actor.cut_until_us = world.now_us + lease_us * 3 / 2 + chance_us(lease_us);
        return;
    }
}

static void stall(struct machine *machine)
{
    struct actor *actor = worker_or_broker(machine);

    if (actor->running)
        actor->stalled_until_us = a_while_from_now_us();
}

static void fill_disk(struct machine *machine)
{
    worker_or_broker(machine)->disk_full_until_us = a_while_from_now_us();
}

static void set_clock(struct machine *machine)
{
    machine->actor.wall_offset_us += ((int64_t)chance_below(3) - 1) * 3600 * SECOND_US;
    world.broker_actor.wall_offset_us += chance_below(2) * 3600 * SECOND_US;
}

static void break_card(struct machine *machine)
{
    machine->dead_until_us[chance_below(MOST_GPUS)] = a_while_from_now_us();
}

static void take_card(struct machine *machine)
{
    uint32_t card = chance_below(MOST_GPUS);

    machine->foreign_from_us[card] = world.now_us;
    machine->foreign_until_us[card] = a_while_from_now_us();
}

static void hang_driver(struct machine *machine)
{
    machine->driver_hangs_until_us = a_while_from_now_us();
}

static void fail_launches(struct machine *machine)
{
    machine->launches_fail_until_us = a_while_from_now_us();
}

/* Returns the machine's node if the broker could take a command about it now, or else NULL. */
static const struct node *node_of(const struct machine *machine)
{
    world.current = &world.broker_actor;
    if (!world.broker || world.now_us < world.broker_actor.stalled_until_us)
        return NULL;
    actor_wake(&world.broker_actor, world.now_us);
    return cluster_node(&world.broker->core->cluster, machine->node_id);
}

static void drain_or_resume(struct machine *machine)
{
    const struct node *node = node_of(machine);

    if (node)
        nodes_set_drain(world.broker, node, *node->record->drained_by ? NULL : "operator", "",
                        clock_wall_us());
}

/*
 * The broker trusts an operator, so this one is wrong only where that cannot make a job run twice.
 */
static void declare_lost(struct machine *machine)
{
    const struct node *node = node_of(machine);
    const struct allocation *allocation;

    if (!node || node->reachable || world.broker->core->unreconciled_nodes)
        return;
    DL_FOREACH (node->allocations, allocation)
        if (machine->powered && allocation->run->job->attempts < allocation->run->job->max_attempts)
            return;
    DL_FOREACH (node->allocations, allocation)
        EACH_TASK (task)
            task->was_declared_lost |= task->id == allocation->run->job->id || !task->id;
    log_line("node %s is declared lost", node->name);
    count_event("nodes declared lost");
    core_lose_node(world.broker->core, node->id, "operator", clock_wall_us());
    broker_apply(world.broker);
}

static void back_up_or_restore(struct machine *machine)
{
    /* A backup is good only while the nodes remember what came after it. */
    if (world.keep_s)
        return;
    if (world.backup.len && chance_below(2)) {
        grid_restore();
    } else if (node_of(machine)) {
        store_commit(world.broker->store);
        if (!world.broker_actor.has_crashed)
            grid_back_up();
        /*
         * Cut the node off, so that the backup shows jobs on it that are frozen and have since
         * moved.
         */
        if (world.backup.len && chance_below(2))
            world.restore_us = machine->actor.cut_until_us = world.now_us + 100 * SECOND_US;
    }
}

void fault_restore_if_due(void)
{
    if (!world.restore_us || world.now_us + 10 * SECOND_US < world.restore_us)
        return;
    world.restore_us = 0;
    grid_restore();
}

/* A fault does more on a machine that has jobs, so such a machine is likelier. */
static struct machine *choose_machine(void)
{
    struct machine *machine = &world.machines[chance_below(world.machine_count)];

    for (int tries = 0; tries < 3 && !machine->processes.len && !machine->stagers.len; tries++)
        machine = &world.machines[chance_below(world.machine_count)];
    return machine;
}

void fault_inject(uint32_t kinds)
{
    static const struct {
        const char *name;
        void (*inject)(struct machine *machine);
    } faults[] = {
        {"a broker crash", crash_broker},
        {"a worker crash", crash_worker},
        {"a crash within a step", crash_in_a_step},
        {"a power cut", cut_power},
        {"a cut link", cut_network},
        {"a cut that outlasts a lease", cut_for_longer_than_a_lease},
        {"a stall", stall},
        {"a full disk", fill_disk},
        {"a clock jump", set_clock},
        {"a dead card", break_card},
        {"a foreign process", take_card},
        {"a hanging driver", hang_driver},
        {"failing launches", fail_launches},
        {"a killed supervisor", machine_kill_supervisor},
        {"a killed stager", stagers_kill_one},
        {"a drain or resume", drain_or_resume},
        {"a lost node", declare_lost},
        {"a backup or restore", back_up_or_restore},
    };
    _Static_assert(ARRAY_LEN(faults) == FAULT_KINDS, "a seed has a bit for each kind");
    struct machine *machine = choose_machine();
    uint32_t kind = chance_below(ARRAY_LEN(faults));

    while (!(kinds >> kind & 1))
        kind = chance_below(ARRAY_LEN(faults));
    world.current = &machine->actor;
    log_line("-- %s", faults[kind].name);
    count_event("faults");
    faults[kind].inject(machine);
}
