/* The job that a supervisor is running. */
#pragma once

#include "worker/supervisor/output.h"

struct task {
    struct order_header order;
    gid_t *groups;
    char **texts, **argv, **envp;
    struct output outputs[2];
    struct path script_folder, script;
    struct slot_report report;
    struct slot *slot; /* mapped */
};

/* Takes on the job's account and starts its process. On failure the report says why. */
bool task_start(struct task *task);
/* Copies output, enforces the time limit and obeys a stop, until no process of the job is left. */
void task_watch(struct task *task, int signals_fd);
/* Undoes task_start, however far that got. */
void task_clean_up(struct task *task);
/* Records how the job ended, unless an earlier cause has been. */
PRINTF_LIKE(3)
void task_conclude(struct task *task, enum slot_phase phase, const char *format, ...);
