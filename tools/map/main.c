/*
 * `gpool map`, which sends each line of its input to a service and prints the results in order. It
 * is a separate program so that `gpool` does not have to link the libraries for AF_XDP.
 *
 * This folder may use base, proto, store and the libraries in tools/.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/daemon.h"
#include "base/os/files.h"
#include "base/parse/flags.h"
#include "base/parse/units.h"
#include "tools/map/input.h"
#include "tools/map/stats.h"
#include "tools/print/progress.h"

#define WARN_AFTER_US (15 * SECOND_US)
enum {
    OUTPUT_BYTES = 256 * 1024,
    MOST_FAILURES_LOGGED = 100,
    STOP_TICK_US = 20 * 1000,
    MOST_STOP_TICKS = 100
};
enum {
    LINK,
    INTERFACE,
    IN_FLIGHT,
    STATS,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    [LINK] = {"link", 0, "LINK", "ring, xdp, udp or zmq (default: auto, the fastest that works)"},
    [INTERFACE] = {"interface", 0, "NAME",
                   "the network interface for xdp, which needs root (default: GPOOL_XDP)"},
    [IN_FLIGHT] = {"in-flight", 0, "N",
                   "the most tasks that may await their results (default: 4096)"},
    [STATS] = {"stats", 0, "FILE",
               "write the link, the time and the latencies to this file, as JSON"},
};

static const struct usage usage = {
    "gpool map",
    "NAME [OPTIONS] < TASKS > RESULTS",
    "Send each line of the input to a replica of your service NAME, and print the results in the\n"
    "same order. A task that fails leaves an empty line, and the exit status is then 1.",
    "seq 1000000 | gpool map score > scores.txt",
    flags,
    FLAG_COUNT,
};

struct mapping {
    struct task_client *client;
    struct map_input input;
    struct buffer output;
    struct progress progress;
    uint64_t failures;
    bool has_warned;
    struct error error;
};

static volatile sig_atomic_t stop_signal, ticks_since_stop;

static void die_of_stop_signal(void)
{
    signal(stop_signal, SIG_DFL);
    raise(stop_signal);
}

/*
 * A node cannot tell that a client which uses datagrams has died, so the client closes its routes
 * before it exits. The repeating alarm interrupts a wait that began just after the signal, and ends
 * the process if closing takes too long.
 */
static void on_stop_signal(int number)
{
    if (!stop_signal) {
        stop_signal = number;
        /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): a bare system call */
        ualarm(STOP_TICK_US, STOP_TICK_US);
    } else if (number != SIGALRM || ++ticks_since_stop == MOST_STOP_TICKS) {
        die_of_stop_signal();
    }
}

static void catch_stop_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGALRM};

    for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
        if (signal(numbers[i], on_stop_signal) == SIG_IGN && numbers[i] != SIGALRM)
            signal(numbers[i], SIG_IGN);
}

static bool flush(struct mapping *mapping)
{
    size_t size = mapping->output.len;

    mapping->output.len = 0;
    return write_all(STDOUT_FILENO, mapping->output.data, size) ||
           FAIL(&mapping->error, "cannot write the output: %s", strerror(errno));
}

static bool take_results(struct mapping *mapping)
{
    struct window *window = &mapping->client->window;

    for (const struct task *task; (task = window_take_result(window));) {
        size_t size =
            task->bytes.len - (task->bytes.len && task->bytes.data[task->bytes.len - 1] == '\n');
        bool has_failed = task->has_failed || memchr(task->bytes.data, '\n', size);

        size = has_failed ? 0 : size;

        char *line = buffer_extend(&mapping->output, size + 1);

        memcpy(line, task->bytes.data, size);
        line[size] = '\n';
        if (has_failed && mapping->failures++ < MOST_FAILURES_LOGGED) {
            progress_clear(&mapping->progress);
            log_line("line %" PRIu64 " has no result: %s", window->taken,
                     task->has_failed ? buffer_text(&task->bytes)
                                      : "the service answered it with several lines");
        }
        if (mapping->output.len >= OUTPUT_BYTES && !flush(mapping))
            return false;
    }
    return true;
}

/*
 * Warns once if the oldest task has had no result for a long time. Returns when to call it again.
 */
static int64_t warn_if_slow(struct mapping *mapping)
{
    const struct window *window = &mapping->client->window;
    int64_t sent_us = window_oldest_sent_ns(window) / 1000;

    if (mapping->has_warned || !sent_us)
        return NEVER_US;
    mapping->has_warned = clock_steady_us() >= sent_us + WARN_AFTER_US;
    if (mapping->has_warned) {
        progress_clear(&mapping->progress);
        log_line("line %" PRIu64 " has no result yet; the program may be loading, slow or stuck",
                 window->taken + 1);
    }
    return sent_us + WARN_AFTER_US;
}

static bool stream(struct mapping *mapping)
{
    struct task_client *client = mapping->client;
    struct map_input *input = &mapping->input;

    while (!stop_signal) {
        if (!take_results(mapping))
            return false;

        bool has_more = map_input_read(input, &client->window);

        if (input->is_over && !window_held(&client->window))
            return !*input->error.text || FAIL(&mapping->error, "%s", input->error.text);
        if (!task_client_step(client, &mapping->error))
            return false;
        client->has_progressed |= has_more;
        if (!task_client_pause(client))
            continue;
        if (!flush(mapping))
            return false;
        if (client->window.taken)
            progress_show(&mapping->progress, client->window.taken);
        task_client_wait(client, input->would_block && !input->poll.revents ? &input->poll : NULL,
                         warn_if_slow(mapping));
    }
    return false;
}

int main(int argc, char **argv)
{
    struct mapping mapping = {.input.poll = {STDIN_FILENO, POLLIN}};
    const char *values[FLAG_COUNT] = {0};
    const char *name = flags_parse(&usage, argc, argv, values, 1, 1).words[0];
    struct error *error = &mapping.error;
    enum task_link link;
    uint32_t in_flight = 0;

    if (values[IN_FLIGHT] && !parse_count(values[IN_FLIGHT], 1, MOST_IN_FLIGHT, &in_flight, error))
        usage_bad_value(&usage, IN_FLIGHT, error);
    if (!task_client_parse_link(values[LINK], &link, error))
        usage_bad_value(&usage, LINK, error);
    if (fcntl(STDIN_FILENO, F_GETFD) < 0 || fcntl(STDOUT_FILENO, F_GETFD) < 0)
        die("standard input or output is closed; they carry the tasks and the results");
    daemon_raise_file_limit();
    mapping.client = task_client_open(name, link, values[INTERFACE], in_flight, error);

    FILE *stats = mapping.client && values[STATS] ? fopen(values[STATS], "we") : NULL;

    if (!mapping.client)
        die("%s", error->text);
    if (values[STATS] && !stats)
        die("cannot write %s: %s", values[STATS], strerror(errno));
    mapping.client->set.is_verbose = true;
    mapping.progress = progress_start("done", 0);
    mapping.progress.unit = "tasks";
    /* If the results go to a terminal, they show the progress themselves. */
    if (isatty(STDOUT_FILENO))
        mapping.progress.shown_us = NEVER_US;

    catch_stop_signals();

    bool is_whole = stream(&mapping);

    is_whole &= flush(&mapping);
    progress_clear(&mapping.progress);
    if (stats && !map_stats_write(stats, mapping.client, mapping.failures) && is_whole)
        is_whole = FAIL(error, "cannot write %s: %s", values[STATS], strerror(errno));
    if (!is_whole && !stop_signal)
        log_line("%s", error->text);
    if (mapping.failures > MOST_FAILURES_LOGGED)
        log_line("%" PRIu64 " lines in total have no result", mapping.failures);
    task_client_close(mapping.client);
    buffer_free(&mapping.input.text);
    buffer_free(&mapping.output);
    if (stop_signal)
        die_of_stop_signal();
    return is_whole && !mapping.failures ? EXIT_SUCCESS : EXIT_FAILURE;
}
