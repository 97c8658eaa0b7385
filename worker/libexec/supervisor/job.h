/* The job that a supervisor is running. */
#pragma once

#include "worker/libexec/supervisor/job_socket.h"
#include "worker/libexec/supervisor/output.h"
#include "worker/libexec/supervisor/terminals.h"
#include "worker/libexec/supervisor/usage.h"
#include "worker/sandbox/sandbox.h"

struct job {
    struct order_header spec;
    gid_t *groups;
    char **texts, **argv, **envp; /* the last has room for the supervisor's own */
    const char *credential;
    struct job_socket *job_socket;
    char pid_variable[32];
    struct output outputs[2];
    struct path script_folder, script;
    struct status_report report;
    struct job_cgroup_limits limits;
    struct status_file *status; /* mapped */
    struct job_cgroup *cgroup;
    struct usage_tracker tracker;
    struct terminal_server terminals;
    struct sandbox_request *sandbox_request; /* NULL unless the job is a guest's */
    struct sandbox sandbox;
    int directory_fd; /* within the sandbox, or -1 */
    int replica_fd;   /* of the program, while it starts; or -1 */
    int64_t began_us;
    bool owns_script; /* the file is a copy, to be removed at the end */
    bool met_process_limit;
    bool was_killed; /* in part or whole, with SIGKILL */
};

/* Takes on the job's account and starts its process. On failure the report says why. */
bool job_start(struct job *job);
/* Opens a path as the job sees it, with the job's rights. Returns -1 and sets errno on failure. */
int job_open(const struct job *job, const char *path, int flags);
/* A further process of the job, with these three standard streams. Returns -1 on failure. */
pid_t job_spawn_shell(struct job *job, char **argv, char **environment, const int *streams,
                      struct error *error);
/* Copies output, enforces the time limit and obeys a stop, until no process of the job is left. */
void job_watch(struct job *job, int signals_fd);
/* Whether the job may start now. One that may not goes back to the queue. */
bool job_has_lease(const struct job *job, struct error *error);
void job_save_report(const struct job *job, bool all_is_over);
/* Undoes job_start, however far that got. */
void job_clean_up(struct job *job);
/* Records how the job ended, unless an earlier cause has been. */
PRINTF_LIKE(3)
void job_conclude(struct job *job, enum status_phase phase, const char *format, ...);

/* Ahead of the change of account. Returns STATUS_STARTED unless it fails. */
enum status_phase job_open_sandbox(struct job *job, struct error *error);
/* Calls the function where the job's paths mean what they do to the job. On failure errno is set.
 */
bool job_call(const struct job *job, void (*function)(void *), void *context);
/* Has the job's counter listen on the sandbox's network instead of the node's. */
void job_move_socket(struct job *job);
/* After the return to the supervisor's account. */
void job_close_sandbox(struct job *job);
