/* Runs `gpool` as a child, so that the console and the page say and do just what it would. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

struct subcommand {
    pid_t pid; /* 0 once it has ended */
    int fd;    /* to poll while there is a pid */
    bool has_failed;
    struct buffer output;
};

/* `words` end with NULL. A failure to start is reported like any other, in the output. */
void subcommand_start(struct subcommand *child, const char *const *words, bool takes_errors);
/* Waits for more of its output, or for its end. Only the last `most_bytes` or so are kept. */
void subcommand_read(struct subcommand *child, size_t most_bytes);
/* Ends it, if need be, and leaves it zeroed. */
void subcommand_free(struct subcommand *child);
