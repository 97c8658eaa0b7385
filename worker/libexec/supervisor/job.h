/* The job that a supervisor is running. */
#pragma once

#include "worker/libexec/supervisor/job_socket.h"
#include "worker/libexec/supervisor/output.h"
#include "worker/libexec/supervisor/terminals.h"
#include "worker/libexec/supervisor/usage.h"
#include "worker/sandbox/sandbox.h"

struct task {
    struct order_header order;
    gid_t *groups;
    char **texts, **argv, **envp; /* the last has room for the supervisor's own */
    const char *credential;
    struct counter *counter;
    char pid_variable[32];
    struct output outputs[2];
    struct path script_folder, script;
    struct slot_report report;
    struct job_cgroup_shape shape;
    struct slot *slot; /* mapped */
    struct job_cgroup *cgroup;
    struct meter meter;
    struct door door;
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
bool task_start(struct task *task);
/* Opens a path as the job sees it, with the job's rights. Returns -1 and sets errno on failure. */
int task_open(const struct task *task, const char *path, int flags);
/* A further process of the job, with these three standard streams. Returns -1 on failure. */
pid_t task_spawn_shell(struct task *task, char **argv, char **environment, const int *streams,
                       struct error *error);
/* Copies output, enforces the time limit and obeys a stop, until no process of the job is left. */
void task_watch(struct task *task, int signals_fd);
/* Whether the job may start now. One that may not goes back to the queue. */
bool task_has_lease(const struct task *task, struct error *error);
void task_save_report(const struct task *task, bool all_is_over);
/* Undoes task_start, however far that got. */
void task_clean_up(struct task *task);
/* Records how the job ended, unless an earlier cause has been. */
PRINTF_LIKE(3)
void task_conclude(struct task *task, enum slot_phase phase, const char *format, ...);

/* Ahead of the change of account. Returns SLOT_STARTED unless it fails. */
enum slot_phase task_open_sandbox(struct task *task, struct error *error);
/* Calls the function where the job's paths mean what they do to the job. On failure errno is set.
 */
bool task_call(const struct task *task, void (*function)(void *), void *context);
/* Has the job's counter listen on the sandbox's network instead of the node's. */
void task_move_counter(struct task *task);
/* After the return to the supervisor's account. */
void task_close_sandbox(struct task *task);
