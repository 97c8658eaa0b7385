/*
 * Decides when a program has finished its one task, and whether what it has printed is that task's
 * result. There is no I/O here.
 *
 * A task is finished when the program reads again and everything that the task started is over: its
 * threads, its child processes and its timers. If any of that cannot be told apart from activity
 * that was there before the task, the output is doubtful and is not taken as a result.
 */
#pragma once

#include "worker/libexec/replica/threads.h"

enum verdict {
    VERDICT_PENDING,
    VERDICT_RESULT,
    /* The task has failed. */
    VERDICT_NO_LINE,
    VERDICT_NO_LINE_YET,
    VERDICT_SEVERAL_LINES,
    VERDICT_UNFINISHED_LINE,
    /* The output is doubtful. */
    VERDICT_BACKGROUND,
    VERDICT_DIVERTED,
    VERDICT_EVENT_LOOP,
    VERDICT_SILENT_THREAD,
    VERDICT_LINGERING,
    VERDICT_NOT_SEEN,
    VERDICT_HIDDEN
};

struct printed {
    size_t bytes, lines;
    bool ends_line;
};

struct pairing {
    /* These two are learned about the program. `prints_alone` lasts across restarts. */
    bool is_proven;    /* A result has been followed by silence, despite background activity. */
    bool prints_alone; /* It has printed when no task called for it. */
    /* These are about the present task. */
    bool has_background;
    int64_t old_timer_us; /* The reader's timer from before the task is due no sooner. */
    bool has_set_timer, awaits_all_timers;
    int64_t reading_us;   /* When it began to read again with its present output, or 0. */
    int64_t last_read_us; /* When it was last seen to read. */
    int64_t finished_us;  /* When it first seemed to have finished, or 0. */
    size_t bytes;
};

void pairing_begin(struct pairing *pairing, const struct activity *activity, bool has_background);
/* Call it after each sample of a program that has read its task. */
enum verdict pairing_judge(struct pairing *pairing, const struct activity *activity,
                           struct printed printed, int64_t now_us);
/* Whether a background thread may be the one that has printed these `bytes`. */
bool pairing_suspects_background(const struct pairing *pairing, struct writes writes,
                                 bool background_has_ended, int64_t bytes);

static inline bool verdict_is_doubtful(enum verdict verdict)
{
    return verdict >= VERDICT_BACKGROUND;
}
