/* gpool: finds the subcommand. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "tools/gpool/command.h"

static const struct {
    const char *name;
    command *run;
    const char *summary;
    const char *heading; /* starts a group in the help */
} commands[] = {
    {"up", command_up, "start a grid on this machine, or restart what has stopped", "Grid"},
    {"down", command_down, "stop what 'gpool up' started"},
    {"status", command_status, "show whether the grid runs"},
    {"admin", command_admin, "invite a user or a worker"},
    {"join", command_join, "join a grid with a token"},
    {"nodes", command_nodes, "list the nodes"},
    {"gpus", command_gpus, "list the GPUs"},
    {"submit", command_submit, "queue a script, a command, an array or a batch", "Jobs"},
    {"run", command_run, "run a command and stream its output"},
    {"queue", command_queue, "list the running and waiting jobs"},
    {"show", command_show, "show one job"},
    {"logs", command_logs, "print a job's output"},
    {"wait", command_wait, "wait until jobs have ended"},
    {"cancel", command_cancel, "end jobs"},
    {"hold", command_hold, "keep waiting jobs from starting"},
    {"release", command_release, "let held jobs start"},
};

static void print_help(FILE *out)
{
    fputs("Usage: gpool COMMAND [OPTIONS]\n\nShare GPUs among a lab's people, fairly.\n", out);
    for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
        if (commands[i].heading)
            fprintf(out, "\n%s:\n", commands[i].heading);
        fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
    }
    fputs("\nEvery command has --help.\n\nExample:\n  gpool up && gpool run -G 1 -- nvidia-smi\n",
          out);
}

static int run(command *subcommand, int argc, char **argv)
{
    struct context context = {0};

    crypto_start();

    int status = subcommand(&context, argc, argv);

    if (fflush(stdout) != 0 || ferror(stdout)) {
        log_line("cannot write the output: %s", strerror(errno));
        status = EXIT_FAILURE;
    }
    if (context.client_is_open)
        client_close(&context.client);
    arena_free(&context.arena);
    return status;
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    bool help = strcmp(name, "help") == 0 || strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0;

    if (argc < 2 || (help && argc == 2)) {
        print_help(help ? stdout : stderr);
        return help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    if (strcmp(name, "--version") == 0)
        return puts("gpool " GPOOL_VERSION) < 0;
    if (help) {
        name = argv[1] = argv[2];
        argv[2] = "--help";
    }
    for (size_t i = 0; i < ARRAY_LEN(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return run(commands[i].run, argc - 1, argv + 1);
    for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
        if (text_resembles(name, commands[i].name)) {
            log_line("unknown command '%s' (did you mean '%s'?); see 'gpool --help'", name,
                     commands[i].name);
            return EXIT_USAGE;
        }
    }
    log_line("unknown %s '%s'; see 'gpool --help'", *name == '-' ? "option" : "command", name);
    return EXIT_USAGE;
}
