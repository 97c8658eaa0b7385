#include "worker/libexec/supervisor/limits.h"

#include <inttypes.h>

#include "base/parse/units.h"

/* As after any fault of its node, the job is requeued if it allows that. */
static void conclude_node_out_of_memory(struct job *job)
{
    job_conclude(job, STATUS_INTERRUPTED,
                 "killed by the kernel, since node %s itself ran out of memory", job->spec->node);
}

bool limits_check_memory(struct job *job)
{
    if (!job_cgroup_saw_oom_kill(job->cgroup))
        return false;
    job->was_killed = true;
    if (job_cgroup_met_memory_limit(job->cgroup))
        job_conclude(job, STATUS_OUT_OF_MEMORY,
                     "killed by the kernel on node %s for using more than its %s of memory; ask "
                     "for more with --mem",
                     job->spec->node, format_size(job->spec->mem_mib).text);
    else
        conclude_node_out_of_memory(job);
    return true;
}

void limits_explain_kill(struct job *job)
{
    if (job_cgroup_saw_outer_oom_kill(job->cgroup))
        conclude_node_out_of_memory(job);
}

void limits_check_processes(struct job *job)
{
    if (job->met_process_limit || !job_cgroup_refused_process(job->cgroup))
        return;
    job->met_process_limit = true;
    output_note(job_notes(job),
                "job %" PRIu64 ": it could not start another process or thread, since node %s "
                "limits it to %" PRIu64,
                job->spec->job_id, job->spec->node, job->cgroup->process_limit);
}

void limits_mention_processes(struct job *job)
{
    struct error reason;

    limits_check_processes(job);
    if (!job->met_process_limit || !*job->report.reason)
        return;
    error_set(&reason, "%s; it had reached its limit of %" PRIu64 " processes and threads",
              job->report.reason, job->cgroup->process_limit);
    snprintf(job->report.reason, sizeof(job->report.reason), "%s", reason.text);
}
