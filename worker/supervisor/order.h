/*
 * What passes between a worker and a supervisor.
 *
 * A supervisor runs one job at a time and is used again. It gets each order over a socket, and
 * answers with one byte when the job is over. Everything else goes through its slot file, which
 * it keeps locked while it lives, so that a later worker can find the job and its outcome.
 */
#pragma once

#include <string.h>

#include <signal.h>

#include "base/abstract.h"
#include "base/clock.h"
#include "worker/cell/cell.h"

enum {
    SUPERVISOR_SOCKET_FD = 3,
    SUPERVISOR_SLOT_FD = 4
};
/* Names the layout of all these structs; a later layout needs a new value. */
enum {
    SUPERVISOR_FORMAT = 0x67700005
};
/* Tells a supervisor to look at its slot. Harmless to one that is not listening yet. */
#define SUPERVISOR_NUDGE SIGURG

/* The strings of an order, before its arguments and environment. */
enum {
    ORDER_DIRECTORY,
    ORDER_OUTPUT,
    ORDER_ERROR,
    ORDER_LOG,
    ORDER_NODE,
    ORDER_SCRIPT,
    ORDER_COPY, /* PWD=, and the path of its private copy */
    ORDER_TEXTS
};

struct slot_id {
    uint64_t job_id, epoch, serial;
};

/*
 * Followed by arrays of 32-bit numbers: the groups, the cores, the majors and the device files of
 * its cell_shape. Then come `text_bytes` of strings that end in NUL, and a packed JobCredential.
 */
struct order_header {
    uint32_t format;
    struct slot_id id;
    uint64_t mem_mib;
    uint32_t core_count, major_count, file_count;
    uint32_t lease_s;
    uint32_t signal, signal_lead_s; /* its own warning of the end, or 0 */
    bool signals_only_first;
    bool is_replica; /* its first argument only names gpool-replica, which the supervisor finds */
    uint32_t uid, gid, group_count, umask;
    uint32_t time_limit_s;
    uint32_t argc, envc, text_bytes, credential_bytes;
    uint32_t script_arg; /* the argument to replace with the script's path, or 0 */
    bool separate_stderr;
    bool wants_port;        /* in MASTER_PORT, since it has not named one */
    bool appends;           /* to its files */
    bool output_is_default; /* so the job may go without it */
    bool streamed;          /* its user is watching, and is told how it ended */
    bool in_copy, is_abroad, directory_unseen;
    bool has_terminal;
    uint16_t rows, columns;
};

/* An abstract Unix socket, at which a supervisor opens terminals for the worker's porters. */
struct door_name {
    char text[40];
};

struct door_request {
    bool attach;   /* to the job's own terminal */
    bool is_plain; /* a socket instead of a terminal */
    uint16_t rows, columns;
    char type[72], command[4096];
};

/* A porter is greeted with one. One that opens a terminal comes with its master's descriptor. */
struct door_reply {
    enum {
        DOOR_OPEN,
        DOOR_SHUT,
        DOOR_EXITED,
        DOOR_TAKEN_OVER
    } kind;
    int32_t status;
    char text[256];
};

/* As SignalScope. */
enum signal_scope {
    SCOPE_STEPS,
    SCOPE_FIRST,
    SCOPE_ALL,
    SCOPE_COUNT
};

/* The worker writes this part of the slot. */
struct slot_claim {
    uint32_t format;
    int32_t supervisor_pid;
    struct slot_id id;
    _Atomic int64_t contact_us;  /* the steady time at which the broker last knew of the worker */
    _Atomic uint32_t stop_phase; /* not SLOT_EMPTY once the job is to stop */
    char stop_reason[256];
    _Atomic uint32_t stop_grace_s; /* of a preemption */
    _Atomic uint32_t notices;      /* counts up once `notice` is written */
    char notice[256];
    _Atomic uint64_t
        signals[SCOPE_COUNT]; /* a bit for each that is due; the supervisor clears it */
    struct door_name door;
    _Atomic bool wants_door;
    struct cell_place cell;
};

enum slot_phase {
    SLOT_EMPTY,
    SLOT_STARTED,
    SLOT_EXITED,
    SLOT_STOPPED,
    SLOT_TIMED_OUT,
    SLOT_LAUNCH_FAILED,
    SLOT_INTERRUPTED, /* through a fault of the node */
    SLOT_OUT_OF_MEMORY,
    SLOT_NOT_STARTED, /* through a fault of the node */
    SLOT_PREEMPTED,
    SLOT_NO_ROOM, /* for its output file */
    SLOT_NO_DIRECTORY,
    SLOT_BAD_DIRECTORY, /* the same, where its submitter lacks it too */
};

/* The supervisor writes these two. */
struct slot_report {
    struct slot_id id;
    uint32_t phase;
    int32_t job_pid;
    int32_t exit_code;        /* -1 if there is none */
    int64_t ended_us, ran_us; /* steady */
    bool has_log, reason_logged;
    bool has_leftovers; /* its first process has ended, and others may not have */
    char reason[480];
};

/* Negative where unknown. */
struct slot_usage {
    int64_t cpu_us, mem_mib, peak_mem_mib;
};

struct slot {
    struct slot_claim claim;
    struct slot_report report;
    struct slot_usage usage;
};

#define GRACE_US (10 * SECOND_US)

/* A job with a lease gets SIGTERM at the first of these times, and must be dead by the second. */
static inline int64_t lease_term_us(int64_t contact_us, uint32_t lease_s)
{
    int64_t lease_us = lease_s * SECOND_US;

    return lease_s ? contact_us + lease_us - MIN(GRACE_US, lease_us / 4) : NEVER_US;
}

static inline int64_t lease_kill_us(int64_t contact_us, uint32_t lease_s)
{
    return lease_s ? contact_us + lease_s * SECOND_US : NEVER_US;
}

/* Of each stream of a job's log, this much of the end is kept. */
#define LOG_KEPT_BYTES (UINT64_C(1) << 30)

static inline struct path log_stream_path(const char *log, int stream)
{
    return path_format("%s.%s", log, stream ? "err" : "out");
}
