/* Starts, adopts and commands the worker's supervisors. See worker/ipc/supervisor.h. */
#pragma once

#include "proto/job.pb-c.h"
#include "worker/cgroup/subtree.h"
#include "worker/ipc/supervisor.h"

struct supervisor {
    char *status_path;
    struct status_file *status; /* the mapped status file */
    pid_t pid;
    /*
     * Readable when its job is over. It is the supervisor's socket, or a pidfd for an adopted one.
     */
    int watch_fd; /* -1 once the supervisor has exited */
    /* An earlier worker started it. It may be of another release, and gets no further job. */
    bool adopted;
    struct attempt *attempt; /* NULL while idle */
    struct supervisor *prev, *next;
};

struct supervisors {
    struct path program, folder;
    const struct cgroups *cgroups;
    struct supervisor *all;
    int epoll_fd; /* readable when supervisors_next_event has something */
};

/* Also adopts the supervisors that earlier workers left, whether they still run or not. */
bool supervisors_open(struct supervisors *pool, const char *state, const struct cgroups *cgroups,
                      struct error *error);
/* Idle supervisors exit. Those that have a job go on running it. */
void supervisors_close(struct supervisors *pool);
/* Ends every supervisor, and removes its status file and cgroup. Their jobs must be over. */
void supervisors_drop_all(struct supervisors *pool);
/* The supervisor whose status file names this attempt, or NULL. */
struct supervisor *supervisors_find(const struct supervisors *pool, const AttemptId *id);
/* Sends the packed LaunchSpec to an idle supervisor, or to a new one. Returns NULL on failure. */
struct supervisor *supervisors_launch(struct supervisors *pool, const AttemptId *id, blob spec,
                                      int64_t contact_us, struct error *error);
/* Returns a supervisor whose job is over or that has exited, or NULL if there is none. */
struct supervisor *supervisors_next_event(struct supervisors *pool);
/* Marks the supervisor as idle, or removes it if it cannot be used again. */
void supervisors_release(struct supervisors *pool, struct supervisor *supervisor);
/* Leaves exactly one idle supervisor, ready for the next job. */
void supervisors_trim(struct supervisors *pool);

/* Starts a process that appends a line to a user's file, with that user's rights. */
void supervisors_add_note(const struct supervisors *pool, uint32_t uid, const char *path,
                          const char *line);

/*
 * Tells the supervisor to stop its job. The first phase and reason stand, but a later call without
 * a grace period shortens that of a preemption.
 */
void supervisor_stop(struct supervisor *supervisor, enum status_phase phase, const char *reason,
                     uint32_t grace_s);
/* Tells the supervisor to add a line to the job's output. */
void supervisor_notify(struct supervisor *supervisor, const char *text);
/* Sets what the supervisor appends to its job's credential, in place of any earlier addition. */
void supervisor_add_to_credential(struct supervisor *supervisor, blob packed);
void supervisor_signal(struct supervisor *supervisor, int signal, enum signal_scope scope);
/* Tells the supervisor to accept gpool-tunnel's connections until its job ends. */
struct terminal_address supervisor_start_terminal_server(struct supervisor *supervisor);
/* Lets each stream of the job's log grow to its limit, and notes that the reader is still there. */
void supervisor_allow_output(struct supervisor *supervisor, const uint64_t *write_limits);
/* Extends the job's lease, which counts from the worker's last contact with the broker. */
void supervisor_renew(struct supervisor *supervisor, int64_t contact_us);
const struct job_cgroup_paths *supervisor_cgroup(const struct supervisor *supervisor);
struct status_usage supervisor_usage(const struct supervisor *supervisor);
/* The report's phase is STATUS_NONE if the supervisor has not begun the job that it was sent. */
struct status_report supervisor_report(const struct supervisor *supervisor);
