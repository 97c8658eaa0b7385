#include "tools/submit/input.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/os/process.h"
#include "base/os/standard_streams.h"
#include "tools/client/tunnel.h"

/* With no input to send, wait this long before opening a tunnel. A short job then needs none. */
#define IDLE_START_US SECOND_US
enum {
    INPUT_STREAM = 1,
    /*
     * How much input is kept for resending. A broken tunnel can lose what its window and the node's
     * socket held, which is far less.
     */
    KEPT_BYTES = 16 * 1024 * 1024
};

struct sending {
    struct client *client;
    struct error *error;
    int notify_fd;
    bool is_terminal, has_ended, has_failed;
    off_t file_start;    /* the offset at which a regular file began; -1 for other input */
    uint8_t *kept;       /* a ring buffer of the last KEPT_BYTES that were read */
    uint64_t read_bytes; /* how much of the input has been read */
    uint64_t position;   /* the offset of the next byte to send */
};

bool input_may_have_data(void)
{
    struct pollfd item = {STDIN_FILENO, POLLIN};

    return !standard_input_is_null() && !(poll(&item, 1, 0) == 1 && item.revents == POLLHUP);
}

/* Continues at the first byte that the node lacks, which is 0 for a new attempt. */
static bool resume_at(struct sending *sending, uint64_t position)
{
    if (position > sending->read_bytes)
        return FAIL(sending->error, "the job has had input from another program");
    if (sending->read_bytes - position > KEPT_BYTES && sending->file_start < 0)
        return FAIL(sending->error,
                    "the job was started again, and more than %d MiB of a pipe cannot be sent "
                    "twice; redirect the input from a file",
                    KEPT_BYTES >> 20);
    sending->position = position;
    if (sending->file_start < 0)
        return true;
    sending->read_bytes = position;
    sending->has_ended = false;
    return lseek(STDIN_FILENO, sending->file_start + (off_t)position, SEEK_SET) >= 0 ||
           FAIL(sending->error, "cannot read it again: %s", strerror(errno));
}

/*
 * Whether the parent has been sent a signal that will end it. Such a signal stays pending in the
 * parent for as long as this process lives.
 */
static bool is_parent_ending(void)
{
    const uint64_t fatal_signals =
        1 << (SIGHUP - 1) | 1 << (SIGINT - 1) | 1 << (SIGKILL - 1) | 1 << (SIGTERM - 1);
    struct kernel_text status = kernel_read(path_format("/proc/%d", (int)getppid()).text, "status");
    const char *pending = strstr(status.text, "\nShdPnd:");

    return pending && strtoull(pending + strlen("\nShdPnd:"), NULL, 16) & fatal_signals;
}

static bool read_input(struct sending *sending)
{
    size_t at = sending->read_bytes % KEPT_BYTES;
    ssize_t got =
        standard_input_read(sending->kept + at, MIN(KEPT_BYTES - at, TUNNEL_MOST_DATA_BYTES));

    if (got < 0)
        return errno == EAGAIN || FAIL(sending->error, "cannot read it: %s", strerror(errno));
    /*
     * Whoever kills a command often closes its input next. The job must not take that for the
     * normal end of its input.
     */
    if (!got && is_parent_ending())
        _exit(EXIT_FAILURE);
    if (got && !sending->read_bytes && !sending->is_terminal)
        write_all(sending->notify_fd, "", 1);
    sending->read_bytes += (uint64_t)got;
    sending->has_ended = !got;
    return true;
}

static void send_kept(struct sending *sending, struct tunnel *tunnel, struct stream *stream)
{
    while (sending->position < sending->read_bytes && stream_may_send(stream)) {
        size_t at = sending->position % KEPT_BYTES;
        size_t size = MIN(MIN(KEPT_BYTES - at, TUNNEL_MOST_DATA_BYTES),
                          sending->read_bytes - sending->position);

        tunnel_send_data(tunnel, stream, blob_of(sending->kept + at, size));
        sending->position += size;
    }
    if (sending->has_ended && sending->position == sending->read_bytes && !stream->in_is_over)
        tunnel_send_data(tunnel, stream, (blob){0});
}

static void on_node_frame(void *context, enum tunnel_kind kind, uint32_t id, struct stream *stream,
                          blob body)
{
    struct sending *sending = context;

    if (kind != TUNNEL_CLOSE || id != INPUT_STREAM || !stream || body.len <= 1)
        return;
    error_set(sending->error, "%.*s", (int)body.len - 1, (const char *)body.data + 1);
    sending->has_failed = strcmp(sending->error->text, TUNNEL_JOB_HAS_ENDED) != 0;
}

/* Sends until the tunnel ends. Returns false if another tunnel would not help. */
static bool send_through(struct sending *sending, struct tunnel *tunnel)
{
    StreamRequest request = STREAM_REQUEST__INIT;
    struct stream *stream = tunnel_add(tunnel, INPUT_STREAM, STREAM_CONSOLE, -1, -1);
    struct arena arena = {0};
    bool has_resumed = false;

    request.attach = true;
    tunnel_send(tunnel, TUNNEL_OPEN, INPUT_STREAM, codec_pack(&arena, &request));
    arena_free(&arena);
    while (!tunnel->is_over && tunnel->streams.len && !stream->is_closed) {
        zmq_pollitem_t own[TUNNEL_OWN_ITEMS] = {{.fd = -1, .events = ZMQ_POLLIN}, {.fd = -1}};
        int64_t until_us = NEVER_US;

        if (!has_resumed && stream->unwritten.len == sizeof(uint64_t)) {
            if (!resume_at(sending,
                           get_big_endian((uint8_t *)stream->unwritten.data, sizeof(uint64_t))))
                return false;
            has_resumed = true;
        }
        if (has_resumed)
            send_kept(sending, tunnel, stream);
        if (has_resumed && stream_may_send(stream))
            own[0].fd = standard_input_to_poll(&until_us);
        tunnel_step(tunnel, own, until_us);
        if (own[0].revents && !read_input(sending))
            return false;
    }
    if (tunnel->was_tampered_with)
        return FAIL(sending->error, TUNNEL_WAS_TAMPERED_WITH);
    return !sending->has_failed;
}

/*
 * Returns false if the input cannot be delivered. It waits for the broker indefinitely: only the
 * parent decides to give up, and it then leaves the job running.
 */
static bool send_input(struct sending *sending, const JobRef *ref)
{
    struct connection *connection = &sending->client->connection;
    struct tunnel tunnel = {.on_control = on_node_frame, .context = sending};
    int64_t until_us = clock_steady_us() + IDLE_START_US;
    struct pollfd item = {standard_input_to_poll(&until_us), POLLIN};
    bool may_go_on = true;

    poll(&item, 1, clock_timeout_ms(until_us));
    while (may_go_on) {
        connection->failure = (struct error){""};

        enum tunnel_result result = client_open_tunnel(sending->client, ref, NULL, &tunnel,
                                                       TUNNEL_WAITS_FOR_START, sending->error);

        if (result == TUNNEL_JOB_ENDED)
            return true;
        if (result == TUNNEL_OPENED) {
            may_go_on = send_through(sending, &tunnel);
            tunnel_free(&tunnel);
        } else {
            may_go_on = *connection->failure.text && !connection->rejected;
        }
        if (may_go_on)
            client_reconnect(sending->client, sending->error);
    }
    return false;
}

static _Noreturn void become_sender(struct context *context, JobRef *ref, int notify_fd)
{
    struct client *client = &context->client;
    struct sending sending = {client, &context->error, notify_fd, isatty(STDIN_FILENO)};
    struct stat input;

    /* If Ctrl-Z stopped the sender, the node would conclude that it is gone. */
    signal(SIGTSTP, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
    sending.file_start = fstat(STDIN_FILENO, &input) == 0 && S_ISREG(input.st_mode)
                             ? lseek(STDIN_FILENO, 0, SEEK_CUR)
                             : -1;
    sending.kept = xcalloc(1, KEPT_BYTES);
    /* ZeroMQ's threads do not survive a fork, so the parent's connection cannot be used here. */
    connection_init(&client->connection, client->connection.keys, client->connection.grid);
    client->patient = client->is_quiet = true;
    if (!send_input(&sending, ref)) {
        log_line("cannot send standard input to job %" PRIu64 ": %s", ref->id, context->error.text);
        if (client_reconnect(client, &context->error))
            context_cancel(context, ref);
    }
    _exit(EXIT_SUCCESS);
}

bool input_sender_start(struct input_sender *sender, struct context *context, JobRef *ref)
{
    pid_t parent = getpid();
    int notify[2] = {-1, -1};

    signal(SIGCHLD, SIG_DFL);

    pid_t pid = pipe2(notify, O_CLOEXEC | O_NONBLOCK) == 0 ? fork() : -1;

    if (pid < 0)
        error_set(&context->error, "cannot start sending standard input: %s", strerror(errno));
    if (!pid && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        _exit(EXIT_FAILURE);
    if (!pid)
        become_sender(context, ref, notify[1]);
    close_once(&notify[1]);
    *sender = (struct input_sender){MAX(pid, 0), notify[0]};
    return pid > 0;
}

bool input_sender_stop(struct input_sender *sender)
{
    char notify;

    if (!sender->pid)
        return false;
    signal_process(sender->pid, SIGKILL);
    waitpid(sender->pid, NULL, 0);
    sender->pid = 0;

    bool has_sent = read(sender->notify_fd, &notify, 1) == 1;

    close_once(&sender->notify_fd);
    return has_sent;
}
