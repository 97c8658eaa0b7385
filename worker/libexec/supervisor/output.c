#include "worker/libexec/supervisor/output.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "proto/model/lost_output.h"
#include "worker/libexec/supervisor/credentials.h"
#include "worker/libexec/supervisor/job.h"

/* `gpool run` waits this long for a broker, so a reader that is silent for longer has gone. */
#define READER_TIMEOUT_US (900 * SECOND_US)
enum {
    CHUNK_BYTES = 64 * 1024
};

void output_init(struct output *output, const char *log_base, int stream)
{
    *output = (struct output){{-1, -1}, -1, -1, stream, NULL, log_base};
}

bool output_open_pipe(struct output *output, uid_t job_uid, struct error *error)
{
    return (pipe2(output->pipe, O_CLOEXEC) == 0 &&
            fcntl(output->pipe[0], F_SETFL, O_NONBLOCK) == 0 &&
            (job_uid == getuid() || fchown(output->pipe[0], job_uid, (gid_t)-1) == 0)) ||
           FAIL(error, "cannot make a pipe: %s", strerror(errno));
}

bool output_open_file(struct output *output, const char *path, bool appends, struct error *error)
{
    /* The file is non-blocking, so that a FIFO cannot delay the time limit. */
    const int flags =
        O_WRONLY | O_CREAT | (appends ? 0 : O_TRUNC) | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;

    if (!*path)
        return true;
    output->path = path;
    output->file = open(path, flags, 0666);
    if (output->file < 0 && errno == ENOENT && folders_make_above(path, 0777))
        output->file = open(path, flags, 0666);
    return output->file >= 0 ||
           FAIL(error, "cannot write the output file %s: %s", path, strerror(errno));
}

static void add_to_log(struct output *output, const char *data, size_t size)
{
    if (output->log < 0) {
        credentials_raise();
        output->log = open(log_stream_path(output->log_base, output->stream).text,
                           O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        credentials_lower();
    }
    if (output->log < 0 || !write_all(output->log, data, size)) {
        output->log_errno = errno;
        return;
    }

    bool trim_due =
        (output->logged + size) / LOG_TRIM_STEP_BYTES != output->logged / LOG_TRIM_STEP_BYTES;

    output->logged += size;
    if (trim_due && output->logged > LOG_KEPT_BYTES + LOG_TRIM_STEP_BYTES)
        fallocate(output->log, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  (off_t)(output->logged - LOG_KEPT_BYTES - LOG_TRIM_STEP_BYTES));
}

static void add(struct output *output, const char *data, size_t size)
{
    /* Later writes are still tried, since a full disk may get room again. */
    if (output->file >= 0 && !write_all(output->file, data, size))
        output->file_errno = errno;
    add_to_log(output, data, size);
    output->in_line = data[size - 1] != '\n';
}

struct pollfd output_poll_item(const struct job *job, int stream)
{
    const struct output *output = &job->outputs[stream];
    const struct status_reader *reader = &job->status->reader;
    uint64_t limit = reader->write_limits[stream];
    int64_t last_read_us = reader->last_read_us;
    /*
     * Output is not held back once the first process has exited, since the processes that remain,
     * such as a `tee`, have only a moment to finish.
     */
    bool must_wait = job->spec->streamed && job->report.exit_code < 0 &&
                     output->logged >= (limit ? limit : LOG_MOST_UNREAD_BYTES) &&
                     clock_steady_us() < MAX(last_read_us, job->began_us) + READER_TIMEOUT_US;

    return (struct pollfd){must_wait ? -1 : output->pipe[0], POLLIN};
}

bool output_pump(struct output *output)
{
    return output_copy(output, output->pipe[0]);
}

bool output_copy(struct output *output, int fd)
{
    static char chunk[CHUNK_BYTES];
    ssize_t got = fd < 0 ? -1 : read(fd, chunk, sizeof(chunk));

    if (got > 0)
        add(output, chunk, (size_t)got);
    return got > 0;
}

void output_note(struct output *output, const char *format, ...)
{
    char text[1024], line[sizeof(text) + 16];

    FORMAT_INTO(text, format);
    add(output, line,
        (size_t)snprintf(line, sizeof(line), "%sgpool: %s\n", output->in_line ? "\n" : "", text));
}

void output_close(struct output *output)
{
    close_once(&output->pipe[0]);
    close_once(&output->pipe[1]);
    close_once(&output->log);
    /* A network filesystem may report a failed write only here. */
    if (output->file >= 0 && close(output->file) != 0)
        output->file_errno = errno;
    output->file = -1;
}

static void describe_loss(const char *what, int cause, char *reason, size_t size)
{
    size_t used = strlen(reason);

    if (cause)
        snprintf(reason + used, size - used, "%s%s" OUTPUT_IS_INCOMPLETE "%s", used ? "; " : "",
                 what, strerror(cause));
}

void output_describe_losses(const struct output *output, char *reason, size_t size)
{
    describe_loss(OUTPUT_LOG_NAME, output->log_errno, reason, size);
    describe_loss(output->path, output->file_errno, reason, size);
}
