/* What a sleeping thread waits for, as /proc shows it. */
#pragma once

#include <sys/types.h>

#include "base/alloc.h"

enum wait_kind {
    WAIT_RUNNING,
    WAIT_BUSY,   /* It will wake by itself or from outside: on a timer, a device or the network. */
    WAIT_IDLE,   /* Only another thread or process of the program can wake it. */
    WAIT_READING /* It waits for `pipe`, and perhaps for other things at once. */
};

struct wait {
    enum wait_kind kind;
    ino_t pipe; /* The program's input, or else the standard input of the thread's process. */
    int64_t timeout_us; /* NEVER_US if there is none. */
    /* It waits for the network, a named pipe, or a Unix socket of a foreign process. */
    bool has_outside_source;
    bool has_events;  /* It waits in poll, select or epoll, or for a Unix socket. */
    bool is_sleep;    /* It waits for nothing but the time. */
    long call;        /* One more than the system call's number, or 0 if that is unknown. */
    bool is_obscured; /* The kernel has not shown the system call and its arguments. */
};

/*
 * `folder` is the thread's folder in /proc, and `input` is the inode of the program's input. A
 * process is foreign unless it descends from the caller.
 */
struct wait wait_of_thread(pid_t pid, const char *folder, ino_t input);
/* The inode of the pipe that is the thread's standard input, or 0 if that is not a pipe. */
ino_t thread_input_pipe(const char *folder);
