/*
 * What passes between a worker and a supervisor.
 *
 * A supervisor runs one job at a time and is used again. It gets each order over a socket, and
 * answers with one byte when the job is over. Everything else goes through its slot (slot.h).
 *
 * A worker sends orders only to the supervisors that it started itself, and orders are never
 * stored. So their layout may change freely from one release to the next.
 */
#pragma once

#include <string.h>

#include <signal.h>

#include "base/clock.h"
#include "base/os/abstract_socket.h"
#include "base/os/files.h"
#include "base/os/rlimits.h"
#include "worker/ipc/status_file.h"

enum {
    SUPERVISOR_SOCKET_FD = 3,
    SUPERVISOR_STATUS_FD = 4
};
/*
 * Each release that changes the order needs a new value. A worker that was not restarted after an
 * upgrade starts supervisors of the new release, and they must refuse its orders.
 */
enum {
    ORDER_FORMAT = 0x67700006
};
/* Tells a supervisor to look at its slot. Harmless to one that is not listening yet. */
#define SUPERVISOR_WAKE_SIGNAL SIGURG

/* The strings of an order, before its arguments and environment. */
enum {
    ORDER_DIRECTORY,
    ORDER_OUTPUT,
    ORDER_ERROR,
    ORDER_LOG,
    ORDER_NODE,
    ORDER_SCRIPT,
    ORDER_SCRIPT_FOLDER, /* where the script looks for other files, or empty */
    ORDER_COPY,          /* PWD=, and the path of its private copy */
    ORDER_TEXTS
};

/*
 * Followed by arrays of 32-bit numbers: the groups, the cores, the majors and the device files of
 * its job_cgroup_limits. Then come `text_bytes` of strings that end in NUL, a packed JobCredential,
 * and for a guest a `struct sandbox_request`.
 */
struct order_header {
    uint32_t format;
    struct status_id id;
    uint64_t mem_mib;
    uint32_t cpus, core_count, major_count, file_count;
    uint32_t lease_s;
    uint32_t signal, signal_lead_s; /* its own warning of the end, or 0 */
    bool signals_only_first;
    bool is_replica; /* its first argument only names gpool-replica, which the supervisor finds */
    uint32_t uid, gid, group_count, umask;
    struct soft_limits limits;
    uint32_t time_limit_s;
    uint32_t argc, envc, text_bytes, credential_bytes;
    uint32_t script_arg; /* the argument to replace with the script's path, or 0 */
    bool separate_stderr;
    bool wants_port;        /* in MASTER_PORT, since it has not named one */
    bool appends;           /* to its files */
    bool output_is_default; /* so the job may go without it */
    bool streamed;          /* its user is watching, and is told how it ended */
    bool in_copy, directory_unseen;
    bool has_terminal, takes_input, has_sandbox;
    uint16_t rows, columns;
};

#define GRACE_US (10 * SECOND_US)

/* A job with a lease is frozen at this time, which leaves a margin before the lease's end. */
static inline int64_t lease_freeze_us(int64_t contact_us, uint32_t lease_s)
{
    int64_t lease_us = lease_s * SECOND_US;

    return lease_s ? contact_us + lease_us - MIN(GRACE_US, lease_us / 4) : NEVER_US;
}

/* Of each stream of a job's log, this much of the end is kept. */
#define LOG_KEPT_BYTES (UINT64_C(1) << 30)
/* Older bytes are removed this many at a time, and this much later. */
#define LOG_TRIM_STEP_BYTES (UINT64_C(64) << 20)
/* How far a job may be ahead of `gpool run`. The rest is room for what it writes as it ends. */
#define LOG_MOST_UNREAD_BYTES (UINT64_C(1000) << 20)

static inline struct path log_stream_path(const char *log, int stream)
{
    return path_format("%s.%s", log, stream ? "err" : "out");
}
