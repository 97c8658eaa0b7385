/* The worker's side of its supervisors. See supervisor/order.h. */
#pragma once

#include "proto/job.pb-c.h"
#include "worker/cgroup/subtree.h"
#include "worker/ipc/supervisor.h"

struct supervisor {
    char *status_path;
    struct status_file *status; /* mapped */
    pid_t pid;
    /* Readable when its job is over: its socket, or a pidfd if an earlier worker started it. */
    int watch_fd; /* -1 once it is gone */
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

/* Also finds the supervisors, alive or not, that earlier workers left. */
bool supervisors_open(struct supervisors *pool, const char *state, const struct cgroups *cgroups,
                      struct error *error);
/* Those with a job carry on. */
void supervisors_close(struct supervisors *pool);
/* The one whose slot holds this attempt, or NULL. */
struct supervisor *supervisors_find(const struct supervisors *pool, const AttemptId *id);
/* Hands the order to an idle supervisor, or to a new one. NULL on failure. */
struct supervisor *supervisors_launch(struct supervisors *pool, const AttemptId *id, blob spec,
                                      int64_t contact_us, struct error *error);
/* A supervisor whose job is over, or who is gone; or NULL. */
struct supervisor *supervisors_next_event(struct supervisors *pool);
/* Makes it idle, or removes it if it cannot be used again. */
void supervisors_release(struct supervisors *pool, struct supervisor *supervisor);
/* Ends the idle ones, but for one that is kept ready. */
void supervisors_trim(struct supervisors *pool);

/* Has a line added to a user's file, with that user's rights. */
void supervisors_add_note(const struct supervisors *pool, uint32_t uid, const char *path,
                          const char *line);

/* The first cause stands, but a later one without a grace cuts a preemption's short. */
void supervisor_stop(struct supervisor *supervisor, enum status_phase phase, const char *reason,
                     uint32_t grace_s);
/* Has a line added to the job's output. */
void supervisor_notify(struct supervisor *supervisor, const char *text);
void supervisor_signal(struct supervisor *supervisor, int signal, enum signal_scope scope);
/* Has it listen for porters, until its job ends. */
struct terminal_address supervisor_start_terminal_server(struct supervisor *supervisor);
/* Lets each stream of the job's log grow to this size, for a reader that is still there. */
void supervisor_allow_output(struct supervisor *supervisor, const uint64_t *write_limits);
void supervisor_renew(struct supervisor *supervisor, int64_t contact_us);
const struct job_cgroup_paths *supervisor_cgroup(const struct supervisor *supervisor);
struct status_usage supervisor_usage(const struct supervisor *supervisor);
/* Its phase is STATUS_NONE if the claimed job never started. */
struct status_report supervisor_report(const struct supervisor *supervisor);
