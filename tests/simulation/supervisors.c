/* Replaces a worker's pool of supervisors. machine.c runs the jobs that they are given. */
#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "base/log.h"
#include "tests/simulation/world.h"
#include "worker/exec/orphans.h"

static struct job_process *process_of(const struct supervisor *supervisor)
{
    return CONTAINER_OF(supervisor->status, struct job_process, status);
}

static struct supervisor *attach(struct supervisors *pool, struct job_process *process)
{
    struct supervisor *supervisor = process->supervisor = xcalloc(1, sizeof(*supervisor));

    supervisor->status = &process->status;
    supervisor->watch_fd = process->supervised ? 0 : -1;
    process->done = false;
    DL_APPEND(pool->all, supervisor);
    return supervisor;
}

bool supervisors_open(struct supervisors *pool, const char *state, const struct cgroups *cgroups,
                      struct error *error)
{
    (void)state;
    (void)cgroups;
    (void)error;
    VEC_EACH (process, machine_here()->processes)
        attach(pool, *process)->adopted = true;
    return true;
}

void supervisors_close(struct supervisors *pool)
{
    struct supervisor *each, *next;

    DL_FOREACH_SAFE (pool->all, each, next) {
        process_of(each)->supervisor = NULL;
        free(each);
    }
    pool->all = NULL;
}

void supervisors_drop_all(struct supervisors *pool)
{
    supervisors_close(pool);
}

struct supervisor *supervisors_find(const struct supervisors *pool, const AttemptId *id)
{
    struct supervisor *each;

    DL_FOREACH (pool->all, each)
        if (each->status->control.id.job_id == id->job_id &&
            each->status->control.id.epoch == id->epoch &&
            each->status->control.id.serial == id->serial)
            return each;
    return NULL;
}

/* Finds NAME=VALUE in a list of strings, and returns the value, or "0" if there is none. */
static const char *value_in(blob list, const char *name)
{
    const char *found = memmem(list.data, list.len, name, strlen(name));

    return found ? found + strlen(name) : "0";
}

struct supervisor *supervisors_launch(struct supervisors *pool, const AttemptId *id, blob spec,
                                      int64_t contact_us, struct error *error)
{
    struct machine *machine = machine_here();

    if (!actor_acts() || (world.now_us < machine->launches_fail_until_us && chance_below(2))) {
        error_set(error, "no supervisor starts");
        return NULL;
    }

    struct job_process *process = xcalloc(1, sizeof(*process));
    struct arena arena = {0};
    const LaunchSpec *unpacked = codec_unpack(&arena, &launch_spec__descriptor, spec);

    process->task =
        &world.tasks[strtoul(value_in(unpacked->arguments, "task="), NULL, 10) +
                     strtoul(value_in(unpacked->environment, "GPOOL_ARRAY_TASK_ID="), NULL, 10)];
    for (uint32_t i = 0; i < machine->gpu_count; i++)
        process->gpus |= (unsigned)(strstr(value_in(unpacked->environment, "GPOOL_GPU_UUIDS="),
                                           machine_gpu_uuid(machine, i)) != NULL)
                         << i;
    process->cpus = (uint32_t)strtoul(value_in(unpacked->environment, "GPOOL_CPUS="), NULL, 10);
    process->mem_mib = unpacked->mem_mib;
    process->lease_s = unpacked->lease_s;
    process->limit_s = unpacked->time_limit_s;
    process->status.control.id = (struct status_id){id->job_id, id->epoch, id->serial};
    process->status.control.contact_us = contact_us;
    process->supervised = true;
    process->kills_at_lease_end = !chance_below(4);
    process->starts_us = world.now_us + chance_us(50 * MILLISECOND_US);
    process->dispatch = dispatch_find(id->job_id, id->epoch, id->serial);
    process->task->was_declared_lost |= machine->is_revoked;
    check_launch(machine, process, unpacked);
    VEC_PUSH(machine->processes, process);
    arena_free(&arena);
    return attach(pool, process);
}

struct supervisor *supervisors_next_event(struct supervisors *pool)
{
    struct supervisor *each;

    DL_FOREACH (pool->all, each) {
        if (process_of(each)->done) {
            process_of(each)->done = false;
            each->watch_fd = -1;
            return each;
        }
    }
    return NULL;
}

void supervisors_release(struct supervisors *pool, struct supervisor *supervisor)
{
    struct job_process *process = process_of(supervisor);
    struct machine *machine = machine_here();

    DL_DELETE(pool->all, supervisor);
    free(supervisor);
    process->supervisor = NULL;
    if (world.current->has_crashed)
        return;
    if (process->live || process->supervised)
        violation("%s releases job %" PRIu64 " while it runs", machine->actor.name,
                  process->status.control.id.job_id);
    for (size_t i = machine->processes.len; i-- > 0;)
        if (machine->processes.items[i] == process)
            VEC_DROP(machine->processes, i);
    free(process);
}

void supervisors_trim(struct supervisors *pool)
{
    struct supervisor *each, *next;

    DL_FOREACH_SAFE (pool->all, each, next)
        if (!each->attempt)
            supervisors_release(pool, each);
}

void supervisors_add_note(const struct supervisors *pool, uint32_t uid, const char *path,
                          const char *line)
{
    (void)pool;
    log_line("uid %u adds to %s: %.*s", uid, path, (int)strcspn(line, "\n"), line);
}

void supervisor_stop(struct supervisor *supervisor, enum status_phase phase, const char *reason,
                     uint32_t grace_s)
{
    struct job_process *process = process_of(supervisor);

    (void)reason;
    if (!actor_acts() || process->status.control.stop_phase != STATUS_NONE)
        return;
    process->status.control.stop_phase = phase;

    int64_t grace_end_us = world.now_us + chance_us(grace_s ? grace_s * SECOND_US : GRACE_US);

    if (process->live)
        process->stops_us = MIN(grace_end_us, process_lease_end_us(machine_here(), process));
}

void supervisor_notify(struct supervisor *supervisor, const char *text)
{
    log_line("job %" PRIu64 " is told: %s", supervisor->status->control.id.job_id, text);
}

void supervisor_add_to_credential(struct supervisor *supervisor, blob packed)
{
    (void)supervisor;
    (void)packed;
}

void supervisor_signal(struct supervisor *supervisor, int signal, enum signal_scope scope)
{
    violation("no user sends a signal, yet job %" PRIu64 " is to get signal %d in scope %d",
              supervisor->status->control.id.job_id, signal, scope);
}

struct terminal_address supervisor_start_terminal_server(struct supervisor *supervisor)
{
    violation("no user asks for a tunnel, yet job %" PRIu64 " is to serve terminals",
              supervisor->status->control.id.job_id);
}

void supervisor_allow_output(struct supervisor *supervisor, const uint64_t *write_limits)
{
    (void)write_limits;
    violation("no user reads a log, yet the output of job %" PRIu64 " is paced",
              supervisor->status->control.id.job_id);
}

void supervisor_renew(struct supervisor *supervisor, int64_t contact_us)
{
    if (!world.current->has_crashed)
        supervisor->status->control.contact_us = contact_us;
}

const struct job_cgroup_paths *supervisor_cgroup(const struct supervisor *supervisor)
{
    return &supervisor->status->control.cgroup;
}

struct status_usage supervisor_usage(const struct supervisor *supervisor)
{
    return supervisor->status->usage;
}

struct status_report supervisor_report(const struct supervisor *supervisor)
{
    return supervisor->status->report;
}

bool orphans_kill(const struct job_cgroup_paths *cgroup, const struct run_mark *mark, pid_t group)
{
    struct job_process *process = CONTAINER_OF(cgroup, struct job_process, status.control.cgroup);
    bool any = process->live;

    (void)mark;
    (void)group;
    /* Killed processes can take a while to die. */
    if (any && chance_below(2) && actor_acts())
        process_die(process);
    return any;
}
