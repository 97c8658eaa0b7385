#include "tools/slurm/rank_input.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/files.h"
#include "base/os/standard_streams.h"

enum {
    CHUNK_BYTES = 64 * 1024,
    FREE_STEP_BYTES = 16 * 1024 * 1024,
    MOST_LAG_BYTES = 1024 * 1024 * 1024
};

static bool open_file(struct rank_input *input, struct error *error)
{
    const char *folder = getenv("TMPDIR");
    struct stat info;

    if (fstat(STDIN_FILENO, &info) == 0 && S_ISREG(info.st_mode) && info.st_blocks) {
        input->file = STDIN_FILENO;
        input->start = MIN(lseek(STDIN_FILENO, 0, SEEK_CUR), info.st_size);
        input->end = info.st_size;
        return input->has_ended = true;
    }

    struct path path = path_format("%s/srun-input-XXXXXX", folder && *folder ? folder : "/tmp");

    input->file = mkostemp(path.text, O_CLOEXEC);
    return (input->file >= 0 && unlink(path.text) == 0) ||
           FAIL(error, "cannot make %s for the ranks' input: %s", path.text, strerror(errno));
}

int rank_input_add(struct rank_input *input, uint32_t rank, struct error *error)
{
    int ends[2];

    if (!input->pipes.len && !open_file(input, error))
        return -1;
    if (pipe2(ends, O_CLOEXEC) != 0) {
        error_set(error, "cannot make the input of rank %u: %s", rank, strerror(errno));
        return -1;
    }
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    VEC_PUSH(input->pipes, (struct rank_pipe){ends[1], rank, input->start});
    return ends[0];
}

/*
 * Frees the part of the file that all ranks have read. Returns false if the slowest rank is too far
 * behind for more input to be read.
 */
static bool make_room(struct rank_input *input, const struct rank_pipe *slowest)
{
    if (slowest->offset - input->start >= FREE_STEP_BYTES) {
        fallocate(input->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, slowest->offset);
        input->start = slowest->offset;
    }
    if (input->end - slowest->offset < MOST_LAG_BYTES)
        return true;
    if (!input->has_warned)
        log_line("waiting for rank %u to read its input; --input=0 gives it to rank 0 alone",
                 slowest->rank);
    input->has_warned = true;
    return false;
}

void rank_input_poll_items(struct rank_input *input, struct pollfd *items, int64_t *until_us)
{
    const struct rank_pipe *slowest = NULL;
    bool wants_more = false;

    VEC_EACH (rank_pipe, input->pipes) {
        bool has_all = rank_pipe->offset == input->end;

        if (has_all && input->has_ended)
            close_once(&rank_pipe->fd);
        *items++ = (struct pollfd){rank_pipe->fd, has_all ? 0 : POLLOUT};
        wants_more |= rank_pipe->fd >= 0 && has_all;
        if (rank_pipe->fd >= 0 && (!slowest || rank_pipe->offset < slowest->offset))
            slowest = rank_pipe;
    }
    *items = (struct pollfd){-1, POLLIN};
    if (wants_more && slowest && make_room(input, slowest))
        items->fd = standard_input_to_poll(until_us);
}

static bool read_more(struct rank_input *input, struct error *error)
{
    char chunk[CHUNK_BYTES];
    ssize_t got = standard_input_read(chunk, sizeof(chunk));

    if (got < 0)
        return errno == EAGAIN || FAIL(error, "cannot read standard input: %s", strerror(errno));
    if (!write_all(input->file, chunk, (size_t)got))
        return FAIL(error, "cannot keep the ranks' input in a temporary file: %s", strerror(errno));
    input->end += got;
    input->has_ended = !got;
    return true;
}

static bool write_more(const struct rank_input *input, struct rank_pipe *rank_pipe,
                       struct error *error)
{
    char chunk[CHUNK_BYTES];
    ssize_t got =
        pread(input->file, chunk, (size_t)MIN(CHUNK_BYTES, input->end - rank_pipe->offset),
              rank_pipe->offset);

    if (got <= 0)
        return FAIL(error, "cannot read the input of rank %u: %s", rank_pipe->rank,
                    got ? strerror(errno) : "the file has shrunk");

    ssize_t put = write(rank_pipe->fd, chunk, (size_t)got);

    rank_pipe->offset += MAX(put, 0);
    return true;
}

bool rank_input_pump(struct rank_input *input, const struct pollfd *items, struct error *error)
{
    VEC_EACH (rank_pipe, input->pipes) {
        int events = items++->revents;

        if (events & POLLERR)
            close_once(&rank_pipe->fd);
        else if (events && !write_more(input, rank_pipe, error))
            return false;
    }
    return !items->revents || read_more(input, error);
}

void rank_input_close(struct rank_input *input)
{
    VEC_EACH (rank_pipe, input->pipes)
        close_once(&rank_pipe->fd);
    VEC_FREE(input->pipes);
    if (input->file != STDIN_FILENO)
        close_once(&input->file);
}
