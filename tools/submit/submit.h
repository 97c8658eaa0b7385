/* The way from options to a queued job, for every command that submits. */
#pragma once

#include "tools/jobspec/draft.h"
#include "tools/submit/context.h"

/* `values` are by enum job_option. */
struct submitter {
    const struct usage *usage;
    /* Adds what is the command's own to the spec; or NULL. */
    bool (*complete_spec)(struct context *context, struct draft *draft, JobSpec *spec,
                          const char **values);
    /* Sends the draft and stays with the job, for an exit status; NULL just prints its id. */
    int (*watch)(struct context *context, struct draft *draft, const JobSpec *spec);
    bool is_sbatch;
};

/* `job` is a script and its arguments, unless it came after dashes. Returns the exit status. */
int submit_job(struct context *context, const struct submitter *submitter, const char **values,
               struct operands job);
/* NULL on failure. */
const Submitted *submit_send(struct context *context, struct draft *draft);

command command_submit;
