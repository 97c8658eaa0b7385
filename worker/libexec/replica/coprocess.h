/*
 * A served line program, with a pipe to its input and a terminal as its output. The output is a
 * terminal because most programs would hold their results back in a buffer if it were a pipe.
 */
#pragma once

#include "proto/tasks/server.h"
#include "worker/libexec/replica/child.h"
#include "worker/libexec/replica/threads.h"

enum {
    COPROCESS_ENDED,
    COPROCESS_OUTPUT,
    COPROCESS_INPUT,
    COPROCESS_FD_COUNT
};

struct coprocess {
    struct task_server server; /* The source of tasks. It lasts across restarts. */
    char **command;
    struct child child;
    struct threads threads;
    struct pollfd fds[COPROCESS_FD_COUNT];
    int input_fd, unread_fd; /* The write end and the read end of the program's input. */
    int terminal_fd;         /* The program's end of its output. */
    struct buffer input, output;
    size_t written; /* How much of `input` is in the pipe. */
    size_t ever_written;
    bool has_served; /* Whether it has read a task since the replica started. */
    int64_t started_us, announce_us;
};

/* Opens the task server and starts the program. Exits on failure. */
void coprocess_open(struct coprocess *coprocess, const struct service_key *key, char **argv);
/*
 * Ends the program's input, gives it a moment to exit, kills what is left, and starts it again.
 * What it still prints goes to the log. Returns whether there was any such output.
 */
bool coprocess_restart(struct coprocess *coprocess);
/* Call it once the program has ended by itself. Returns the replica's exit status. */
int coprocess_close(struct coprocess *coprocess);

/* Waits for a task, for the program, or until a time. Returns whether it has taken a task. */
bool coprocess_wait(struct coprocess *coprocess, struct frame *task, int64_t until_us);
bool coprocess_has_ended(struct coprocess *coprocess);
/* Writes as much of `input` as the pipe takes. */
void coprocess_write(struct coprocess *coprocess);
/* Whether the program has read all of `input`. */
bool coprocess_has_read_all(struct coprocess *coprocess);
/* Adds what the program has printed to `output`. Returns whether there was anything. */
bool coprocess_read(struct coprocess *coprocess);
/* Moves `output` to the job's log. */
void coprocess_log_output(struct coprocess *coprocess);

/* Why a task cannot be given as a line, or NULL. */
const char *task_refusal(const struct frame *task);
/* Answers the oldest task with a failure. */
void coprocess_fail(struct coprocess *coprocess, const char *cause);
/*
 * Whether the program is to be given up because it holds a task whose client has left while others
 * wait. It has been silent for `silent_us`, and its longest task has taken `longest_us`.
 */
bool coprocess_is_stuck(const struct coprocess *coprocess, int64_t silent_us, int64_t longest_us);

#define RESULT_TOO_LONG "its result is too long"
