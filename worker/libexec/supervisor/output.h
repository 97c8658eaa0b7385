/* One stream of a job's output, copied from a pipe to the user's file and to the node's log. */
#pragma once

#include <poll.h>

#include "worker/ipc/supervisor.h"

struct output {
    int pipe[2];   /* both ends stay open, so that a job's end wakes the supervisor only once */
    int file, log; /* -1 if not open; the log is created at the first byte */
    int stream;
    const char *path, *log_base;
    uint64_t logged;
    int file_errno, log_errno; /* why a write failed, or 0 */
    /* The last byte was not a newline. */
    bool in_line;
};

struct job;

void output_init(struct output *output, const char *log_base, int stream);
/* The pipe belongs to the job's account, so that the job can open /dev/stdout and /dev/stderr. */
bool output_open_pipe(struct output *output, uid_t job_uid, struct error *error);
/* Opens the user's file, and makes the folders above it. Does nothing if the path is empty. */
bool output_open_file(struct output *output, const char *path, bool appends, struct error *error);
/*
 * What to poll for this stream. The descriptor is -1 while the job must wait for `gpool run` to
 * read more.
 */
struct pollfd output_poll_item(const struct job *job, int stream);
/* Copies what is in the pipe, up to one buffer. Returns whether there was anything. */
bool output_pump(struct output *output);
/* Like output_pump, but reads from `fd`. */
bool output_copy(struct output *output, int fd);
/* Adds a line that starts with "gpool:". */
PRINTF_LIKE(2) void output_note(struct output *output, const char *format, ...);
void output_close(struct output *output);
/* After output_close, adds to the job's end reason what could not be written. */
void output_describe_losses(const struct output *output, char *reason, size_t size);
