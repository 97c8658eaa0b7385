#include "tools/client/subcommand.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/process.h"
#include "base/os/spawn.h"

void subcommand_start(struct subcommand *child, const char *const *words, bool takes_errors)
{
    VEC(char *) argv = {0};
    struct path program;
    struct error error;
    int ends[2] = {-1, -1};
    pid_t pid = -1;

    VEC_PUSH(argv, program.text);
    do
        VEC_PUSH(argv, (char *)*words);
    while (*words++);
    if (pipe2(ends, O_CLOEXEC) != 0)
        error_set(&error, "cannot make a pipe: %s", strerror(errno));
    else if (spawn_find_program("gpool", &program, &error))
        pid = spawn_program(
            argv.items, (int[]){-1, ends[1], takes_errors ? ends[1] : STDERR_FILENO}, 3, &error);
    close_once(&ends[1]);
    VEC_FREE(argv);
    *child = (struct subcommand){MAX(pid, 0), ends[0], pid < 0};
    if (pid < 0) {
        close_once(&child->fd);
        buffer_add_text(&child->output, error.text);
    }
}

static void reap(struct subcommand *child)
{
    int status = 0;

    close_once(&child->fd);
    while (waitpid(child->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    child->has_failed = status != 0;
    child->pid = 0;
}

void subcommand_read(struct subcommand *child, size_t most_bytes)
{
    struct buffer *output = &child->output;
    char bytes[1 << 16];
    ssize_t count = read(child->fd, bytes, sizeof(bytes));

    if (count > 0)
        buffer_add(output, bytes, (size_t)count);
    else if (!count || errno != EINTR)
        reap(child);
    if (output->len / 2 > most_bytes) {
        memmove(output->data, output->data + output->len - most_bytes, most_bytes);
        buffer_truncate(output, most_bytes);
    }
}

void subcommand_free(struct subcommand *child)
{
    if (child->pid) {
        signal_process(child->pid, SIGKILL);
        reap(child);
    }
    buffer_free(&child->output);
    *child = (struct subcommand){0};
}
