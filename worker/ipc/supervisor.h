/*
 * worker/ipc holds what the worker and its helper programs exchange: one header for each program,
 * and the few functions that both sides need. This folder may use base, proto and store.
 *
 * This header is for gpool-supervisor. A supervisor runs one job at a time and is used again. It
 * gets a LaunchSpec for each job over a socket, and answers with one byte when the job is over.
 * Everything else goes through its status file (status_file.h).
 *
 * A worker sends a LaunchSpec only to supervisors that it started itself, never to adopted ones.
 * The two can still be of different releases, if the programs on disk change while the worker runs.
 * A supervisor that does not understand all of a message exits without starting the job, and the
 * worker then reports a fault of the node.
 */
#pragma once

#include <signal.h>

#include "base/clock.h"
#include "base/os/files.h"
#include "proto/launch.pb-c.h"
#include "proto/model/codec.h"
#include "worker/ipc/status_file.h"

/* The descriptors that a supervisor starts with. */
enum {
    SUPERVISOR_SOCKET_FD = 3,
    SUPERVISOR_STATUS_FD = 4
};

/* Tells a supervisor to read its status file. One that is still starting ignores this signal. */
#define SUPERVISOR_WAKE_SIGNAL SIGURG

/* Sends a packed LaunchSpec. On failure errno says why. */
bool launch_spec_send(int fd, blob packed);
/* Waits for a LaunchSpec. Returns NULL if the socket is closed or the message is not understood. */
LaunchSpec *launch_spec_receive(int fd, struct arena *arena);

/* The time between SIGTERM and SIGKILL. */
#define GRACE_US (10 * SECOND_US)

/* The time at which a job with a lease is frozen, a safe margin before the lease ends. */
static inline int64_t lease_freeze_us(int64_t contact_us, uint32_t lease_s)
{
    int64_t lease_us = lease_s * SECOND_US;

    return lease_s ? contact_us + lease_us - MIN(GRACE_US, lease_us / 4) : NEVER_US;
}

/* The log keeps this much of the end of each of a job's streams. */
#define LOG_KEPT_BYTES (UINT64_C(1) << 30)
/* Older bytes are removed in steps of this size, and one step late. */
#define LOG_TRIM_STEP_BYTES (UINT64_C(64) << 20)
/*
 * How far a job's output may be ahead of what `gpool run` has read. The margin to LOG_KEPT_BYTES is
 * for what the job writes as it ends.
 */
#define LOG_MOST_UNREAD_BYTES (UINT64_C(1000) << 20)

static inline struct path log_stream_path(const char *log, int stream)
{
    return path_format("%s.%s", log, stream ? "err" : "out");
}
