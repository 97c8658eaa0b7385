#include "worker/libexec/replica/coprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/files.h"
#include "worker/libexec/replica/embedded.h"

#define EXIT_TIMEOUT_US (2 * SECOND_US)
#define KILL_TIMEOUT_US (60 * SECOND_US)
#define LOADING_NOTICE_US SECOND_US
#define ABANDONED_US (5 * SECOND_US)
enum {
    READ_BYTES = 64 * 1024,
    /* Reads are bounded, so that a program that never stops printing cannot starve the clients. */
    MOST_READS = 64,
    KILL_PAUSE_MS = 10
};

static bool make_terminal(int ends[2])
{
    struct termios raw = {0};

    cfmakeraw(&raw);
    cfsetspeed(&raw, B38400);
    return openpty(&ends[0], &ends[1], NULL, &raw, NULL) == 0 &&
           fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 && fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0 &&
           fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0;
}

static void start(struct coprocess *coprocess)
{
    int input[2], output[2];
    struct stat info;

    if (pipe2(input, O_CLOEXEC) != 0 || fcntl(input[1], F_SETFL, O_NONBLOCK) != 0 ||
        fstat(input[0], &info) != 0 || !make_terminal(output)) {
        log_line("cannot make a pipe and a terminal: %s", strerror(errno));
        _exit(EXIT_CANNOT_RUN);
    }
    coprocess->child = child_start(coprocess->command, input[0], output[1]);
    coprocess->threads.input = info.st_ino;
    coprocess->terminal_fd = output[1];
    coprocess->unread_fd = input[0];
    coprocess->input_fd = input[1];
    coprocess->fds[COPROCESS_ENDED] = (struct pollfd){coprocess->child.ended_fd, POLLIN};
    coprocess->fds[COPROCESS_OUTPUT] = (struct pollfd){output[0], POLLIN};
    coprocess->fds[COPROCESS_INPUT] = (struct pollfd){-1, POLLOUT};
    coprocess->input.len = coprocess->written = coprocess->ever_written = 0;
    coprocess->server.is_loading = true;
    coprocess->started_us = clock_steady_us();
    coprocess->announce_us = coprocess->started_us + LOADING_NOTICE_US;
}

static void add_to_variable(const char *name, const char *word)
{
    char *value = xasprintf("%s %s", getenv(name) ? getenv(name) : "", word);

    setenv(name, value + strspn(value, " "), 1);
    free(value);
}

/* The stages of a pipeline write to pipes, so they have to be told to flush each line. */
static bool switch_buffering_off(struct error *error)
{
    int library = memory_file(libpreload_so, sizeof(libpreload_so), error);

    add_to_variable("LD_PRELOAD", path_format("/proc/%d/fd/%d", (int)getpid(), library).text);
    /* AddressSanitizer would otherwise refuse to run behind that library. */
    add_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
    add_to_variable("PERL5OPT", "-M5;$|=1");
    setenv("PYTHONUNBUFFERED", "1", 1);
    return library >= 0;
}

void coprocess_open(struct coprocess *coprocess, const struct service_key *key, char **argv)
{
    struct error error;

    if (!task_server_open(&coprocess->server, key, &error) || !switch_buffering_off(&error))
        die("%s", error.text);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    setenv("TERM", "dumb", 1);
    setenv("NO_COLOR", "1", 1);
    coprocess->command = argv;
    start(coprocess);
}

/*
 * Returns how many bytes wait in the input pipe. The first read shows that the program has loaded,
 * and only from then on is a task blamed if the program dies.
 */
static size_t count_unread(struct coprocess *coprocess)
{
    int unread = 0;

    ioctl(coprocess->unread_fd, FIONREAD, &unread);
    if (coprocess->ever_written > (size_t)unread) {
        task_server_begin(&coprocess->server);
        coprocess->has_served = true;
    }
    return (size_t)unread;
}

bool coprocess_has_read_all(struct coprocess *coprocess)
{
    return !count_unread(coprocess) && !coprocess->input.len;
}

static bool await_exit(struct coprocess *coprocess)
{
    bool has_printed = false;

    for (int64_t until_us = clock_steady_us() + EXIT_TIMEOUT_US;;) {
        bool has_ended = child_has_ended(&coprocess->child, false);

        has_printed |= coprocess_read(coprocess);
        coprocess_log_output(coprocess);
        if (has_ended || clock_steady_us() >= until_us)
            return has_printed;
        poll(coprocess->fds, COPROCESS_INPUT, clock_timeout_ms(until_us));
    }
}

/* The next start needs the GPU memory of this one, so every process must be gone first. */
static void kill_all(struct coprocess *coprocess)
{
    int64_t until_us = clock_steady_us() + KILL_TIMEOUT_US;

    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) >= 0;) {
        if (ended)
            continue;
        if (clock_steady_us() >= until_us)
            die("cannot end the processes of '%s'", coprocess->child.name);
        threads_kill(&coprocess->threads);
        poll(NULL, 0, KILL_PAUSE_MS);
    }
}

bool coprocess_restart(struct coprocess *coprocess)
{
    sigset_t pending;

    coprocess_log_output(coprocess);
    close_once(&coprocess->input_fd);
    tcflow(coprocess->terminal_fd, TCOON);

    bool has_printed = await_exit(coprocess);

    kill_all(coprocess);
    /* The job is being ended, and the program that was to act on that is gone. */
    if (sigpending(&pending) == 0 && sigismember(&pending, SIGTERM))
        _exit(SIGNAL_EXIT_BASE + SIGTERM);
    threads_free(&coprocess->threads);
    close(coprocess->child.ended_fd);
    close(coprocess->unread_fd);
    close(coprocess->terminal_fd);
    close(coprocess->fds[COPROCESS_OUTPUT].fd);
    start(coprocess);
    return has_printed;
}

int coprocess_close(struct coprocess *coprocess)
{
    coprocess_read(coprocess);
    coprocess_log_output(coprocess);
    count_unread(coprocess);

    int status =
        child_exit_status(&coprocess->child, coprocess->has_served, "before it had read a task");

    task_server_close(&coprocess->server);
    /* The program was not asked to end, so even status 0 is a failure. */
    return status ? status : EXIT_FAILURE;
}

/*
 * Tells the clients that the program is still loading, so that they can take their tasks to a
 * replica that is ready. Results are delivered in order, so one waiting task delays the rest.
 */
static void announce_loading(struct coprocess *coprocess)
{
    if (clock_steady_us() < coprocess->announce_us)
        return;
    coprocess->announce_us = clock_steady_us() + LOADING_NOTICE_US;
    count_unread(coprocess);
    if (coprocess->server.is_loading)
        task_server_announce(&coprocess->server, FRAME_LOADING);
}

bool coprocess_wait(struct coprocess *coprocess, struct frame *task, int64_t until_us)
{
    struct frame none;

    if (coprocess->server.is_loading && task_server_held(&coprocess->server)) {
        announce_loading(coprocess);
        until_us = MIN(until_us, coprocess->announce_us);
    } else if (coprocess->server.is_loading) {
        coprocess->announce_us = clock_steady_us() + LOADING_NOTICE_US;
    }
    coprocess->fds[COPROCESS_ENDED].revents = coprocess->fds[COPROCESS_OUTPUT].revents = 0;
    return task_server_take(
        &coprocess->server, task ? task : &none,
        (struct task_server_wait){until_us, coprocess->fds, COPROCESS_FD_COUNT, !task});
}

bool coprocess_has_ended(struct coprocess *coprocess)
{
    return coprocess->fds[COPROCESS_ENDED].revents && child_has_ended(&coprocess->child, false);
}

void coprocess_write(struct coprocess *coprocess)
{
    struct buffer *input = &coprocess->input;
    size_t size = input->len - coprocess->written;
    ssize_t put = size ? write(coprocess->input_fd, input->data + coprocess->written, size) : 0;

    coprocess->written += (size_t)MAX(put, 0);
    coprocess->ever_written += (size_t)MAX(put, 0);
    if (coprocess->written == input->len)
        coprocess->written = input->len = 0;
    coprocess->fds[COPROCESS_INPUT].fd = input->len ? coprocess->input_fd : -1;
}

bool coprocess_read(struct coprocess *coprocess)
{
    struct buffer *output = &coprocess->output;
    size_t before = output->len;
    ssize_t got = 1;

    for (int reads = 0; got > 0 && reads < MOST_READS; reads++) {
        got = read(coprocess->fds[COPROCESS_OUTPUT].fd, buffer_extend(output, READ_BYTES),
                   READ_BYTES);
        output->len -= READ_BYTES - (size_t)MAX(got, 0);
    }
    return output->len > before;
}

void coprocess_log_output(struct coprocess *coprocess)
{
    write_all(STDOUT_FILENO, coprocess->output.data, coprocess->output.len);
    coprocess->output.len = 0;
}

const char *task_refusal(const struct frame *task)
{
    return memchr(task->body, '\n', task->size)
               ? "it has a line break, and the service takes a task as a line"
               : NULL;
}

void coprocess_fail(struct coprocess *coprocess, const char *cause)
{
    task_server_answer(&coprocess->server, FRAME_FAILURE, cause, strlen(cause));
}

bool coprocess_is_stuck(const struct coprocess *coprocess, int64_t silent_us, int64_t longest_us)
{
    if (coprocess->server.is_loading || silent_us < ABANDONED_US + 2 * longest_us ||
        !task_server_is_abandoned(&coprocess->server) ||
        !task_server_keeps_others_waiting(&coprocess->server))
        return false;
    log_line("'%s' has not finished a task of a client that has left, and others wait; it is "
             "started again",
             coprocess->child.name);
    return true;
}
