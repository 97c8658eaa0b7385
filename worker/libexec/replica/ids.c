/*
 * Serves a program whose lines carry ids. A task is "ID<tab>TASK", and its result is the line that
 * starts with the same id and a tab or a space. Results may come in any order, and other lines go
 * to the job's log. An id is used once, so a late line can never pass for another task's result.
 */
#include <inttypes.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/files.h"
#include "worker/libexec/replica/coprocess.h"
#include "worker/libexec/replica/lines.h"

/* The newest result waits at most this long for a second line with its id. */
#define SECOND_LINE_US (20 * MILLISECOND_US)
/* After this much silence, beyond twice the longest so far, the program's input is ended. */
#define SILENCE_US (10 * SECOND_US)
#define LONGEST_PAUSE_US (100 * MILLISECOND_US)
#define NO_LINE "the program printed no line with its id"
enum {
    MOST_HELD = 1024,
    MOST_UNWRITTEN_BYTES = 64 * 1024,
    /* Ids have 15 digits, which a double holds exactly. The first 6 are random. */
    ID_DIGITS = 15,
    RANDOM_DIGITS = 6,
    LEAST_RANDOM = 100000,
    RANDOM_CHOICES = 800000,
    COUNTER_RANGE = 1000000000
};

struct slot {
    struct buffer result;
    bool has_result;
    const char *failure;
};

struct ids {
    struct coprocess program;
    struct slot slots[MOST_HELD];
    uint64_t oldest, next; /* The tasks that it holds have the ids from `oldest` to `next` - 1. */
    uint64_t newest;       /* The id of the last result while that is held back, or 0. */
    size_t searched;       /* This much of the output has no newline. */
    bool is_in_long_line;
    int64_t event_us, sample_due_us, longest_us;
};

static struct slot *slot_of(struct ids *ids, uint64_t id)
{
    return &ids->slots[id % MOST_HELD];
}

/* The id with which this text starts, or 0. */
static uint64_t id_at(const char *text, size_t size)
{
    uint64_t id = 0;

    if (size < ID_DIGITS || (size > ID_DIGITS && text[ID_DIGITS] != '\t' && text[ID_DIGITS] != ' '))
        return 0;
    for (int i = 0; i < ID_DIGITS; i++) {
        if (text[i] < '0' || text[i] > '9')
            return 0;
        id = id * 10 + (uint64_t)(text[i] - '0');
    }
    return id;
}

/* A result that lacks its newline runs into the next line, whose id then shows within it. */
static bool holds_other_id(const struct ids *ids, const char *line, size_t size, uint64_t own)
{
    const char *end = line + size;

    for (const char *at = line + ID_DIGITS;
         (at = memmem(at, (size_t)(end - at), line, RANDOM_DIGITS)); at++) {
        uint64_t id = id_at(at, MIN((size_t)(end - at), ID_DIGITS));

        if (id && id != own && id < ids->next)
            return true;
    }
    return false;
}

static void note_event(struct ids *ids)
{
    ids->event_us = clock_steady_us();
    ids->sample_due_us = ids->event_us + 1;
}

/* Returns whether the line is a result. `size` is without the newline. */
static bool take_line(struct ids *ids, const char *line, size_t size, bool is_whole)
{
    uint64_t id = id_at(line, size);
    size_t skipped = MIN(size, ID_DIGITS + 1);
    struct slot *slot = slot_of(ids, id);

    if (id < ids->oldest || id >= ids->next || slot->failure)
        return false;
    ids->newest = id;
    if (slot->has_result)
        slot->failure = "the program printed several lines with its id";
    else if (size - skipped > TASK_MOST_BYTES)
        slot->failure = RESULT_TOO_LONG;
    else if (!is_whole || holds_other_id(ids, line, size, id))
        slot->failure = "what the program printed for it does not end with a newline";
    else
        buffer_add(&slot->result, line + skipped, size - skipped);
    slot->has_result = true;
    return !slot->failure;
}

static void read_output(struct ids *ids)
{
    struct buffer *output = &ids->program.output;
    size_t at = 0;
    bool has_result = false;

    if (!coprocess_read(&ids->program))
        return;
    for (const char *end;
         (end = memchr(output->data + ids->searched, '\n', output->len - ids->searched));) {
        ids->searched = (size_t)(end - output->data) + 1;
        if (!ids->is_in_long_line &&
            take_line(ids, output->data + at, ids->searched - at - 1, true))
            has_result = true;
        else
            write_all(STDOUT_FILENO, output->data + at, ids->searched - at);
        ids->is_in_long_line = false;
        at = ids->searched;
    }
    if (at)
        memmove(output->data, output->data + at, output->len -= at);
    if (output->len > ID_DIGITS + 1 + TASK_MOST_BYTES) {
        if (!ids->is_in_long_line)
            take_line(ids, output->data, output->len, false);
        ids->is_in_long_line = true;
        output->len = 0;
    }
    ids->searched = output->len;
    if (has_result) {
        ids->longest_us = MAX(ids->longest_us, clock_steady_us() - ids->event_us);
        note_event(ids);
    }
}

static void answer_in_order(struct ids *ids)
{
    for (; ids->oldest < ids->next && ids->oldest != ids->newest; ids->oldest++) {
        struct slot *slot = slot_of(ids, ids->oldest);

        if (slot->failure)
            coprocess_fail(&ids->program, slot->failure);
        else if (slot->has_result)
            task_server_answer(&ids->program.server, FRAME_RESULT, slot->result.data,
                               slot->result.len);
        else
            return;
        buffer_free(&slot->result);
        *slot = (struct slot){0};
    }
}

/* The program will print nothing more for the tasks that it holds. */
static void fail_unanswered(struct ids *ids)
{
    struct buffer *output = &ids->program.output;

    if (output->len && !ids->is_in_long_line)
        take_line(ids, output->data, output->len, false);
    coprocess_log_output(&ids->program);
    ids->searched = ids->newest = ids->is_in_long_line = 0;
    for (uint64_t id = ids->oldest; id < ids->next; id++)
        if (!slot_of(ids, id)->has_result && !slot_of(ids, id)->failure)
            slot_of(ids, id)->failure = NO_LINE;
    answer_in_order(ids);
}

static void restart(struct ids *ids)
{
    fail_unanswered(ids);
    coprocess_restart(&ids->program);
}

/*
 * A task has no result once the program waits for nothing but its input. A program with other
 * activity may still be working, so after a long silence its input is ended to make it finish.
 */
static void sample(struct ids *ids)
{
    struct coprocess *program = &ids->program;
    bool has_read_all = coprocess_has_read_all(program);
    struct activity activity =
        has_read_all ? threads_sample(&program->threads) : (struct activity){0};

    read_output(ids);

    int64_t now_us = clock_steady_us(), silent_us = now_us - ids->event_us;

    ids->sample_due_us = now_us + MIN(silent_us / 2, LONGEST_PAUSE_US);
    if ((activity.is_reading && !activity.has_foreground_work) || silent_us >= SECOND_LINE_US)
        ids->newest = 0;
    answer_in_order(ids);
    /* Threads that are busy while no task is pending count as background from here on. */
    if (ids->oldest == ids->next && activity.has_foreground_work)
        threads_begin_task(&program->threads);
    if (program->server.is_loading) {
        ids->event_us = now_us;
        ids->sample_due_us = now_us + MIN((now_us - program->started_us) / 2, LONGEST_PAUSE_US);
    } else if (activity_is_at_rest(&activity) && !activity.has_events) {
        fail_unanswered(ids);
    } else if (coprocess_is_stuck(program, silent_us, ids->longest_us)) {
        restart(ids);
    } else if (has_read_all && silent_us >= SILENCE_US + 2 * ids->longest_us &&
               (activity.is_reading || activity.is_obscured) && program->input_fd >= 0) {
        log_line("'%s' has unanswered tasks and is silent, so its input is closed; it is started "
                 "again once "
                 "it has exited",
                 program->child.name);
        close_once(&program->input_fd);
    }
}

static bool wants_task(const struct ids *ids)
{
    return ids->next - ids->oldest < MOST_HELD && ids->program.input_fd >= 0 &&
           ids->program.input.len < MOST_UNWRITTEN_BYTES;
}

static void take_task(struct ids *ids, const struct frame *task)
{
    struct buffer *input = &ids->program.input;
    uint64_t id = ids->next++;

    slot_of(ids, id)->failure = task_refusal(task);
    if (slot_of(ids, id)->failure)
        return;
    buffer_printf(input, "%" PRIu64 "\t", id);
    buffer_add(input, task->body, task->size);
    buffer_add(input, "\n", 1);
}

static void step(struct ids *ids)
{
    struct coprocess *program = &ids->program;
    struct frame task = {0};

    if (coprocess_wait(program, wants_task(ids) ? &task : NULL,
                       ids->oldest < ids->next ? ids->sample_due_us : NEVER_US)) {
        do
            take_task(ids, &task);
        while (wants_task(ids) &&
               task_server_take(&program->server, &task, (struct task_server_wait){0}));
        note_event(ids);
    }
    coprocess_write(program);
    if (program->fds[COPROCESS_OUTPUT].revents)
        read_output(ids);
    else if (ids->oldest < ids->next && clock_steady_us() >= ids->sample_due_us)
        sample(ids);
    if (program->server.is_loading)
        coprocess_has_read_all(program);
    answer_in_order(ids);
}

int lines_serve_with_ids(const struct service_key *key, char **argv)
{
    static struct ids ids;
    struct coprocess *program = &ids.program;

    ids.oldest = ids.next =
        (uint64_t)(LEAST_RANDOM + randombytes_uniform(RANDOM_CHOICES)) * COUNTER_RANGE;
    coprocess_open(program, key, argv);
    /* With clients kept apart, a task that hangs delays no other client's results. */
    program->server.keeps_clients_apart = true;
    for (;; restart(&ids)) {
        while (!coprocess_has_ended(program))
            step(&ids);
        read_output(&ids);
        if (program->input_fd >= 0)
            break;
    }
    ids.newest = 0;
    answer_in_order(&ids);
    return coprocess_close(program);
}
