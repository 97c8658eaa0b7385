/*
 * The threads of the served program, in all of its processes. They show whether the program is
 * still working on a task, and which of them may have printed a line.
 *
 * A background thread is one that was already busy when the task was given, such as a heartbeat, a
 * driver's thread, or one left from an earlier task. What it prints is never the task's result.
 */
#pragma once

#include "base/os/thread_waits.h"

struct threads {
    ino_t input; /* The inode of the program's input. The caller sets it. */
    VEC(struct thread) list;
    int64_t sampled_us;
    bool has_background, background_has_ended; /* Both refer to the present task. */
};

struct activity {
    /* A thread waits for the input, and every later stage of a pipeline waits for its own. */
    bool is_reading;
    bool is_first_stage_reading;
    bool has_foreground_work, has_background_work;
    bool has_woken_work; /* Some of the foreground work is in a thread older than the task. */
    bool has_diverted_background; /* A background thread may have taken the task. */
    bool has_spinning_pool;       /* A pool of compute threads has not gone to sleep yet. */
    /* The first timer of the threads that read is due between these, or both are NEVER_US. */
    int64_t timer_from_us, timer_until_us;
    bool has_outside_source, has_events, is_obscured; /* See struct wait. */
};

/* The bytes that were written since the task was given, to any file. */
struct writes {
    int64_t foreground, background;
};

/* Reads from /proc what each thread is doing. */
struct activity threads_sample(struct threads *threads);
/* Call it as a task is given, after a sample. It decides which threads are in the background. */
void threads_begin_task(struct threads *threads);
/* Call it after a sample that found the result printed and the program reading. */
void threads_note_lingering(struct threads *threads);
/* Call it when a task has had its result. It learns which threads belong to a compute pool. */
void threads_end_task(struct threads *threads);
struct writes threads_count_writes(const struct threads *threads);
void threads_kill(struct threads *threads);
void threads_free(struct threads *threads);

/* Whether nothing in the program can happen until it gets input. */
static inline bool activity_is_at_rest(const struct activity *activity)
{
    return activity->is_reading && !activity->has_foreground_work &&
           !activity->has_background_work && !activity->has_spinning_pool &&
           !activity->has_outside_source && activity->timer_until_us == INT64_MAX;
}
