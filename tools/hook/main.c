/*
 * gpool-hook, which the broker starts to run the operator's hook. It receives events on standard
 * input, runs the command for one at a time, and acknowledges each. The broker's side is in
 * broker/service/hook_queue.h.
 *
 * This folder may use base, proto, store and the libraries in tools/.
 */
#include <errno.h>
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
#include "base/os/process.h"
#include "base/os/spawn.h"
#include "tools/client/client.h"
#include "tools/print/json.h"

enum {
    CALL_MOST_BYTES = 256 * 1024,
    TIME_LIMIT_S = 60,
    PRINTED_MOST_BYTES = 512
};

/*
 * Returns a file with the event as JSON, or -1. The hook gets the job only on its standard input,
 * so the shell never interprets text that a user chose.
 */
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

/* Waits for the hook to end, and keeps the start of its output. Returns false on a timeout. */
static bool await_end(pid_t pid, int output, struct buffer *printed)
{
    struct pollfd fds[] = {{(int)syscall(SYS_pidfd_open, pid, 0), POLLIN}, {output, POLLIN}};
    int64_t until_us = clock_steady_us() + TIME_LIMIT_S * SECOND_US;
    char bytes[4096];

    while (!fds[0].revents && clock_steady_us() < until_us) {
        poll(fds, ARRAY_LEN(fds), clock_timeout_ms(until_us));

        ssize_t size = fds[1].revents ? read(output, bytes, sizeof(bytes)) : -1;

        if (size > 0)
            buffer_add(printed, bytes, MIN((size_t)size, PRINTED_MOST_BYTES - printed->len));
        else if (size == 0)
            fds[1].fd = -1;
    }
    close_once(&fds[0].fd);
    return fds[0].revents;
}

/* Processes that the hook left in the background would get SIGPIPE if nobody read their output. */
static void discard_later_output(int output)
{
    struct pollfd end = {output, POLLIN};
    struct error error;

    poll(&end, 1, 0);
    if (!(end.revents & POLLHUP))
        spawn_program((char *[]){"/bin/cat", NULL}, (int[]){output, -1, -1}, 3, &error);
    close(output);
}

enum outcome {
    SUCCEEDED,
    FAILED,
    INTERRUPTED /* by a signal from outside, as when the machine shuts down */
};

static enum outcome outcome_of(int status, struct buffer *printed, struct error *error)
{
    int code = WIFSIGNALED(status) ? SIGNAL_EXIT_BASE + WTERMSIG(status) : WEXITSTATUS(status);

    if (printed->len && printed->data[printed->len - 1] == '\n')
        buffer_truncate(printed, printed->len - 1);
    error_set(error, "it ended with status %d%s%s", code, printed->len ? ": " : "",
              buffer_text(printed));
    if (code == SIGNAL_EXIT_BASE + SIGTERM || code == SIGNAL_EXIT_BASE + SIGKILL)
        return INTERRUPTED;
    return code == 0 ? SUCCEEDED : FAILED;
}

/* If the command cannot be started, this program exits, and the broker sends the event again. */
static enum outcome run(const HookCall *call, struct error *error)
{
    int input = input_of(call, error), output[2], status = 0;
    struct buffer printed = {0};
    enum outcome outcome = FAILED;

    if (input < 0 || pipe2(output, O_CLOEXEC) != 0)
        die("cannot make the hook's input and output");
    setenv("GPOOL_EVENT", call->event, 1);

    pid_t pid = spawn_program((char *[]){"/bin/sh", "-c", call->command, NULL},
                              (int[]){input, output[1], output[1]}, 3, error);

    if (pid < 0)
        die("%s", error->text);
    close(input);
    close(output[1]);

    bool is_in_time = await_end(pid, output[0], &printed);

    if (!is_in_time)
        signal_group(pid, SIGKILL);
    waitpid(pid, &status, 0);
    discard_later_output(output[0]);
    if (is_in_time)
        outcome = outcome_of(status, &printed, error);
    else
        error_set(error, "it was killed after %d s", TIME_LIMIT_S);
    buffer_free(&printed);
    return outcome;
}

static void deliver(const HookCall *call)
{
    struct error error;
    enum outcome outcome = run(call, &error);

    if (outcome == INTERRUPTED)
        outcome = run(call, &error);
    if (outcome != SUCCEEDED)
        log_line("warning: the hook failed at the %s of job %" PRIu64 ": %s", call->event,
                 call->job->id, error.text);
}

/*
 * The last event that the hook has run for. The broker learns of that only later, so after a
 * restart it sends some events again, and these are skipped. The file is not synced: if a power cut
 * undoes its last writes, the hook only runs twice for those events.
 */
struct progress {
    uint64_t series, number;
};

/* The lock makes this wait for an earlier gpool-hook, so that hooks never run side by side. */
static int open_progress(const char *state, struct progress *progress)
{
    struct path path = path_format("%s/hook.progress", state);
    int fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        log_line("warning: cannot write %s, so a restart may repeat events: %s", path.text,
                 strerror(errno));
    flock(open(state, O_RDONLY | O_CLOEXEC), LOCK_EX);
    if (!read_all(fd, progress, sizeof(*progress)))
        *progress = (struct progress){0};
    return fd;
}

static void handle(blob bytes, int progress_fd, struct progress *progress)
{
    struct arena arena = {0};
    const HookCall *call = codec_unpack(&arena, &hook_call__descriptor, bytes);

    if (!call || !job_info_is_whole(call->job)) {
        log_line("warning: the hook is not run for an event that was damaged or too large");
    } else if (call->series != progress->series || call->number > progress->number) {
        deliver(call);
        *progress = (struct progress){call->series, call->number};
        if (lseek(progress_fd, 0, SEEK_SET) == 0)
            write_all(progress_fd, progress, sizeof(*progress));
    }
    arena_free(&arena);
}

static bool broker_has_hung_up(void)
{
    return poll(&(struct pollfd){STDIN_FILENO, POLLRDHUP}, 1, 0) > 0;
}

int main(int argc, char **argv)
{
    static uint8_t bytes[CALL_MOST_BYTES];
    struct progress progress;
    ssize_t size;

    if (argc != 2)
        die("only gpool-broker starts this program");
    log_timestamps();

    int progress_fd = open_progress(argv[1], &progress);

    while ((size = recv(STDIN_FILENO, bytes, sizeof(bytes), 0)) > 0 && !broker_has_hung_up()) {
        handle(blob_of(bytes, (size_t)size), progress_fd, &progress);
        send(STDIN_FILENO, "", 1, MSG_NOSIGNAL);
        /* These are the programs that discard_later_output has started. */
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
    }
    return EXIT_SUCCESS;
}
