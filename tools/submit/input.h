/*
 * Sends the standard input of `gpool run` to its job, through a tunnel. A child process does this,
 * so that a slow reader of the output never holds up the input. The node's end is
 * worker/libexec/supervisor/input.h.
 */
#pragma once

#include "tools/submit/context.h"

struct input_sender {
    pid_t pid;     /* the child's pid, or 0 if there is none */
    int notify_fd; /* gets a byte once input has been read from a pipe or a file */
};

/* Returns false if standard input is certain to be empty, as /dev/null is. */
bool input_may_have_data(void);
/* Starts the child. If it cannot deliver the whole input, it says why and cancels the job. */
bool input_sender_start(struct input_sender *sender, struct context *context, JobRef *ref);
/*
 * Kills the child, without sending an end of input. Returns whether it read from a pipe or a file.
 */
bool input_sender_stop(struct input_sender *sender);
