/*
 * Serves a program that prints bare results. It gets a task only while it waits for input, and
 * pairing.c decides when that task is finished. What it prints between tasks goes to the job's log.
 *
 * A program that gave no result may still hold it, and print it during a later task. So it is
 * started again before it gets another.
 */
#include "worker/libexec/replica/lines.h"

#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <termios.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/files.h"
#include "worker/libexec/replica/coprocess.h"
#include "worker/libexec/replica/pairing.h"

/* Threads that are still busy this long after the program first reads are its background. */
#define SETTLE_US (SECOND_US / 2)
#define SETTLE_AGAIN_US (3 * SECOND_US)
#define FIRST_SAMPLE_US 200
#define LONGEST_PAUSE_US (50 * MILLISECOND_US)
#define OFFER_US (20 * MILLISECOND_US)
#define OFFER_PAUSE_US (300 * MILLISECOND_US)
#define UNSEEN_US (3 * SECOND_US)
#define USE_IDS "; serve it with --ids, so that each line carries its task's id"
enum {
    /* After this many doubtful tasks in a row, the client's other tasks are not tried. */
    MOST_DOUBTFUL_TASKS = 2
};

static const char *const causes[] = {
    [VERDICT_NO_LINE] = "the program printed nothing for it, and went on reading",
    [VERDICT_NO_LINE_YET] = "the program printed nothing for it, and went on reading; if a "
                            "background thread gives the results, serve it with --ids",
    [VERDICT_SEVERAL_LINES] = "the program printed several lines for it, which are in the "
                              "replica's log; print all but the result to standard error, or serve "
                              "it with --ids",
    [VERDICT_UNFINISHED_LINE] = "what the program printed for it does not end with a newline",
    [VERDICT_BACKGROUND] = "a background thread or process of the program prints too, so gpool "
                           "cannot tell which line is the result" USE_IDS,
    [VERDICT_DIVERTED] = "a background thread of the program may still be working on it, so gpool "
                         "cannot see whether its line is the result" USE_IDS,
    [VERDICT_EVENT_LOOP] =
        "the program waits for timers, the network or a process outside the job while it reads, so "
        "gpool cannot see when it has finished a task" USE_IDS,
    [VERDICT_SILENT_THREAD] = "the program reads again while a new thread or process of it stays "
                              "silent, so gpool cannot see whether a result will come" USE_IDS,
    [VERDICT_LINGERING] = "it leaves a thread or process of the program busy, so gpool cannot see "
                          "whether its line is the result" USE_IDS,
    [VERDICT_NOT_SEEN] = "gpool cannot see the program wait for its input, and so cannot see when "
                         "it has finished a task" USE_IDS,
    [VERDICT_HIDDEN] = "the kernel hides what the program waits for (see Yama's ptrace_scope), so "
                       "gpool cannot see when it has finished a task" USE_IDS,
};

/* What is known about one start of the program. */
struct run {
    bool has_had_task, is_at_rest;
    int64_t reading_us; /* When it was first seen to read, or 0. */
    bool is_on_offer, has_printed_since_offer;
    int64_t offer_due_us, offer_taken_us;
};

struct lines {
    struct coprocess program;
    struct pairing pairing;
    struct run run;
    struct activity activity;
    struct buffer task;
    bool is_given, is_second_try, was_seen_reading;
    struct printed printed;
    int64_t given_us, event_us, sample_due_us, longest_us;
    uint64_t doubtful_client;
    int doubtful_tasks;
    enum verdict last_doubt;
};

static bool holds_task(const struct lines *lines)
{
    return task_server_held(&lines->program.server) > 0;
}

static void note_event(struct lines *lines)
{
    lines->sample_due_us = lines->event_us = clock_steady_us();
}

static void read_output(struct lines *lines)
{
    struct buffer *output = &lines->program.output;
    size_t before = output->len;

    if (!coprocess_read(&lines->program))
        return;
    if (!lines->is_given) {
        lines->run.has_printed_since_offer |= lines->run.offer_taken_us != 0;
        lines->pairing.prints_alone |= lines->run.has_had_task;
        lines->run.is_at_rest = false;
        coprocess_log_output(&lines->program);
        return;
    }

    const char *end = output->data + output->len;

    for (const char *at = output->data + before; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        lines->printed.lines++;
    lines->printed.bytes += output->len - before;
    lines->printed.ends_line = end[-1] == '\n';
    if (lines->printed.lines > 1)
        coprocess_log_output(&lines->program);
    else if (lines->printed.bytes > TASK_MOST_BYTES + 1)
        output->len = 0;
    if (lines->printed.ends_line)
        note_event(lines);
}

static void forget_output(struct lines *lines)
{
    lines->is_given = false;
    lines->printed = (struct printed){0};
    lines->run.offer_taken_us = 0;
    note_event(lines);
}

/* Returns whether the program printed anything once its input had ended. */
static bool restart(struct lines *lines)
{
    bool has_printed = coprocess_restart(&lines->program);

    lines->run = (struct run){0};
    lines->pairing.is_proven = false;
    forget_output(lines);
    return has_printed;
}

static void give_result(struct lines *lines)
{
    struct buffer *output = &lines->program.output;

    if (lines->printed.bytes > TASK_MOST_BYTES + 1)
        coprocess_fail(&lines->program, RESULT_TOO_LONG);
    else
        task_server_answer(&lines->program.server, FRAME_RESULT, output->data, output->len - 1);
    output->len = 0;
    lines->longest_us = MAX(lines->longest_us, clock_steady_us() - lines->given_us);
    threads_end_task(&lines->program.threads);
    forget_output(lines);
}

/*
 * Handles a doubtful verdict. A second try helps a task that has met a late line of an earlier
 * task, or that has started a thread which the program starts only once.
 */
static void handle_doubt(struct lines *lines, enum verdict verdict)
{
    uint64_t client = task_server_oldest_client(&lines->program.server);
    int before = client == lines->doubtful_client ? lines->doubtful_tasks : 0;
    bool has_waited = verdict == VERDICT_EVENT_LOOP || verdict == VERDICT_SILENT_THREAD;
    /* A program that has given results may have met a rare timer, such as a garbage collector's. */
    bool is_worth_waiting = !has_waited || (lines->longest_us && lines->printed.lines == 1);

    lines->is_second_try =
        !lines->is_second_try && (!before || verdict == VERDICT_LINGERING) && is_worth_waiting;
    if (!lines->is_second_try) {
        lines->doubtful_client = client;
        /* A task without output may only have been skipped, which says nothing of the next. */
        lines->doubtful_tasks = before + (!has_waited || lines->printed.bytes);
        lines->last_doubt = verdict;
        coprocess_fail(&lines->program, causes[verdict]);
    }
    /* If the foreground has printed too, the program holds no result back and can run on. */
    if (lines->is_second_try &&
        (verdict == VERDICT_LINGERING ||
         (lines->printed.lines > 1 && threads_count_writes(&lines->program.threads).foreground))) {
        coprocess_log_output(&lines->program);
        forget_output(lines);
        return;
    }
    log_line("'%s' is started again: %s", lines->program.child.name, causes[verdict]);
    restart(lines);
}

static void handle_verdict(struct lines *lines, enum verdict verdict)
{
    if (verdict_is_doubtful(verdict)) {
        handle_doubt(lines, verdict);
        return;
    }
    lines->is_second_try = false;
    lines->doubtful_tasks = 0;
    if (verdict == VERDICT_RESULT) {
        give_result(lines);
    } else if (verdict == VERDICT_SEVERAL_LINES && lines->run.is_at_rest) {
        coprocess_fail(&lines->program, causes[verdict]);
        forget_output(lines);
    } else {
        log_line("'%s' is started again after a task without a result", lines->program.child.name);

        bool was_held = restart(lines) && verdict == VERDICT_NO_LINE;

        coprocess_fail(&lines->program,
                       was_held ? "the program printed nothing for it until its input had ended; "
                                  "it must answer each line, and flush, before it reads the next"
                                : causes[verdict]);
    }
}

static void sample(struct lines *lines)
{
    lines->activity = threads_sample(&lines->program.threads);
    lines->run.is_at_rest = activity_is_at_rest(&lines->activity);
    /* Everything that was printed before this sample must be read before the sample is judged. */
    read_output(lines);

    int64_t now_us = clock_steady_us();

    lines->sample_due_us = now_us + MIN((now_us - lines->event_us) / 4, LONGEST_PAUSE_US);
}

static void watch_task(struct lines *lines)
{
    struct threads *threads = &lines->program.threads;
    bool has_read_task = coprocess_has_read_all(&lines->program);

    sample(lines);
    if (!has_read_task)
        return;
    if (lines->activity.is_reading && lines->printed.lines)
        threads_note_lingering(threads);

    enum verdict verdict =
        pairing_judge(&lines->pairing, &lines->activity, lines->printed, clock_steady_us());

    if (verdict == VERDICT_PENDING)
        return;
    if (threads->has_background && lines->printed.bytes && !verdict_is_doubtful(verdict) &&
        pairing_suspects_background(&lines->pairing, threads_count_writes(threads),
                                    threads->background_has_ended, (int64_t)lines->printed.bytes))
        verdict = VERDICT_BACKGROUND;
    handle_verdict(lines, verdict);
}

static void give_task(struct lines *lines)
{
    size_t offered = lines->run.offer_taken_us != 0;

    /*
     * The program may already have read the task's first byte; see offer_first_byte. If it has
     * printed since, that could be a greeting or part of the result, so it is started again. So is
     * one that got the whole task in that byte.
     */
    if (offered && (lines->run.has_printed_since_offer || lines->task.len == offered)) {
        restart(lines);
        return;
    }
    threads_begin_task(&lines->program.threads);
    pairing_begin(&lines->pairing, &lines->activity, lines->program.threads.has_background);
    buffer_add(&lines->program.input, lines->task.data + offered, lines->task.len - offered);
    coprocess_write(&lines->program);
    lines->is_given = lines->run.has_had_task = true;
    note_event(lines);
    lines->given_us = lines->event_us;
    lines->sample_due_us += FIRST_SAMPLE_US;
}

/*
 * Tells a program that is loading from one whose reading cannot be seen. Now and then the task's
 * first byte is offered while the program's output is held, and is taken back if it is not read.
 */
static void offer_first_byte(struct lines *lines, int64_t now_us)
{
    struct coprocess *program = &lines->program;
    struct run *run = &lines->run;
    char byte;

    run->is_on_offer = !run->is_on_offer;
    run->offer_due_us = now_us + (run->is_on_offer ? OFFER_US : OFFER_PAUSE_US);
    if (run->is_on_offer) {
        tcflow(program->terminal_fd, TCOOFF);
        read_output(lines);
        buffer_add(&program->input, lines->task.data, 1);
        coprocess_write(program);
        return;
    }
    if (vmsplice(program->unread_fd, &(struct iovec){&byte, 1}, 1, SPLICE_F_NONBLOCK) == 1)
        program->ever_written--;
    else
        run->offer_taken_us = now_us;
    tcflow(program->terminal_fd, TCOON);
}

static void await_first_read(struct lines *lines, int64_t now_us)
{
    const struct run *run = &lines->run;

    if (run->offer_taken_us && now_us >= run->offer_taken_us + UNSEEN_US)
        handle_doubt(lines, lines->activity.is_obscured ? VERDICT_HIDDEN : VERDICT_NOT_SEEN);
    else if (!run->offer_taken_us && now_us >= run->offer_due_us &&
             now_us >= lines->program.started_us + SECOND_US)
        offer_first_byte(lines, now_us);
}

static bool is_ready(struct lines *lines, int64_t now_us)
{
    struct run *run = &lines->run;

    if (!lines->activity.is_reading)
        return false;
    run->reading_us = run->reading_us ? run->reading_us : now_us;
    return run->has_had_task || !lines->activity.has_foreground_work ||
           now_us >= run->reading_us + (lines->is_second_try ? SETTLE_AGAIN_US : SETTLE_US);
}

static void prepare_task(struct lines *lines)
{
    int64_t now_us = clock_steady_us();

    if (lines->run.is_on_offer) {
        if (now_us >= lines->run.offer_due_us)
            offer_first_byte(lines, now_us);
        lines->sample_due_us = lines->run.is_on_offer ? lines->run.offer_due_us : now_us;
        return;
    }
    if (holds_task(lines) && !lines->run.offer_taken_us &&
        task_server_is_abandoned(&lines->program.server)) {
        coprocess_fail(&lines->program, "its client has left");
        lines->is_second_try = false;
    }
    if (!lines->run.is_at_rest)
        sample(lines);
    lines->was_seen_reading |= lines->activity.is_first_stage_reading;
    if (is_ready(lines, now_us) && holds_task(lines))
        give_task(lines);
    else if (!lines->was_seen_reading && holds_task(lines))
        await_first_read(lines, now_us);
}

static void take_task(struct lines *lines, const struct frame *task)
{
    const char *refusal = task_refusal(task);

    if (lines->doubtful_tasks >= MOST_DOUBTFUL_TASKS &&
        task_server_oldest_client(&lines->program.server) == lines->doubtful_client)
        refusal = causes[lines->last_doubt];
    if (refusal) {
        coprocess_fail(&lines->program, refusal);
        return;
    }
    lines->task.len = 0;
    buffer_add(&lines->task, task->body, task->size);
    buffer_add(&lines->task, "\n", 1);
    note_event(lines);
    lines->given_us = lines->event_us;
}

static void step(struct lines *lines)
{
    struct coprocess *program = &lines->program;
    bool is_watching = holds_task(lines);
    struct frame task = {0};

    if (coprocess_wait(program, is_watching ? NULL : &task,
                       is_watching ? lines->sample_due_us : NEVER_US))
        take_task(lines, &task);
    /* Output from before a task must not wait in the terminal until the task is given. */
    if (program->fds[COPROCESS_OUTPUT].revents || !lines->is_given)
        read_output(lines);
    coprocess_write(program);
    if (!holds_task(lines) || clock_steady_us() < lines->sample_due_us)
        return;
    if (lines->is_given)
        watch_task(lines);
    else
        prepare_task(lines);
    if (holds_task(lines) &&
        coprocess_is_stuck(program, clock_steady_us() - lines->given_us, lines->longest_us))
        restart(lines);
}

int lines_serve(const struct service_key *key, char **argv)
{
    static struct lines lines;
    struct coprocess *program = &lines.program;

    coprocess_open(program, key, argv);
    while (!coprocess_has_ended(program))
        step(&lines);
    read_output(&lines);
    /*
     * A program may answer and then exit. If it failed, its line may be an error message instead.
     */
    if (lines.is_given && !program->child.status && !program->threads.has_background &&
        lines.printed.lines == 1 && lines.printed.ends_line && coprocess_has_read_all(program))
        give_result(&lines);
    return coprocess_close(program);
}
