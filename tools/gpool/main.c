/* The entry point of `gpool`, and its table of subcommands. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/os/spawn.h"
#include "base/os/standard_streams.h"
#include "tools/gpool/commands.h"
#include "tools/submit/fetch.h"
#include "tools/submit/follow.h"
#include "tools/submit/run.h"
#include "tools/submit/shell.h"
#include "tools/submit/submit.h"

/*
 * Executes gpool-NAME. The larger subcommands are separate programs, so that `gpool` starts
 * quickly.
 */
static int command_external(struct context *context, int argc, char **argv)
{
    struct path program;

    (void)argc;
    if (spawn_find_program(arena_printf(&context->arena, "gpool-%s", argv[0]), &program,
                           &context->error)) {
        argv[0] = "gpool";
        execv(program.text, argv);
        error_set(&context->error, "cannot run %s: %s", program.text, strerror(errno));
    }
    return context_fail(context);
}

static int command_slurm_path(struct context *context, int argc, char **argv)
{
    static const struct usage usage = {
        "gpool slurm-path", "",
        "Print the folder that holds gpool's sbatch, srun, squeue, scancel, sinfo, sacct, "
        "scontrol\n"
        "and sacctmgr. They hide a real Slurm's commands only once you put that folder on PATH.",
        "export PATH=$(gpool slurm-path):$PATH"};
    struct path folder;

    flags_parse(&usage, argc, argv, NULL, 0, 0);
    if (!spawn_find_front_ends(&folder, &context->error))
        return context_fail(context);
    puts(folder.text);
    return EXIT_SUCCESS;
}

static const struct menu_item commands[] = {
    {"up", command_up, "start a grid on this machine, or restart what has stopped", "Grid"},
    {"down", command_down, "stop what 'gpool up' started"},
    {"status", command_status, "show whether the grid is running"},
    {"console", command_external, "watch the GPUs and the queue, and act on them"},
    {"web", command_external, "serve a read-only page for the lab, and metrics"},
    {"doctor", command_external, "check this machine's setup, and say how to fix each problem"},
    {"setup", command_setup, "run a broker or a worker as a systemd service"},
    {"admin", command_admin, "operators' commands: invite, trust, drain, back up and more"},
    {"join", command_join, "join a grid with a token"},
    {"sites", command_sites, "list the sites, and what they lend each other"},
    {"nodes", command_nodes, "list the nodes"},
    {"gpus", command_gpus, "list the GPUs"},
    {"rules", command_rules, "show the partitions, prices and limits"},
    {"reservations", command_reservations, "list what is reserved, for whom and when"},
    {"submit", command_submit, "queue a script, a command, an array or a batch", "Jobs"},
    {"run", command_run, "run a command and stream its output"},
    {"queue", command_queue, "list the running and waiting jobs"},
    {"show", command_show, "show one job"},
    {"why", command_why, "say why a job waits, and when it should start"},
    {"logs", command_logs, "print a job's output"},
    {"wait", command_wait, "wait until jobs have ended"},
    {"fetch", command_fetch, "download the files that a job wrote"},
    {"shell", command_shell, "open a shell in a running job"},
    {"forward", command_forward, "reach a port of a running job, such as a notebook's"},
    {"cancel", command_cancel, "stop running jobs, or remove waiting ones"},
    {"hold", command_hold, "keep waiting jobs from starting"},
    {"release", command_release, "let held jobs start"},
    {"slurm-path", command_slurm_path, "print the folder that holds sbatch, squeue and the like"},
    {"serve", command_serve, "keep copies of a program running, ready to take small tasks",
     "Small tasks"},
    {"map", command_external, "send each input line to that program, and print the results"},
    {"cost", command_cost, "say what a job would cost", "Money"},
    {"usage", command_usage, "report GPU-hours and costs"},
    {"balance", command_balance, "show the balances of your accounts"},
    {"sim", command_external, "replay a workload under other rules, or with more GPUs", "What if"},
};

int main(int argc, char **argv)
{
    static const struct menu menu = {"gpool", "Share GPUs among a lab's people, fairly.",
                                     "gpool up && gpool run -G 1 -- nvidia-smi", commands,
                                     ARRAY_LEN(commands)};
    struct context context = {0};

    if (argc > 1 && strcmp(argv[1], "--version") == 0)
        return puts("gpool " GPOOL_VERSION) < 0;
    standard_streams_reserve();
    crypto_start();
    return context_finish(&context, menu_run(&menu, &context, argc, argv));
}
