#include "tools/submit/shell.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/daemon.h"
#include "base/os/standard_streams.h"
#include "base/text.h"
#include "tools/client/tunnel.h"
#include "tools/jobspec/shell_words.h"
#include "tools/submit/arguments.h"

enum {
    TERMINAL_STREAM = 1,
    ERROR_STREAM,
    USUAL_ROWS = 24,
    USUAL_COLUMNS = 80
};

struct shell_session {
    struct context *context;
    StreamRequest request;
    bool has_begun, is_closed;
    int status; /* the exit status, or -1 for a failure that the context's error describes */
};

static struct winsize window_size(void)
{
    struct winsize size;

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
            return size;
    return (struct winsize){USUAL_ROWS, USUAL_COLUMNS};
}

Terminal *terminal_describe(struct arena *arena)
{
    ARENA_NEW(arena, Terminal, terminal, TERMINAL__INIT);
    struct winsize size = window_size();
    char *type = getenv("TERM");

    terminal->rows = size.ws_row;
    terminal->columns = size.ws_col;
    terminal->type = type && text_fits(type, NAME_MAX_BYTES) ? type : "";
    return terminal;
}

static void on_node_frame(void *context, enum tunnel_kind kind, uint32_t id, struct stream *stream,
                          blob body)
{
    struct shell_session *session = context;

    if (kind != TUNNEL_CLOSE || id != TERMINAL_STREAM || !stream || !body.len)
        return;
    session->is_closed = true;
    session->status = body.len > 1 ? -1 : body.data[0];
    error_set(&session->context->error, "%.*s", (int)body.len - 1, (const char *)body.data + 1);
}

static int watch_window(void)
{
    sigset_t resized;

    sigemptyset(&resized);
    sigaddset(&resized, SIGWINCH);
    sigprocmask(SIG_BLOCK, &resized, NULL);
    return signalfd(-1, &resized, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void send_size(struct tunnel *tunnel, int window_fd)
{
    struct signalfd_siginfo signal;
    uint8_t body[2 * sizeof(uint16_t)];

    while (read(window_fd, &signal, sizeof(signal)) > 0)
        continue;

    struct winsize size = window_size();

    put_big_endian(body, (uint64_t)size.ws_row << 16 | size.ws_col, sizeof(body));
    tunnel_send(tunnel, TUNNEL_RESIZE, TERMINAL_STREAM, blob_of(body, sizeof(body)));
}

/*
 * Returns whether the terminal is now raw. It is left alone while this process is in the
 * background.
 */
static bool make_raw(struct termios *before)
{
    if (standard_input_is_in_background() || tcgetattr(STDIN_FILENO, before) != 0)
        return false;

    struct termios raw = *before;

    cfmakeraw(&raw);
    return tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
}

static void open_streams(struct shell_session *session, struct tunnel *tunnel)
{
    tunnel_add(tunnel, TERMINAL_STREAM, STREAM_CONSOLE, STDIN_FILENO, STDOUT_FILENO);
    if (!session->request.terminal) {
        tunnel_add(tunnel, ERROR_STREAM, STREAM_CONSOLE, -1, STDERR_FILENO);
        tunnel_send(tunnel, TUNNEL_OPEN_ERRORS, ERROR_STREAM, (blob){0});
    }
    tunnel_send(tunnel, TUNNEL_OPEN, TERMINAL_STREAM,
                codec_pack(&session->context->arena, &session->request));
}

static bool has_more_output(const struct shell_session *session, const struct tunnel *tunnel)
{
    bool has_more = !tunnel->is_over && !session->is_closed;

    VEC_EACH (stream, tunnel->streams)
        has_more |= (*stream)->unwritten.len > 0;
    return has_more && !tunnel->write_errno;
}

/*
 * Copies between this process and the job until the command ends or the tunnel breaks. The terminal
 * is raw meanwhile, so that Ctrl-C and the like go to the job.
 */
static void relay_streams(struct shell_session *session, struct tunnel *tunnel)
{
    struct client *client = &session->context->client;
    struct termios before;
    /*
     * In a script or a pipeline, the command gets no terminal. It then sees the end of its input,
     * and its output arrives unchanged.
     */
    bool wants_terminal =
        session->request.attach || (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO));
    bool is_to_be_raw = wants_terminal && isatty(STDIN_FILENO), is_raw = false;
    int window_fd = watch_window();

    session->request.terminal = wants_terminal ? terminal_describe(&session->context->arena) : NULL;
    open_streams(session, tunnel);
    while (has_more_output(session, tunnel) && !client->interrupted) {
        zmq_pollitem_t own[TUNNEL_OWN_ITEMS] = {{.fd = window_fd, .events = ZMQ_POLLIN},
                                                {.fd = client->interrupt_fd, .events = ZMQ_POLLIN}};

        is_raw = is_raw || (is_to_be_raw && make_raw(&before));
        tunnel_step(tunnel, own, NEVER_US);
        if (own[0].revents)
            send_size(tunnel, window_fd);
        client->interrupted = own[1].revents;
    }
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &before);
    close(window_fd);
    /* The status counts only if all of the output was written. */
    session->is_closed &= !tunnel->write_errno && !client->interrupted;
    if (tunnel->write_errno)
        error_set(&session->context->error, "cannot write the output: %s",
                  strerror(tunnel->write_errno));
    else if (!session->is_closed)
        error_set(&session->context->error, "%s",
                  tunnel->was_tampered_with ? TUNNEL_WAS_TAMPERED_WITH
                  : client->interrupted
                      ? "interrupted"
                      : "the job has ended, or the connection to its node has broken");
}

/*
 * Returns TUNNEL_OPENED if the session ran to its end. Only a session that is attached to the job's
 * own terminal reconnects after the tunnel breaks.
 */
static enum tunnel_result run_session(struct shell_session *session, const JobRef *ref,
                                      bool mentions_waiting)
{
    struct client *client = &session->context->client;
    struct tunnel tunnel = {.on_control = on_node_frame, .context = session};

    for (;;) {
        enum tunnel_result result = client_open_tunnel(
            client, ref, NULL, &tunnel, mentions_waiting ? TUNNEL_MENTIONS_WAITING : 0,
            &session->context->error);

        if (result != TUNNEL_OPENED)
            return result;
        /* After a reconnection, a person can see which input was lost, but a pipeline cannot. */
        if (session->has_begun && !isatty(STDIN_FILENO)) {
            tunnel_free(&tunnel);
            error_set(&session->context->error,
                      "the connection to the job's terminal broke, so piped input may be lost; "
                      "run it without --pty");
            return TUNNEL_FAILED;
        }
        session->has_begun = true;
        relay_streams(session, &tunnel);

        bool has_broken = tunnel.is_over && !tunnel.was_tampered_with && !tunnel.write_errno &&
                          !session->is_closed && !client->interrupted;

        tunnel_free(&tunnel);
        if (!has_broken || !session->request.attach)
            return session->is_closed ? TUNNEL_OPENED : TUNNEL_FAILED;
        if (!client_reconnect(client, &session->context->error))
            return TUNNEL_FAILED;
    }
}

bool terminal_attach(struct context *context, const JobRef *ref)
{
    for (bool is_again = false;; is_again = true) {
        struct shell_session session = {context, STREAM_REQUEST__INIT, .has_begun = is_again};

        session.request.attach = true;

        enum tunnel_result result = run_session(&session, ref, is_again);
        bool is_elsewhere =
            session.status < 0 && strcmp(context->error.text, TUNNEL_JOB_HAS_ENDED) != 0;

        if (is_elsewhere)
            log_line("%s", context->error.text);
        if (result != TUNNEL_OPENED || is_elsewhere)
            return result != TUNNEL_FAILED;
    }
}

int command_shell(struct context *context, int argc, char **argv)
{
    static const struct flag flags[] = {
        {"attach", 0, NULL, "take over the terminal of a job started with 'gpool run --pty'"}};
    static const struct usage usage = {
        "gpool shell",
        "ID [-- COMMAND [ARGS...]]",
        "Open a shell, or run a command, inside one of your jobs. It has the job's account,\n"
        "directory, environment, GPUs and limits. It waits for the job to start, and ends with it.",
        "gpool shell 12 -- nvidia-smi",
        flags,
        ARRAY_LEN(flags)};
    const char *attach = NULL, *line = "";
    struct operands words = flags_parse(&usage, argc, argv, &attach, 1, INT32_MAX);
    JobRef ref = job_ref_parse(&usage, words.words[0]);
    struct shell_session session = {context, STREAM_REQUEST__INIT};

    if (attach && words.count > 1)
        usage_error(&usage, "--attach takes no command");
    for (int i = 1; i < words.count; i++)
        line = arena_printf(&context->arena, "%s %s", line,
                            shell_words_quote(&context->arena, words.words[i]));
    if (strlen(line) >= TUNNEL_MOST_COMMAND_BYTES)
        usage_error(&usage, "the command is longer than the limit of %d bytes",
                    TUNNEL_MOST_COMMAND_BYTES - 1);
    session.request.attach = attach != NULL;
    session.request.command = blob_of_text(line);
    if (!context_client(context) ||
        !client_has_own_key(&context->client, "open a shell", &context->error))
        return context_fail(context);
    context->client.interrupt_fd = daemon_stop_signals();
    return run_session(&session, &ref, true) == TUNNEL_OPENED && session.status >= 0
               ? session.status
               : context_fail(context);
}
