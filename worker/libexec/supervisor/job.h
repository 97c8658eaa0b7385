/*
 * gpool-supervisor runs the jobs that a worker sends it, one at a time, and outlives that worker.
 * It sets each job up (start.h), watches it (watch.h) and records the outcome in its status file.
 * This folder may use base, proto, worker/ipc, worker/cgroup and worker/sandbox.
 *
 * This header has the job that the supervisor is running.
 */
#pragma once

#include "base/parse/rlimits.h"
#include "worker/libexec/supervisor/job_socket.h"
#include "worker/libexec/supervisor/output.h"
#include "worker/libexec/supervisor/terminals.h"
#include "worker/libexec/supervisor/usage.h"
#include "worker/sandbox/sandbox.h"

struct job {
    const LaunchSpec *spec;
    const char *directory; /* the spec's directory, or the job's private copy */
    char **argv, **envp;
    size_t envc; /* envp has room after these for the variables that the supervisor adds */
    struct soft_limits soft_limits;
    struct job_socket *job_socket;
    char pid_variable[32];
    struct output outputs[2];
    struct path script_folder, script;
    struct status_report report;
    struct job_cgroup_limits limits;
    struct status_file *status; /* the mapped status file */
    struct job_cgroup *cgroup;
    struct usage_tracker tracker;
    struct terminal_server terminals;
    struct sandbox_request *sandbox_request; /* NULL unless the job is a guest's */
    struct sandbox sandbox;
    int directory_fd; /* the job's directory within its sandbox, or -1 */
    int replica_fd;   /* gpool-replica's file while a replica starts, or -1 */
    int64_t began_us;
    bool owns_script; /* `script` is a file that the supervisor made, and removes at the end */
    bool met_process_limit;
    bool was_killed; /* some or all of its processes got SIGKILL */
};

/* Fills in what follows from the spec. The spec and the arena must outlive the job. */
void job_load(struct job *job, struct arena *arena, const LaunchSpec *spec);

/* The stream that gets gpool's own notes: standard error, unless that is merged into the output. */
static inline struct output *job_notes(struct job *job)
{
    return &job->outputs[job->spec->separate_stderr];
}

/* Records how the job ended, unless an earlier cause has been recorded. */
PRINTF_LIKE(3) void job_conclude(struct job *job, enum status_phase phase, const char *format, ...);
/*
 * Copies the report and the run time to the status file. Pass `all_is_over` once none of the job's
 * processes is left; otherwise the worker will look for orphans.
 */
void job_save_report(const struct job *job, bool all_is_over);
