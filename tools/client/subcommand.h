/*
 * Runs `gpool` as a child, so that the console and the web page act and answer exactly as it does.
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

struct subcommand {
    pid_t pid; /* 0 once the child has ended */
    int fd;    /* the child's output; poll it while `pid` is set */
    bool has_failed;
    struct buffer output;
};

/*
 * `words` must end with NULL. If the child cannot start, `has_failed` is set and the output holds
 * the reason.
 */
void subcommand_start(struct subcommand *child, const char *const *words, bool takes_errors);
/* Waits for more output, or for the child's end. At least the last `most_bytes` are kept. */
void subcommand_read(struct subcommand *child, size_t most_bytes);
/* Kills the child if it is still running, and leaves the struct zeroed. */
void subcommand_free(struct subcommand *child);
