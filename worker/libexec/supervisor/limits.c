#include "worker/libexec/supervisor/limits.h"

#include <inttypes.h>

#include "base/parse/units.h"

/* As after any fault of its node, the job is requeued if it allows that. */
static void blame_node(struct task *task)
{
    task_conclude(task, SLOT_INTERRUPTED,
                  "killed by the kernel, since node %s itself ran out of memory",
                  task->texts[ORDER_NODE]);
}

bool limits_check_memory(struct task *task)
{
    if (!job_cgroup_saw_oom_kill(task->cgroup))
        return false;
    task->was_killed = true;
    if (job_cgroup_met_memory_limit(task->cgroup))
        task_conclude(task, SLOT_OUT_OF_MEMORY,
                      "killed by the kernel on node %s for using more than its %s of memory; ask "
                      "for more with --mem",
                      task->texts[ORDER_NODE], format_size(task->order.mem_mib).text);
    else
        blame_node(task);
    return true;
}

void limits_explain_kill(struct task *task)
{
    if (job_cgroup_saw_outer_oom_kill(task->cgroup))
        blame_node(task);
}

void limits_check_processes(struct task *task)
{
    if (task->met_process_limit || !job_cgroup_refused_process(task->cgroup))
        return;
    task->met_process_limit = true;
    output_note(&task->outputs[task->order.separate_stderr],
                "job %" PRIu64 ": it could not start another process or thread, since node %s "
                "limits it to %" PRIu64,
                task->order.id.job_id, task->texts[ORDER_NODE], task->cgroup->process_limit);
}

void limits_mention_processes(struct task *task)
{
    struct error reason;

    limits_check_processes(task);
    if (!task->met_process_limit || !*task->report.reason)
        return;
    error_set(&reason, "%s; it had reached its limit of %" PRIu64 " processes and threads",
              task->report.reason, task->cgroup->process_limit);
    snprintf(task->report.reason, sizeof(task->report.reason), "%s", reason.text);
}
