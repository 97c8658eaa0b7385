/*
 * Replaces a worker's supervisors, and runs their jobs in simulated time. What happens here is the
 * truth, against which the checks compare what the broker and the workers believe.
 */
#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "base/log.h"
#include "tests/simulation/world.h"
#include "worker/exec/orphans.h"

static struct machine *here(void)
{
    return CONTAINER_OF(world.current, struct machine, actor);
}

static struct job_process *process_of(const struct supervisor *supervisor)
{
    return CONTAINER_OF(supervisor->status, struct job_process, status);
}

static int64_t freeze_us(const struct machine *machine, const struct job_process *process)
{
    return world_time_of(&machine->actor,
                         lease_freeze_us(process->status.control.contact_us, process->lease_s));
}

static int64_t lease_end_us(const struct machine *machine, const struct job_process *process)
{
    return process->lease_s ? world_time_of(&machine->actor, process->status.control.contact_us +
                                                                 process->lease_s * SECOND_US)
                            : NEVER_US;
}

static int64_t ran_us(const struct job_process *process)
{
    return (process->frozen_since_us ? process->frozen_since_us : world.now_us) -
           process->started_us - process->frozen_us;
}

/* Returns when the job would end by itself or at its time limit. */
static int64_t own_end_us(const struct job_process *process)
{
    int64_t limit_us = process->limit_s ? process->limit_s * SECOND_US : NEVER_US;

    return process->started_us + process->frozen_us + MIN(process->task->run_us, limit_us);
}

static bool stays_frozen(const struct machine *machine, const struct job_process *process)
{
    return process->status.control.stop_phase == STATUS_NONE &&
           world.now_us >= freeze_us(machine, process);
}

/* Returns the time of the next thing that happens to this process. */
static int64_t process_next_us(const struct machine *machine, const struct job_process *process)
{
    if (process->supervised && !process->started_us)
        return process->starts_us;
    if (!process->live)
        return NEVER_US;
    if (process->frozen_since_us)
        return process->supervised && !stays_frozen(machine, process) ? world.now_us : NEVER_US;
    /*
     * Nothing enforces the lease of a job whose supervisor and worker are both gone. The simulation
     * leaves that case out, by letting such a job end with its lease.
     */
    if (!process->supervised)
        return lease_end_us(machine, process);
    if (process->status.report.phase == STATUS_STARTED && !process->stops_us)
        return MIN(own_end_us(process), freeze_us(machine, process));
    return process->stops_us;
}

int64_t machine_next_us(const struct machine *machine)
{
    int64_t next_us = NEVER_US;

    VEC_EACH (process, machine->processes) {
        int64_t at_us = process_next_us(machine, *process);

        next_us = MIN(next_us, at_us);
    }
    return next_us;
}

static void process_die(struct job_process *process)
{
    if (!process->live)
        return;
    process->task->live -= !process->frozen_since_us;
    process->task->ran_us += ran_us(process);
    process->live = false;
}

static void save_times(struct job_process *process)
{
    process->status.report.ended_us = clock_steady_us();
    process->status.report.ran_us = ran_us(process);
    process->status.frozen_us = world.now_us - process->started_us - ran_us(process);
}

static void report_end(struct machine *machine, struct job_process *process,
                       enum status_phase phase)
{
    struct status_report *report = &process->status.report;

    log_line("the process of job %" PRIu64 " ends in phase %d", report->id.job_id, phase);
    process_die(process);
    process->task->ran_to_its_end |= phase == STATUS_EXITED;
    process->task->was_harmed |= phase == STATUS_INTERRUPTED;
    report->phase = phase;
    report->exit_code = phase == STATUS_EXITED ? process->task->exit_code : -1;
    save_times(process);
    snprintf(report->reason, sizeof(report->reason), "phase %d", phase);
    process->supervised = false;
    process->done = true;
    actor_wake(&machine->actor, world.now_us);
}

static void start(struct machine *machine, struct job_process *process)
{
    const struct status_control *control = &process->status.control;

    process->status.report = (struct status_report){control->id, STATUS_STARTED, 0, -1};
    process->started_us = world.now_us;
    if (world.now_us >= freeze_us(machine, process)) {
        report_end(machine, process,
                   process->kills_at_lease_end ? STATUS_INTERRUPTED : STATUS_NOT_STARTED);
    } else if (world.now_us < machine->launches_fail_until_us) {
        report_end(machine, process, STATUS_NOT_STARTED);
    } else {
        log_line("the process of job %" PRIu64 " starts", control->id.job_id);
        check_start(machine, process);
        count_event("jobs started");
        process->status.report.job_pid = 2;
        save_times(process);
        process->live = true;
        process->task->live++;
        process->start_number = ++process->task->starts;
        if (control->stop_phase != STATUS_NONE)
            process->stops_us = world.now_us + 1;
    }
}

static void freeze(struct job_process *process)
{
    log_line("the process of job %" PRIu64 " is frozen", process->status.control.id.job_id);
    count_event("jobs frozen");
    process->frozen_since_us = world.now_us;
    process->task->live--;
    save_times(process);
}

static void thaw(struct job_process *process)
{
    log_line("the process of job %" PRIu64 " goes on", process->status.control.id.job_id);
    count_event("frozen jobs that went on");
    check_thaw(process);
    process->frozen_us += world.now_us - process->frozen_since_us;
    process->frozen_since_us = 0;
    process->task->live++;
    save_times(process);
}

static void advance(struct machine *machine, struct job_process *process)
{
    struct status_control *control = &process->status.control;

    if (!process->started_us) {
        start(machine, process);
    } else if (!process->supervised) {
        process_die(process);
    } else if (process->stops_us) {
        if (process->frozen_since_us)
            count_event("frozen jobs that were ended");
        report_end(machine, process, control->stop_phase);
    } else if (process->frozen_since_us) {
        thaw(process);
    } else if (world.now_us >= own_end_us(process)) {
        report_end(machine, process,
                   ran_us(process) >= process->task->run_us ? STATUS_EXITED : STATUS_TIMED_OUT);
    } else if (!process->kills_at_lease_end) {
        freeze(process);
    } else {
        /* The job ignores SIGTERM, and so lives until the last moment of its lease. */
        count_event("leases that ran out");
        control->stop_phase = STATUS_INTERRUPTED;
        process->stops_us = lease_end_us(machine, process);
    }
}

void machine_advance(struct machine *machine)
{
    VEC_EACH (process, machine->processes)
        if (process_next_us(machine, *process) <= world.now_us)
            advance(machine, *process);
}

void machine_kill_supervisor(struct machine *machine)
{
    if (!machine->processes.len)
        return;

    struct job_process *process =
        machine->processes.items[chance_below((uint32_t)machine->processes.len)];

    if (!process->supervised)
        return;
    log_line("the supervisor of job %" PRIu64 " is killed", process->status.control.id.job_id);
    count_event("supervisors killed");
    process->task->was_harmed = true;
    process->supervised = false;
    process->done = true;
    actor_wake(&machine->actor, world.now_us);
}

void machine_power_off(struct machine *machine)
{
    VEC_EACH (each, machine->processes) {
        struct job_process *process = *each;

        process_die(process);
        process->supervised = false;
        /* The last writes to the status file may not have reached the disk. */
        if (chance_below(2))
            process->status.report = (struct status_report){0};
    }
    machine->powered = false;
}

void machine_free(struct machine *machine)
{
    VEC_EACH (process, machine->processes)
        free(*process);
    VEC_FREE(machine->processes);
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
    VEC_EACH (process, here()->processes)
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
    struct machine *machine = here();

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
    struct machine *machine = here();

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
        process->stops_us = MIN(grace_end_us, lease_end_us(here(), process));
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
