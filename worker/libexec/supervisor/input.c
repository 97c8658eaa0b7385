#include "worker/libexec/supervisor/input.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/files.h"
#include "base/os/procfs.h"
#include "base/os/thread_waits.h"
#include "worker/libexec/supervisor/credentials.h"

enum {
    CHUNK_BYTES = 64 * 1024,
    /* A minute by default. The wait counts heartbeats, so it pauses while the broker is away. */
    MOST_MISSED_HEARTBEATS = 12
};

bool input_open(struct input *input, struct error *error)
{
    return (pipe2(input->pipe, O_CLOEXEC) == 0 &&
            fcntl(input->pipe[1], F_SETFL, O_NONBLOCK) == 0) ||
           FAIL(error, "cannot make a pipe: %s", strerror(errno));
}

void input_attach(struct input *input, int socket)
{
    uint64_t taken = htobe64(input->taken_bytes);

    close_once(&input->socket);
    input->socket = socket;
    input->missed_heartbeats = 0;
    if (!write_all(socket, &taken, sizeof(taken)))
        close_once(&input->socket);
}

struct pollfd input_poll_item(const struct input *input)
{
    if (input->pending.len)
        return (struct pollfd){input->pipe[1], POLLOUT};
    return (struct pollfd){input->pipe[1] >= 0 ? input->socket : -1, POLLIN};
}

static void read_socket(struct input *input)
{
    struct pollfd peer = {input->socket, 0};
    ssize_t got = read(input->socket, buffer_extend(&input->pending, CHUNK_BYTES), CHUNK_BYTES);

    buffer_truncate(&input->pending, (size_t)MAX(got, 0));
    input->taken_bytes += input->pending.len;
    if (got > 0 || (got < 0 && errno == EAGAIN))
        return;
    /* Without POLLHUP, gpool-tunnel still has the socket open, so this is a real end of file. */
    if (got == 0 && poll(&peer, 1, 0) == 0)
        close_once(&input->pipe[1]);
    else
        close_once(&input->socket);
}

void input_pump(struct input *input)
{
    if (!input->pending.len)
        read_socket(input);
    if (!input->pending.len)
        return;

    ssize_t put = write(input->pipe[1], input->pending.data + input->written,
                        input->pending.len - input->written);

    input->written += (size_t)MAX(put, 0);
    if (input->written == input->pending.len)
        buffer_truncate(&input->pending, input->written = 0);
}

struct reader_search {
    struct stat pipe;
    pid_t pid;
    bool is_found;
};

static void check_thread(void *context, const char *thread)
{
    struct reader_search *search = context;
    struct path folder = path_format("/proc/%d/task/%s", (int)search->pid, thread);
    struct wait wait = wait_of_thread(search->pid, folder.text, search->pipe.st_ino);

    /* A thread that also waits for a timer or the network can go on without the input. */
    search->is_found |=
        wait.pipe == search->pipe.st_ino && wait.timeout_us == NEVER_US && !wait.has_outside_source;
}

static bool has_blocked_reader(const struct input *input)
{
    struct reader_search search = {0};
    proc_list descendants = procfs_descendants();

    fstat(input->pipe[0], &search.pipe);
    credentials_raise();
    VEC_EACH (proc, descendants) {
        search.pid = proc->pid;
        folder_each(path_format("/proc/%d/task", (int)proc->pid).text, check_thread, &search);
    }
    credentials_lower();
    VEC_FREE(descendants);
    return search.is_found;
}

bool input_is_abandoned(struct input *input, int64_t contact_us)
{
    if (input->pipe[1] < 0 || input->socket >= 0 || input->contact_us == contact_us)
        return false;
    input->contact_us = contact_us;
    return ++input->missed_heartbeats > MOST_MISSED_HEARTBEATS && has_blocked_reader(input);
}

void input_close(struct input *input)
{
    close_once(&input->pipe[0]);
    close_once(&input->pipe[1]);
    close_once(&input->socket);
    buffer_free(&input->pending);
}
