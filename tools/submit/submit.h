/*
 * The commands that `gpool` and the Slurm front ends share: submit, run, fetch, logs and shell.
 * context.h has the state that they all work with. This header is the path from options to a queued
 * job, which every command that submits takes.
 *
 * This folder may use tools/print, client, files, jobspec and daemons, and base and proto.
 */
#pragma once

#include "tools/jobspec/draft.h"
#include "tools/submit/context.h"

/* What differs between the commands that submit. `values` are indexed by enum job_option. */
struct submitter {
    const struct usage *usage;
    /* Adds this command's own settings to the spec. May be NULL. */
    bool (*complete_spec)(struct context *context, struct draft *draft, JobSpec *spec,
                          const char **values);
    /*
     * Sends the draft, stays with the job, and returns the exit status. If it is NULL, the draft is
     * sent and the job's id is printed.
     */
    int (*watch)(struct context *context, struct draft *draft, const JobSpec *spec);
    bool is_sbatch;
};

/*
 * `job` is a script and its arguments, or a command if it came after --. Returns the exit status.
 */
int submit_job(struct context *context, const struct submitter *submitter, const char **values,
               struct operands job);
/* Sends the draft, and prints any notes and the price. Returns NULL on failure. */
const Submitted *submit_send(struct context *context, struct draft *draft);

command command_submit;
