/* Sets up the simulated grid, and starts, crashes, backs up and restores its programs. */
#include "base/log.h"
#include "broker/db/members.h"
#include "broker/db/meta.h"
#include "broker/db/restore.h"
#include "broker/recover.h"
#include "store/backup.h"
#include "tests/simulation/world.h"

#define BROKER_DISK "broker"

struct setup {
    struct store *store;
    struct keys site_keys, invitation_keys;
    Certificate *site;
    Grid *grid;
    Counters counters;
};

static uint32_t add_member(struct setup *setup, struct member *member, Role role, const char *name)
{
    struct arena *arena = &world.arena;
    ARENA_NEW(arena, Membership, membership, MEMBERSHIP__INIT);
    Principal principal = PRINCIPAL__INIT;
    Claim invitation = claim_make(role, name, &setup->invitation_keys);
    struct error error;

    keys_generate(&member->keys);
    invitation.invitation = true;

    Claim claim = claim_make(role, name, &member->keys);

    membership->grid = setup->grid;
    membership->certificate = certificate_extend(
        arena, certificate_extend(arena, setup->site, &setup->site_keys, &invitation),
        &setup->invitation_keys, &claim);
    member->membership = membership;
    if (!certificate_verify(arena, membership->certificate, &member->identity, &error))
        violation("%s", error.text);
    principal.id = ++setup->counters.last_member_id;
    principal.claim = &claim;
    principal.site = "home";
    principal.certificate = membership->certificate;
    store_save(setup->store, TABLE_PRINCIPALS, key_of_bytes(claim.transport_key), &principal);
    store_put(setup->store, TABLE_MEMBERS, key_of_id(principal.id), claim.transport_key);
    return principal.id;
}

static struct actor actor_make(const char *name)
{
    return (struct actor){.name = name,
                          .wake_us = NEVER_US,
                          .booted_us = -1000 * SECOND_US,
                          .drift_ppm = (int64_t)chance_below(40001) - 20000};
}

static void add_machine(struct setup *setup, struct machine *machine)
{
    const char *name = arena_printf(&world.arena, "node%d", (int)(machine - world.machines));

    machine->actor = actor_make(name);
    machine->actor.wall_offset_us = ((int64_t)chance_below(27) - 13) * 3600 * SECOND_US;
    machine->node_id = add_member(setup, &machine->member, ROLE__ROLE_WORKER, name);
    /* The first machine is large enough for every job. */
    machine->gpu_count = machine == world.machines ? MOST_GPUS : chance_below(MOST_GPUS + 1);
    machine->cpus = 4 + 4 * chance_below(2);
    machine->mem_mib = MACHINE_MEM_MIB;
    machine->has_driver = machine->gpu_count && chance_below(2);
    machine->powered = true;
}

void grid_create(void)
{
    ARENA_NEW(&world.arena, Grid, grid, GRID__INIT);
    struct setup setup = {.grid = grid, .counters = COUNTERS__INIT};

    world.broker_actor = actor_make("broker");
    world.current = &world.broker_actor;
    setup.store = store_open(BROKER_DISK, &broker_schema, NULL);
    keys_generate(&world.broker_keys);
    keys_generate(&setup.site_keys);
    keys_generate(&setup.invitation_keys);
    grid->address = "127.0.0.1:1";
    grid->broker_key = key_blob(world.broker_keys.public);
    grid->broker_transport_key = key_blob(world.broker_keys.transport_public);

    Claim site = claim_make(ROLE__ROLE_SITE, "home", &setup.site_keys);
    SiteRecord record = SITE_RECORD__INIT;

    record.key = site.key;
    site_save(setup.store, "home", &record);
    setup.site = certificate_extend(&world.arena, NULL, &setup.site_keys, &site);
    for (uint32_t i = 0; i < world.machine_count; i++)
        add_machine(&setup, &world.machines[i]);
    for (struct person *person = world.people; person < world.people + MOST_USERS; person++) {
        person->actor =
            actor_make(arena_printf(&world.arena, "user%d", (int)(person - world.people)));
        person->actor.running = true;
        add_member(&setup, &person->member, ROLE__ROLE_USER, person->actor.name);
        connection_init(&person->connection, &person->member.keys, grid);
    }
    meta_save_counters(setup.store, &setup.counters);
    store_commit(setup.store);
}

static void actor_boot(struct actor *actor)
{
    world.current = actor;
    actor->running = true;
    actor->wake_us = world.now_us;
    log_line("starts");
}

static void actor_end(struct actor *actor)
{
    world.current = actor;
    actor->has_crashed = false;
    log_line("dies");
    actor->running = false;
    actor->acts_until_crash = 0;
    actor->stalled_until_us = 0;
}

void broker_boot(void)
{
    actor_boot(&world.broker_actor);
    world.broker = xcalloc(1, sizeof(*world.broker));
    *world.broker = (struct broker){.keys = world.broker_keys,
                                    .config = world.config,
                                    .address = "127.0.0.1:1",
                                    .store = store_open(BROKER_DISK, &broker_schema, NULL)};
    broker_recover(world.broker);
}

void broker_crash(bool told)
{
    actor_end(&world.broker_actor);
    broker_free(world.broker);
    store_close(world.broker->store);
    free(world.broker);
    world.broker = NULL;
    network_drop_broker(told);
    world.broker_returns_us =
        world.now_us + chance_us(chance_below(4) ? 5 * SECOND_US : 90 * SECOND_US);
}

static void declare_gpus(struct machine *machine, Inventory *inventory)
{
    inventory->gpus = ARENA_ARRAY(&machine->arena, Gpu *, MOST_GPUS);
    for (uint32_t i = 0; i < machine->gpu_count; i++) {
        ARENA_NEW(&machine->arena, Gpu, gpu, GPU__INIT);

        gpu->uuid = (char *)machine_gpu_uuid(machine, i);
        gpu->model = "l40";
        gpu->index = i;
        inventory->gpus[inventory->n_gpus++] = gpu;
    }
}

void worker_boot(struct machine *machine)
{
    struct worker *worker = machine->worker = xcalloc(1, sizeof(*worker));

    if (!machine->powered) {
        machine->powered = true;
        machine->boots++;
        machine->actor.booted_us = world.now_us - SECOND_US;
        machine->mem_mib -= chance_below(8);
    }
    actor_boot(&machine->actor);
    worker->member = machine->member;
    worker->ready_fd = -1;
    inventory__init(&worker->inventory);
    worker->inventory.cpus = machine->cpus;
    worker->inventory.mem_mib = machine->mem_mib;
    worker->gpus.uses_driver = machine->has_driver;
    worker->gpus.probe_client.deadline_us = NEVER_US;
    if (!machine->has_driver)
        declare_gpus(machine, &worker->inventory);
    worker->attempt_store = attempt_store_open(machine->actor.name, NULL);
    supervisors_open(&worker->supervisors, "", NULL, NULL);
    /* The real load average would make a seed differ from run to run. */
    worker->health.ignores_load = true;
    worker_start(worker);
}

void worker_crash(struct machine *machine)
{
    actor_end(&machine->actor);
    worker_stop(machine->worker);
    store_close(machine->worker->attempt_store);
    arena_free(&machine->arena);
    free(machine->worker);
    machine->worker = NULL;
    machine->returns_us =
        world.now_us + chance_us(chance_below(4) ? 5 * SECOND_US : 90 * SECOND_US);
}

void grid_back_up(void)
{
    BackupHeader header = BACKUP_HEADER__INIT;
    struct backup_writer writer;
    struct error error;

    log_line("a backup is taken");
    header.broker_seed = key_blob(world.broker_keys.seed);
    buffer_free(&world.backup);
    backup_start(&writer, world.broker->store, &broker_schema, &header, &world.backup);
    while (writer.snapshot)
        backup_continue(&writer, &world.backup, &error);
    for (struct task *task = world.tasks; task < world.tasks + MOST_TASKS; task++)
        task->is_newer_than_backup = !task->id;
}

void grid_restore(void)
{
    RestoreRecord restore;
    Counters counters;
    struct error error;

    if (world.broker)
        broker_crash(true);
    world.current = &world.broker_actor;
    log_line("its store is replaced by the backup");
    count_event("restores");
    meta_load(store_open(BROKER_DISK, &broker_schema, NULL), &counters, &restore);
    disks_erase(BROKER_DISK);

    struct store *store = store_open(BROKER_DISK, &broker_schema, NULL);

    if (!backup_load(blob_of(world.backup.data, world.backup.len), store, &broker_schema, &error))
        violation("%s", error.text);
    restore_begin_epoch(store, (struct restore_floor){counters.last_job_id, restore.epoch},
                        clock_wall_us());
    for (struct task *task = world.tasks; task < world.tasks + world.task_count; task++) {
        task->may_be_gone |= task->is_newer_than_backup;
        task->final_state = JOB_STATE__PENDING;
        task->is_restored = true;
    }
    world.was_restored = true;
    /* A real client would have given up long before an operator restored the broker. */
    for (struct person *person = world.people; person < world.people + MOST_USERS; person++)
        person_give_up(person);
}
