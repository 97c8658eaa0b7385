/*
 * The events that wait for the operator's hook, and their delivery to gpool-hook, which runs it.
 *
 * An event stays in TABLE_HOOK_EVENTS until gpool-hook answers that the hook has run, so whichever
 * process dies, it is delivered at least once and in order. gpool-hook gets one HookCall in each
 * packet of a socket, and answers each with one byte.
 */
#pragma once

#include "base/alloc.h"
#include "proto/wire.pb-c.h"
#include "store/store.h"

struct hook_queue {
    const char *state; /* the broker's state folder */
    uint64_t series;   /* see HookCall; 0 until the table has been read */
    /* The numbers of the last event that was saved, that was sent, and that was answered. */
    uint64_t saved, sent, done;
    int64_t next_send_us, next_collect_us;
    int pid;       /* of the last gpool-hook that was started, or 0 */
    int fd;        /* the socket to gpool-hook; valid while `command` is set */
    char *command; /* the hook that gpool-hook is running; NULL once it has been told to exit */
};

/* Saves an event, and returns its number. */
uint64_t hook_queue_add(struct hook_queue *queue, struct store *store, HookCall *call);
/*
 * Sends waiting events to `command`, and collects the answers. Call it only after a commit. It
 * never blocks, and returns the steady time at which to call it again.
 */
int64_t hook_queue_deliver(struct hook_queue *queue, struct store *store, const char *command);
void hook_queue_free(struct hook_queue *queue);
