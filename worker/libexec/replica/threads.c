#include "worker/libexec/replica/threads.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/files.h"
#include "base/os/process.h"

#define LONG_SLEEP_US SECOND_US
enum {
    /* OpenMP's threads spin after their work. After this many tasks they are not waited for. */
    SPINNING_TASKS = 3,
    MOST_SCANS = 3,
    MOST_CHILDREN_BYTES = 1024 * 1024
};

struct thread {
    pid_t pid, tid;
    int64_t switches; /* `wait` stays valid while the thread sleeps and this count is unchanged. */
    int thread_count; /* of its process */
    struct wait wait;
    int64_t wait_from_us, wait_until_us; /* The wait began between these. */
    bool is_background, was_busy, is_lingering, is_older_than_task;
    int lingering_tasks;
    /* The `call` of its latest busy wait, now and when the task was given. */
    long last_call, usual_call;
    int64_t woke_us; /* When it was last seen to have woken since then, or 0. */
    /*
     * The bytes that the thread and its process had written when the task was given. The second is
     * -1 if the process had other threads.
     */
    int64_t written, process_written;
};

static struct path folder_of(const struct thread *thread)
{
    return path_format("/proc/%d/task/%d", (int)thread->pid, (int)thread->tid);
}

static bool is_busy(const struct thread *thread)
{
    return thread->wait.kind == WAIT_RUNNING || thread->wait.kind == WAIT_BUSY;
}

static void add(struct threads *threads, pid_t pid, pid_t tid, bool is_background)
{
    VEC_EACH (thread, threads->list)
        if (thread->tid == tid)
            return;
    VEC_PUSH(threads->list,
             (struct thread){pid, tid, .switches = -1, .is_background = is_background});
}

static void add_children(struct threads *threads, const char *folder, bool is_background)
{
    struct buffer list = {0};
    struct error error;

    file_read(path_format("%s/children", folder).text, MOST_CHILDREN_BYTES, &list, &error);

    char *at = (char *)buffer_text(&list);

    for (pid_t pid; (pid = (pid_t)strtol(at, &at, 10)) > 0;)
        add(threads, pid, pid, is_background);
    buffer_free(&list);
}

struct process {
    struct threads *threads;
    pid_t pid;
    bool is_background;
};

static void add_named_thread(void *context, const char *name)
{
    const struct process *process = context;

    add(process->threads, process->pid, (pid_t)strtol(name, NULL, 10), process->is_background);
}

/* For the first thread of a process: lists the others anew if their number has changed. */
static void add_siblings(struct threads *threads, const struct thread *first)
{
    struct process process = {threads, first->pid, true};
    int count = 0;

    VEC_EACH (thread, threads->list) {
        count += thread->pid == first->pid;
        process.is_background &= thread->pid != first->pid || thread->is_background;
    }
    if (count != first->thread_count)
        folder_each(path_format("/proc/%d/task", (int)first->pid).text, add_named_thread, &process);
}

enum change {
    UNCHANGED,
    CHANGED,
    GONE
};

/*
 * A thread shows as asleep a little before it leaves its core, and for much longer if it is
 * preempted there. So this also counts how often it was scheduled, which is schedstat's last field.
 */
static int64_t count_switches(const char *folder, const struct kernel_text *status)
{
    struct kernel_text counts = kernel_read(folder, "schedstat");
    const char *last = strrchr(counts.text, ' ');

    return kernel_field(status->text, "voluntary_ctxt_switches:") +
           (last ? strtoll(last, NULL, 10) : 0);
}

static enum change refresh(const struct threads *threads, struct thread *thread, const char *folder)
{
    struct kernel_text status = kernel_read(folder, "status");
    const char *state = strstr(status.text, "\nState:\t");
    int64_t switches = count_switches(folder, &status);
    int count = (int)kernel_field(status.text, "Threads:");

    if (!state)
        return GONE;
    state += strlen("\nState:\t");
    if (strchr("SZ", *state) && !is_busy(thread) && switches == thread->switches && switches >= 0 &&
        count == thread->thread_count)
        return UNCHANGED;
    thread->wait = *state == 'S'   ? wait_of_thread(thread->pid, folder, threads->input)
                   : *state == 'Z' ? (struct wait){WAIT_IDLE}
                   : *state == 'R' ? (struct wait){WAIT_RUNNING}
                                   : (struct wait){WAIT_BUSY};
    thread->wait_from_us = threads->sampled_us;
    thread->wait_until_us = clock_steady_us();
    if (thread->wait.kind == WAIT_BUSY && thread->wait.call)
        thread->last_call = thread->wait.call;
    if (switches != thread->switches)
        thread->woke_us = thread->wait_until_us;
    thread->switches = switches;
    thread->thread_count = count;
    return CHANGED;
}

static bool is_pool(const struct thread *thread)
{
    return thread->lingering_tasks >= SPINNING_TASKS;
}

/* Returns whether a thread has changed that could have woken one that was scanned before it. */
static bool scan(struct threads *threads)
{
    bool has_changed = false;

    /* This process is a subreaper, so it inherits the program's orphans. */
    add_children(threads, "/proc/thread-self", false);
    for (size_t i = 0; i < threads->list.len;) {
        struct path folder = folder_of(&threads->list.items[i]);
        enum change change = refresh(threads, &threads->list.items[i], folder.text);
        struct thread thread = threads->list.items[i];

        has_changed |= change != UNCHANGED && (thread.wait.kind == WAIT_READING ||
                                               !(thread.is_background || is_pool(&thread)));
        if (change == GONE) {
            threads->background_has_ended |= thread.is_background;
            /*
             * Zeroing the count has the process's threads listed again. Another thread inherits
             * this one's children, and a new thread could have taken its place without changing the
             * count.
             */
            VEC_EACH (other, threads->list)
                other->thread_count = other->pid == thread.pid ? 0 : other->thread_count;
            VEC_DROP(threads->list, i);
            continue;
        }
        if (change == CHANGED)
            add_children(threads, folder.text, thread.is_background);
        if (thread.tid == thread.pid)
            add_siblings(threads, &thread);
        i++;
    }
    return has_changed;
}

/*
 * A busy process whose standard input is a pipe that nobody waits for is a stage of a pipeline that
 * has yet to read again. Where waits are obscured, a shell that reads the output of a command looks
 * as if it read its input, so there the reader must be in the busy process itself.
 */
static bool is_busy_stage(const struct threads *threads, const struct thread *busy,
                          bool is_obscured)
{
    VEC_EACH (thread, threads->list)
        if (thread->wait.kind == WAIT_READING && thread->pid == busy->pid)
            return false;
    if (is_obscured)
        return true;

    ino_t pipe = thread_input_pipe(folder_of(busy).text);

    VEC_EACH (thread, threads->list)
        if (thread->wait.kind == WAIT_READING && thread->wait.pipe == pipe)
            return false;
    return pipe != 0;
}

/*
 * A background thread that has taken the task no longer waits as it did before. It computes, is in
 * another system call, or has begun a sleep that is longer than those of a polling loop.
 */
static bool has_left_routine(const struct thread *thread)
{
    return thread->is_background && thread->usual_call &&
           (thread->wait.call != thread->usual_call ||
            (thread->wait.is_sleep && thread->woke_us &&
             thread->wait_until_us > thread->woke_us + LONG_SLEEP_US));
}

static void add_reader(struct activity *activity, const struct thread *thread)
{
    int64_t timeout_us = thread->wait.timeout_us;

    activity->has_outside_source |= thread->wait.has_outside_source;
    if (timeout_us == NEVER_US)
        return;
    activity->timer_from_us = MIN(activity->timer_from_us, thread->wait_from_us + timeout_us);
    activity->timer_until_us = MIN(activity->timer_until_us, thread->wait_until_us + timeout_us);
}

static struct activity summarize(const struct threads *threads)
{
    struct activity activity = {.timer_from_us = NEVER_US, .timer_until_us = NEVER_US};
    bool reads_obscurely = false;
    pid_t checked = 0;

    VEC_EACH (thread, threads->list) {
        activity.has_events |= thread->wait.has_events;
        activity.is_obscured |= thread->wait.is_obscured;
        if (thread->wait.kind == WAIT_READING) {
            activity.is_first_stage_reading |= thread->wait.pipe == threads->input;
            reads_obscurely |= thread->wait.is_obscured;
            add_reader(&activity, thread);
        } else if (is_busy(thread)) {
            activity.has_diverted_background |= has_left_routine(thread);
            activity.has_woken_work |= thread->is_older_than_task && !thread->is_background;
            *(thread->is_background ? &activity.has_background_work
              : is_pool(thread)     ? &activity.has_spinning_pool
                                    : &activity.has_foreground_work) = true;
        }
    }
    activity.is_reading = activity.is_first_stage_reading;
    VEC_EACH (thread, threads->list) {
        if (activity.is_reading && is_busy(thread) && thread->pid != checked) {
            activity.is_reading = !is_busy_stage(threads, thread, reads_obscurely);
            checked = thread->pid;
        }
    }
    return activity;
}

/* A scan is not atomic, so the program counts as quiet only once a scan has found no change. */
struct activity threads_sample(struct threads *threads)
{
    struct activity activity;

    for (int scans = 1;; scans++) {
        int64_t start_us = clock_steady_us();
        bool has_changed = scan(threads);

        threads->sampled_us = start_us;
        activity = summarize(threads);
        if (!has_changed || !activity.is_reading || activity.has_foreground_work)
            return activity;
        activity.has_foreground_work = true;
        if (scans == MOST_SCANS)
            return activity;
    }
}

static int64_t bytes_written(const char *folder)
{
    return kernel_field(kernel_read(folder, "io").text, "wchar:");
}

/* This count includes the children that the process has waited for. */
static int64_t bytes_written_by_process(const struct thread *thread)
{
    return bytes_written(path_format("/proc/%d", (int)thread->pid).text);
}

void threads_begin_task(struct threads *threads)
{
    threads->has_background = threads->background_has_ended = false;
    VEC_EACH (thread, threads->list)
        threads->has_background |= is_busy(thread);
    VEC_EACH (thread, threads->list) {
        /* A background thread that waits for a lock is idle for a moment. */
        thread->is_background = is_busy(thread) || (threads->has_background && thread->was_busy &&
                                                    thread->wait.kind == WAIT_IDLE);
        thread->was_busy = is_busy(thread);
        thread->usual_call = thread->last_call;
        thread->woke_us = 0;
        thread->is_lingering = false;
        thread->is_older_than_task = true;
    }
    if (!threads->has_background)
        return;
    VEC_EACH (thread, threads->list) {
        thread->written = bytes_written(folder_of(thread).text);
        thread->process_written = thread->thread_count == 1 ? bytes_written_by_process(thread) : -1;
    }
}

void threads_note_lingering(struct threads *threads)
{
    VEC_EACH (thread, threads->list)
        thread->is_lingering |= thread->wait.kind == WAIT_RUNNING;
}

void threads_end_task(struct threads *threads)
{
    VEC_EACH (thread, threads->list) {
        if (is_pool(thread))
            continue;
        thread->lingering_tasks = thread->is_lingering ? thread->lingering_tasks + 1 : 0;
        if (is_pool(thread) && bytes_written(folder_of(thread).text) != 0)
            thread->lingering_tasks = 0;
    }
}

struct writes threads_count_writes(const struct threads *threads)
{
    struct writes writes = {0};

    VEC_EACH (thread, threads->list) {
        /* The count of a background child that has ended would pass for its parent's. */
        bool counts_children = thread->thread_count == 1 && thread->process_written >= 0 &&
                               (thread->is_background || !threads->background_has_ended);
        int64_t bytes = counts_children ? bytes_written_by_process(thread) - thread->process_written
                                        : bytes_written(folder_of(thread).text) - thread->written;

        *(thread->is_background ? &writes.background : &writes.foreground) += MAX(bytes, 0);
    }
    return writes;
}

void threads_kill(struct threads *threads)
{
    scan(threads);
    VEC_EACH (thread, threads->list)
        if (thread->tid == thread->pid)
            signal_process(thread->pid, SIGKILL);
}

void threads_free(struct threads *threads)
{
    VEC_FREE(threads->list);
    *threads = (struct threads){0};
}
