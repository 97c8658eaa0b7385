/* gpool-hook: runs the operator's command for each event that the broker sends, one at a time. */
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/program.h"
#include "tools/client/client.h"
#include "tools/print/json.h"

enum {
    CALL_MOST_BYTES = 256 * 1024,
    PATIENCE_S = 60,
    SAID_MOST_BYTES = 512
};

/* The job is only ever input, so nothing in it reaches the shell. */
static int input_of(const HookCall *call, struct error *error)
{
    json_t *job = json_of_job(call->job);

    json_set(job, "event", json_string(call->event));
    json_set(job, "mail_to", json_text_or_null(call->mail_to));
    json_set(job, "array_has_failed", json_boolean(call->array_has_failed));

    char *text = json_dumps(job, JSON_REAL_PRECISION(16)),
         *line = xasprintf("%s\n", text ? text : "{}");
    int fd = memory_file(line, strlen(line), error);

    free(line);
    free(text);
    json_decref(job);
    return fd;
}

/* Keeps the start of what it prints. Returns whether it has ended in time. */
static bool await_end(pid_t pid, int output, struct buffer *said)
{
    struct pollfd fds[] = {{(int)syscall(SYS_pidfd_open, pid, 0), POLLIN}, {output, POLLIN}};
    int64_t until_us = clock_steady_us() + PATIENCE_S * SECOND_US;
    char bytes[4096];

    while (!fds[0].revents && clock_steady_us() < until_us) {
        poll(fds, ARRAY_LEN(fds), clock_timeout_ms(until_us));

        ssize_t size = fds[1].revents ? read(output, bytes, sizeof(bytes)) : -1;

        if (size > 0)
            buffer_add(said, bytes, MIN((size_t)size, SAID_MOST_BYTES - said->len));
        else if (size == 0)
            fds[1].fd = -1;
    }
    close_once(&fds[0].fd);
    return fds[0].revents;
}

static bool run(const HookCall *call, struct error *error)
{
    int input = input_of(call, error), output[2], status = 0;
    struct buffer said = {0};

    if (input < 0 || pipe2(output, O_CLOEXEC) != 0)
        die("cannot make the hook's input and output");
    setenv("GPOOL_EVENT", call->event, 1);

    pid_t pid = program_start((char *[]){"/bin/sh", "-c", call->command, NULL},
                              (int[]){input, output[1], output[1]}, 3, error);

    close(input);
    close(output[1]);

    bool is_in_time = pid > 0 && await_end(pid, output[0], &said);

    close(output[0]);
    if (pid <= 0)
        return false;
    if (!is_in_time)
        kill(-pid, SIGKILL);
    waitpid(pid, &status, 0);
    if (said.len && said.data[said.len - 1] == '\n')
        buffer_truncate(&said, said.len - 1);
    if (!is_in_time)
        error_set(error, "it was killed after %d s", PATIENCE_S);
    else
        error_set(error, "it ended with status %d%s%s",
                  WIFSIGNALED(status) ? SIGNAL_EXIT_BASE + WTERMSIG(status) : WEXITSTATUS(status),
                  said.len ? ": " : "", buffer_text(&said));
    buffer_free(&said);
    return status == 0;
}

int main(int argc, char **argv)
{
    static uint8_t bytes[CALL_MOST_BYTES];

    log_timestamps();
    /* By a lock on the broker's folder, it waits for an earlier broker's runner to finish. */
    if (argc > 1)
        flock(open(argv[1], O_RDONLY | O_CLOEXEC), LOCK_EX);
    for (ssize_t size; (size = recv(STDIN_FILENO, bytes, sizeof(bytes), 0)) > 0;) {
        struct arena arena = {0};
        struct error error;
        const HookCall *call =
            codec_unpack(&arena, &hook_call__descriptor, blob_of(bytes, (size_t)size));

        if (!call || !job_info_is_whole(call->job))
            log_line("warning: an event is not understood; restart the broker");
        else if (!run(call, &error))
            log_line("warning: the hook failed at the %s of job %" PRIu64 ": %s", call->event,
                     call->job->id, error.text);
        arena_free(&arena);
    }
    return EXIT_SUCCESS;
}
