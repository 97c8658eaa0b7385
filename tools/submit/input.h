/*
 * Sends the standard input of `gpool run` to its job, through a tunnel. A child process does this,
 * so that a slow reader of the output never holds up the input. The node's end is
 * worker/libexec/supervisor/input.h.
 */
#pragma once

#include "tools/submit/context.h"

struct input_sender {
    pid_t pid;     /* 0 if there is none */
    int notify_fd; /* gets a byte when the first piped input leaves */
};

/* False if standard input is certain to be empty, as /dev/null is. */
bool input_may_have_data(void);
/* If the input cannot be delivered whole, the sender says why and cancels the job. */
bool input_sender_start(struct input_sender *sender, struct context *context, JobRef *ref);
/* Ends the sender without ending the input. Returns whether it sent from a pipe or a file. */
bool input_sender_stop(struct input_sender *sender);
