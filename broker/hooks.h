/* Hands jobs' starts and ends, in order, to gpool-hook, which runs the operator's command. */
#pragma once

#include "base/buffer.h"

/* An end stays as it is, and is described in its turn. Other events are described at once. */
struct hook_call {
    uint64_t job_id;
    struct buffer described;
    bool is_last_end, group_has_failed; /* of its array */
};

struct hooks {
    const char *state; /* the broker's folder */
    VEC(struct hook_call) calls;
    size_t first; /* that is not yet handed over */
    uint64_t dropped;
    int64_t next_try_us;
    int pid, fd; /* of gpool-hook; a pid of 0 for none */
};

struct broker;

void hooks_note_start(struct broker *broker, uint64_t job_id);
void hooks_note_end(struct broker *broker, uint64_t job_id);
/* After the ends of all of a submission's jobs. */
void hooks_note_last_end(struct broker *broker, uint64_t submission_id);
/* Only a job that asks for mail then has this event. */
void hooks_note_requeue(struct broker *broker, uint64_t job_id);
/* Only after a commit. It never waits, and returns the steady time at which to call it again. */
int64_t hooks_deliver(struct broker *broker);
void hooks_free(struct hooks *hooks);
