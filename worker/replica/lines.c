/*
 * The program writes to a terminal, since to a pipe most would hold their answers back in a buffer.
 * What it prints before it begins to read is no answer, and goes to the job's log.
 */
#include "worker/replica/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "proto/tasks/desk.h"
#include "worker/replica/child.h"

#define LONGEST_OFFER_US (20 * MILLISECOND_US)
/* Tasks that wait in its pipe hold up other clients' turns, so only quick ones do. */
#define QUICK_US (10 * MILLISECOND_US)
/* For an answer that nobody waits for any more, beyond twice the longest so far. */
#define ABANDONED_US (5 * SECOND_US)
enum {
    MOST_AHEAD = 64,
    READ_BYTES = 64 * 1024
};
enum {
    ENDED,
    ANSWERS,
    TASKS,
    FD_COUNT
};

struct lines {
    struct desk desk;
    struct child child;
    struct pollfd fds[FD_COUNT];
    int tasks_fd, unread_fd; /* the two ends of its input */
    int terminal_fd;         /* its end of its output */
    struct buffer tasks, answers;
    size_t written;
    bool is_on_offer, has_begun, has_answered;
    bool holds_bad_task; /* after all the others that it holds */
    size_t ahead;        /* how many it may hold */
    int64_t offer_us, offer_due_us, answered_us, longest_us;
};

static size_t count_owed(const struct lines *lines)
{
    return desk_held(&lines->desk) - lines->holds_bad_task;
}

static void check_answers(struct lines *lines, size_t count)
{
    bool has_surplus =
        count + (lines->answers.data[lines->answers.len - 1] != '\n') > count_owed(lines);

    if (has_surplus) {
        log_line("'%s' has printed more lines than it was given tasks, so they cannot be matched; "
                 "have it print all else to standard error",
                 lines->child.name);
        desk_announce(&lines->desk, FRAME_MISCOUNT);
        desk_close(&lines->desk);
        _exit(lines->has_answered ? EXIT_FAILURE : EXIT_CANNOT_RUN);
    }
    if (!count && lines->answers.len > TASK_MOST_BYTES) {
        log_line("'%s' has printed a line of over %d MiB", lines->child.name, TASK_MOST_MIB);
        _exit(EXIT_FAILURE);
    }
}

static void hand_in_answers(struct lines *lines, size_t new_bytes)
{
    const char *start = lines->answers.data, *end = start + lines->answers.len;
    int64_t now_us = clock_steady_us();
    size_t count = 0;

    for (const char *at = end - new_bytes; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        count++;
    check_answers(lines, count);
    if (!count)
        return;
    for (size_t i = 0; i < count; i++) {
        size_t size = (size_t)((const char *)memchr(start, '\n', (size_t)(end - start)) - start);

        if (size > TASK_MOST_BYTES)
            desk_answer(&lines->desk, FRAME_FAILURE, "its result is too long",
                        strlen("its result is too long"));
        else
            desk_answer(&lines->desk, FRAME_LINE, start, size);
        start += size + 1;
    }
    memmove(lines->answers.data, start, lines->answers.len = (size_t)(end - start));
    lines->ahead = (now_us - lines->answered_us) * (int64_t)lines->ahead < QUICK_US * (int64_t)count
                       ? MIN(lines->ahead + count, MOST_AHEAD)
                       : MAX(lines->ahead / 2, 1);
    lines->longest_us = MAX(lines->longest_us, now_us - lines->answered_us);
    lines->answered_us = now_us;
    lines->has_answered = true;
}

/* Returns whether there was anything. */
static bool read_answers(struct lines *lines)
{
    ssize_t got =
        read(lines->fds[ANSWERS].fd, buffer_extend(&lines->answers, READ_BYTES), READ_BYTES);

    lines->answers.len -= READ_BYTES - (size_t)MAX(got, 0);
    if (!got || (got < 0 && errno != EAGAIN))
        close_once(&lines->fds[ANSWERS].fd);
    if (got <= 0)
        return false;
    if (lines->has_begun) {
        hand_in_answers(lines, (size_t)got);
    } else {
        write_all(STDOUT_FILENO, lines->answers.data, lines->answers.len);
        lines->answers.len = 0;
    }
    return true;
}

static bool has_read_offer(const struct lines *lines)
{
    int unread = 0;

    return lines->is_on_offer && ioctl(lines->unread_fd, FIONREAD, &unread) == 0 && !unread;
}

/*
 * Tells greetings from answers. The first byte is offered while the program's output is held, and
 * is taken back if it is not read in that state. So what has been printed by then came before it.
 */
static void offer_first_byte(struct lines *lines)
{
    int64_t now_us = clock_steady_us();
    char byte;

    if (now_us < lines->offer_due_us)
        return;
    if (!lines->is_on_offer && desk_is_abandoned(&lines->desk)) {
        desk_answer(&lines->desk, FRAME_FAILURE, NULL, 0);
        lines->tasks.len = 0;
        return;
    }
    lines->is_on_offer = !lines->is_on_offer;
    if (lines->is_on_offer) {
        tcflow(lines->terminal_fd, TCOOFF);
        write_all(lines->tasks_fd, lines->tasks.data, 1);
        lines->offer_us = MIN(lines->offer_us + MILLISECOND_US, LONGEST_OFFER_US);
        lines->offer_due_us = now_us + lines->offer_us;
        return;
    }
    while (read_answers(lines))
        continue;
    lines->has_begun =
        vmsplice(lines->unread_fd, &(struct iovec){&byte, 1}, 1, SPLICE_F_NONBLOCK) != 1;
    lines->written = lines->has_begun;
    lines->offer_due_us = now_us + 3 * lines->offer_us;
    tcflow(lines->terminal_fd, TCOON);
    lines->answered_us = now_us;
    if (lines->has_begun)
        desk_begin(&lines->desk);
    else if (lines->offer_us == LONGEST_OFFER_US)
        desk_announce(&lines->desk, FRAME_LOADING);
}

static void write_tasks(struct lines *lines)
{
    if (!lines->has_begun && lines->tasks.len)
        offer_first_byte(lines);

    size_t size = lines->has_begun ? lines->tasks.len - lines->written : 0;
    ssize_t put = size ? write(lines->tasks_fd, lines->tasks.data + lines->written, size) : 0;

    lines->written += (size_t)MAX(put, 0);
    if (lines->written == lines->tasks.len)
        lines->written = lines->tasks.len = 0;
    lines->fds[TASKS].fd = lines->has_begun && lines->tasks.len ? lines->tasks_fd : -1;
}

static void add_line(struct buffer *tasks, const struct frame *task)
{
    buffer_add(tasks, task->body, task->size);
    buffer_add(tasks, "\n", 1);
}

static bool wants_task(const struct lines *lines)
{
    return !lines->holds_bad_task && desk_held(&lines->desk) < lines->ahead &&
           lines->tasks.len < READ_BYTES;
}

static void take_task(struct lines *lines, const struct frame *task)
{
    if (desk_held(&lines->desk) == 1)
        lines->answered_us = clock_steady_us();
    lines->holds_bad_task = memchr(task->body, '\n', task->size);
    if (!lines->holds_bad_task)
        add_line(&lines->tasks, task);
}

/* A program that hangs, or has skipped a line, would keep every later client waiting. */
static void check_for_hang(const struct lines *lines)
{
    if (!lines->has_begun || !desk_is_abandoned(&lines->desk) ||
        clock_steady_us() - lines->answered_us < ABANDONED_US + 2 * lines->longest_us ||
        !desk_keeps_others_waiting(&lines->desk))
        return;
    log_line("'%s' has not answered a task of a client that has left, and others wait; it is ended",
             lines->child.name);
    _exit(EXIT_FAILURE);
}

static int64_t next_look_us(const struct lines *lines)
{
    return !lines->has_begun && lines->tasks.len ? lines->offer_due_us
           : desk_held(&lines->desk)             ? clock_steady_us() + SECOND_US
                                                 : NEVER_US;
}

static void step(struct lines *lines)
{
    static const char bad[] = "it has a line break, and the service takes a task as a line";
    struct frame task;

    lines->fds[ENDED].revents = lines->fds[ANSWERS].revents = 0;
    for (struct desk_wait wait = {next_look_us(lines), lines->fds, FD_COUNT, !wants_task(lines)};
         desk_take(&lines->desk, &task, wait); wait = (struct desk_wait){0}) {
        take_task(lines, &task);
        if (!wants_task(lines))
            break;
    }
    if (lines->fds[ANSWERS].revents)
        read_answers(lines);
    write_tasks(lines);
    if (lines->holds_bad_task && !count_owed(lines)) {
        desk_answer(&lines->desk, FRAME_FAILURE, bad, strlen(bad));
        lines->holds_bad_task = false;
    }
    check_for_hang(lines);
}

static bool make_output(int ends[2])
{
    struct termios raw = {0};

    cfmakeraw(&raw);
    cfsetspeed(&raw, B38400);
    return openpty(&ends[0], &ends[1], NULL, &raw, NULL) == 0 &&
           fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 && fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0 &&
           fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0;
}

/* Debian's awk is mawk, which otherwise waits until its input has filled a buffer. */
static void make_interactive(char ***argv)
{
    const char *name = path_base(**argv);
    char real[PATH_MAX];

    if (strcmp(name, "mawk") == 0 || (strcmp(name, "awk") == 0 && realpath("/usr/bin/awk", real) &&
                                      strcmp(path_base(real), "mawk") == 0)) {
        (*argv)[-1] = **argv;
        **argv = "-Winteractive";
        --*argv;
    }
    setenv("TERM", "dumb", 1);
    setenv("NO_COLOR", "1", 1);
}

int lines_serve(const struct service_key *key, char **argv)
{
    static struct lines lines = {.ahead = 1};
    int input[2], output[2];
    struct error error;

    if (pipe2(input, O_CLOEXEC) != 0 || fcntl(input[1], F_SETFL, O_NONBLOCK) != 0 ||
        !make_output(output)) {
        log_line("cannot make a pipe and a terminal: %s", strerror(errno));
        return EXIT_CANNOT_RUN;
    }
    if (!desk_open(&lines.desk, key, &error))
        die("%s", error.text);
    lines.desk.keeps_clients_apart = lines.desk.is_loading = true;
    make_interactive(&argv);
    lines.child = child_start(argv, input[0], output[1]);
    lines.terminal_fd = output[1];
    lines.unread_fd = input[0];
    lines.tasks_fd = input[1];
    lines.fds[ENDED] = (struct pollfd){lines.child.ended_fd, POLLIN};
    lines.fds[ANSWERS] = (struct pollfd){output[0], POLLIN};
    lines.fds[TASKS] = (struct pollfd){-1, POLLOUT};
    while (lines.child.pid && !(lines.fds[ENDED].revents && child_has_ended(&lines.child, false)))
        step(&lines);
    while (read_answers(&lines))
        continue;
    if (has_read_offer(&lines))
        desk_begin(&lines.desk);

    int status = child_verdict(&lines.child, !lines.desk.is_loading, "before it had read a task");

    desk_close(&lines.desk);
    /* Its input never ends, so any end is a death. */
    return status ? status : EXIT_FAILURE;
}
