/* The parts of `gpool run` that srun takes too: see struct submitter. */
#pragma once

#include "tools/submit/submit.h"

/* Exits on an option that only a queued job takes. */
void run_check_options(const struct usage *usage, const char **values);
/* Makes what --input names this process's standard input, and clears that option. */
void run_redirect_input(const struct usage *usage, const char **values);
/* Turns --pty on for a shell that is started on a terminal. */
void run_choose_terminal(const char **values, struct operands job);
bool run_complete_spec(struct context *context, struct draft *draft, JobSpec *spec,
                       const char **values);
int run_watch(struct context *context, struct draft *draft, const JobSpec *spec);

command command_run;
