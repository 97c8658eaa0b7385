/* Starts, crashes, backs up and restores the simulated grid's programs. */
#include <unistd.h>

#include "base/log.h"
#include "broker/db/meta.h"
#include "broker/db/restore.h"
#include "broker/recover.h"
#include "store/backup.h"
#include "tests/simulation/world.h"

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
                                    .config = config_default(),
                                    .filestore = filestore_start(),
                                    .address = "127.0.0.1:1",
                                    .store = store_open(BROKER_DISK, &broker_schema, NULL)};
    broker_recover(world.broker);
    world.broker_has_changed = true;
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

/* Loads what an earlier worker process has saved, and opens what the worker's main would. */
static void open_state(struct machine *machine, struct worker *worker)
{
    struct member *member = &worker->member;
    struct error error;

    worker->state = disk_folder(&machine->actor);
    worker->staging.scratch = arena_printf(&machine->arena, "%s/scratch", worker->state.text);
    worker->staging.cache_mib = 1;
    if (!keyring_load(&member->arena, worker->state.text, &member->keyring, &error) ||
        !kept_sealing_key_load(&member->arena, worker->state.text, member->identity.site->key,
                               &member->sealing_key, &error) ||
        !staging_open(worker, &error))
        die("%s", error.text);
    worker->attempt_store = attempt_store_open(machine->actor.name, NULL);
    supervisors_open(&worker->supervisors, "", NULL, NULL);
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
    open_state(machine, worker);
    /* The real load average would make a seed differ from run to run. */
    worker->health.ignores_load = true;
    worker_start(worker);
}

void worker_crash(struct machine *machine)
{
    actor_end(&machine->actor);
    worker_stop(machine->worker);
    store_close(machine->worker->attempt_store);
    close(machine->worker->staging.epoll_fd);
    arena_free(&machine->worker->member.arena);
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
    EACH_TASK (task) {
        task->may_be_gone |= task->is_newer_than_backup;
        task->final_state = JOB_STATE__PENDING;
        task->is_restored = true;
    }
    world.was_restored = true;
    /* A real client would have given up long before an operator restored the broker. */
    EACH_PERSON (person)
        call_hang_up(&person->call);
}
