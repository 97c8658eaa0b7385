/* `gpool run`, which submits a job and stays with it. srun is built from the same parts. */
#pragma once

#include "tools/submit/submit.h"

/* Fills `flags` with the job options, and hides from --help those that only submit takes. */
void run_copy_flags(struct flag *flags);
/* Exits if an option was given that only `gpool submit` takes. */
void run_check_options(const struct usage *usage, const char **values);
/* Makes the file that --input names this process's standard input, and clears that option. */
void run_redirect_input(const struct usage *usage, const char **values);
/* Turns --pty on for a shell that is started on a terminal. */
void run_choose_terminal(const char **values, struct operands job);
/* These two are the `complete_spec` and `watch` of struct submitter. */
bool run_complete_spec(struct context *context, struct draft *draft, JobSpec *spec,
                       const char **values);
int run_watch(struct context *context, struct draft *draft, const JobSpec *spec);

command command_run;
