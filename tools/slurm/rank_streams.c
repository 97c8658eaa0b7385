#include "tools/slurm/rank_streams.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/lists.h"
#include "base/log.h"
#include "base/os/files.h"
#include "base/os/standard_streams.h"

enum {
    CHUNK_BYTES = 64 * 1024,
    MOST_LAST_READS = 32
};

static const char *variable_or(const char *variable, const char *otherwise)
{
    const char *text = getenv(variable);

    return text ? text : otherwise;
}

static const char *file_of(const struct step *step, const char *pattern, uint32_t rank)
{
    const char *id = variable_or("SLURM_JOB_ID", "0"), *index = getenv("SLURM_ARRAY_TASK_ID");
    struct file_codes codes = {.id = strtoull(id, NULL, 10),
                               .array_id =
                                   strtoull(variable_or("SLURM_ARRAY_JOB_ID", id), NULL, 10),
                               .index = index ? (uint32_t)strtoul(index, NULL, 10) : NO_ARRAY_INDEX,
                               .rank = rank,
                               .name = variable_or("SLURM_JOB_NAME", ""),
                               .user = variable_or("SLURM_JOB_USER", ""),
                               .node = variable_or("SLURMD_NODENAME", ""),
                               .step = arena_printf(step->arena, "%u", step->id)};

    return list_has("none", pattern) ? "/dev/null"
                                     : file_pattern_expand(step->arena, pattern, &codes);
}

static bool appends(const struct step *step)
{
    const char *mode =
        step->values[OPTION_OPEN_MODE] ? step->values[OPTION_OPEN_MODE] : getenv("SLURM_OPEN_MODE");

    /* As with the job's own output, a later attempt keeps what the earlier ones wrote. */
    return mode ? *mode == 'a' || *mode == 'A' : getenv("SLURM_RESTART_COUNT") != NULL;
}

/* Ranks that write to the same file share a descriptor, so that none truncates another's output. */
static int open_output(struct rank_streams *streams, const char *path, struct error *error)
{
    VEC_EACH (file, streams->files)
        if (strcmp(file->path, path) == 0)
            return file->fd;

    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (appends(streams->step) ? 0 : O_TRUNC);
    int fd = open(path, flags, 0666);

    if (fd < 0 && errno == ENOENT && folders_make_above(path, 0777))
        fd = open(path, flags, 0666);
    if (fd < 0)
        error_set(error, "cannot write %s: %s", path, strerror(errno));
    else
        VEC_PUSH(streams->files, (struct step_file){path, fd});
    return fd;
}

static int copy_of(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static int open_input(struct rank_streams *streams, uint32_t rank, struct error *error)
{
    const struct step *step = streams->step;
    bool is_for_all = step->input_rank == STEP_INPUT_TO_ALL;
    const char *path = step->input_pattern ? file_of(step, step->input_pattern, rank)
                       : standard_input_is_null() || (!is_for_all && rank != step->input_rank)
                           ? "/dev/null"
                           : NULL;

    /*
     * The input goes through srun if several ranks need it, or if it is a terminal and srun is in
     * the background, where reading it would stop the rank.
     */
    if (!path && ((is_for_all && step->ranks > 1) || standard_input_is_in_background()))
        return rank_input_add(&streams->input, rank, error);

    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : copy_of(STDIN_FILENO);

    if (fd < 0)
        error_set(error, "cannot read %s: %s", path ? path : "standard input", strerror(errno));
    return fd;
}

static int through_labeller(struct rank_streams *streams, uint32_t rank, int to)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    VEC_PUSH(streams->labellers, (struct labeller){ends[0], to, rank});
    return ends[1];
}

bool rank_streams_open(struct rank_streams *streams, uint32_t rank, int fds[3], struct error *error)
{
    const struct step *step = streams->step;

    fds[STDOUT_FILENO] = fds[STDERR_FILENO] = -1;
    if ((fds[STDIN_FILENO] = open_input(streams, rank, error)) < 0)
        return false;
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        const char *pattern =
            step->values[stream == STDERR_FILENO && step->values[OPTION_ERROR] ? OPTION_ERROR
                                                                               : OPTION_OUTPUT];
        int to = pattern && !list_has("all", pattern)
                     ? open_output(streams, file_of(step, pattern, rank), error)
                     : stream;

        if (to < 0)
            return false;
        fds[stream] = step->values[SRUN_LABEL] ? through_labeller(streams, rank, to) : copy_of(to);
        if (fds[stream] < 0)
            return FAIL(error, "cannot make the streams of rank %u: %s", rank, strerror(errno));
    }
    return true;
}

static void end_line(const struct rank_streams *streams, struct labeller *labeller,
                     struct buffer *out)
{
    buffer_printf(out, "%*u: ", snprintf(NULL, 0, "%u", streams->step->ranks - 1), labeller->rank);
    buffer_add(out, buffer_text(&labeller->line), labeller->line.len);
    buffer_add(out, "\n", 1);
    buffer_truncate(&labeller->line, 0);
}

/* Writes each line that `data` completes, with its label. `size` is 0 at the end of the stream. */
static void write_labelled(struct rank_streams *streams, struct labeller *labeller,
                           const char *data, size_t size)
{
    struct buffer out = {0};

    for (size_t i = 0; i < size; i++) {
        if (data[i] != '\n')
            buffer_add(&labeller->line, data + i, 1);
        if (data[i] == '\n' || labeller->line.len == CHUNK_BYTES)
            end_line(streams, labeller, &out);
    }
    if (!size && labeller->line.len)
        end_line(streams, labeller, &out);

    bool is_written = write_all(labeller->to, buffer_text(&out), out.len);

    if (!is_written && !streams->has_lost_output)
        log_line("cannot write the output of rank %u: %s", labeller->rank, strerror(errno));
    streams->has_lost_output |= !is_written;
    /* Closing the pipe tells the rank that nobody reads its output any more. */
    if (!is_written || !size)
        close_once(&labeller->from);
    buffer_free(&out);
}

bool rank_streams_pump(struct rank_streams *streams, struct labeller *labeller)
{
    char chunk[CHUNK_BYTES];
    ssize_t size = labeller->from < 0 ? -1 : read(labeller->from, chunk, sizeof(chunk));

    if (size >= 0)
        write_labelled(streams, labeller, chunk, (size_t)size);
    return size > 0;
}

void rank_streams_close(struct rank_streams *streams)
{
    VEC_EACH (labeller, streams->labellers) {
        for (int reads = 0; reads < MOST_LAST_READS && rank_streams_pump(streams, labeller);)
            reads++;
        write_labelled(streams, labeller, "", 0);
        buffer_free(&labeller->line);
    }
    VEC_EACH (file, streams->files)
        close_once(&file->fd);
    rank_input_close(&streams->input);
    VEC_FREE(streams->labellers);
    VEC_FREE(streams->files);
}
