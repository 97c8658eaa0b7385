/*
 * Runs the jobs of a worker's supervisors in simulated time. What happens here is the truth,
 * against which the checks compare what the broker and the workers believe.
 */
#include <inttypes.h>

#include "base/log.h"
#include "tests/simulation/world.h"

struct machine *machine_here(void)
{
    return CONTAINER_OF(world.current, struct machine, actor);
}

static int64_t freeze_us(const struct machine *machine, const struct job_process *process)
{
    return world_time_of(&machine->actor,
                         lease_freeze_us(process->status.control.contact_us, process->lease_s));
}

int64_t process_lease_end_us(const struct machine *machine, const struct job_process *process)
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
        return process_lease_end_us(machine, process);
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

void process_die(struct job_process *process)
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
        process->live = process->dispatch->has_started = true;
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
        process->stops_us = process_lease_end_us(machine, process);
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
    VEC_FREE(machine->stagers);
}
