/*
 * A status file is mapped by a worker and one supervisor. The worker writes its commands there, and
 * the supervisor the job's state and outcome. The supervisor keeps the file locked while it lives,
 * so that a later worker can tell whether the job is still supervised.
 *
 * That later worker may be of a later release, so everything here is stored data. No field may
 * move, and an enum may grow only at its end. To add a field, put it at the end of `struct
 * status_file`, and let zero mean what held without it: a worker pads an older supervisor's file
 * with zeros, and that supervisor never reads or writes the new field. status_file_layout.h pins
 * the released layout.
 *
 * Times are on the steady clock.
 */
#pragma once

#include <stddef.h>

#include "worker/ipc/cgroup_paths.h"
#include "worker/ipc/terminal.h"

/* A reason that starts with this goes on with the message of bubblewrap or its helpers. */
#define SANDBOX_CANNOT_BE_MADE "cannot make a guest's sandbox"

/* Change this only if a field has to move. A worker cannot adopt a job with another value. */
enum {
    STATUS_FILE_FORMAT = 0x67700005
};

/* Names an attempt, as an AttemptId does. */
struct status_id {
    uint64_t job_id, epoch, serial;
};

/* Which of a job's processes get a signal. The values are those of SignalScope. */
enum signal_scope {
    SCOPE_STEPS,
    SCOPE_FIRST,
    SCOPE_ALL,
    SCOPE_COUNT
};

/* The part that the worker writes: the attempt that it has sent, and its commands. */
struct status_control {
    uint32_t format;
    int32_t supervisor_pid;
    struct status_id id;
    _Atomic int64_t contact_us;  /* the last contact with the broker; a lease counts from it */
    _Atomic uint32_t stop_phase; /* the phase to end the job in, or STATUS_NONE */
    char stop_reason[256];
    _Atomic uint32_t stop_grace_s; /* how long a preempted job may take to stop */
    _Atomic uint32_t notices;      /* incremented after each write of `notice` */
    char notice[256];
    /* The worker sets a bit for each signal to send, and the supervisor clears it. */
    _Atomic uint64_t signals[SCOPE_COUNT];
    struct terminal_address terminal_address;
    _Atomic bool wants_terminal_server;
    struct job_cgroup_paths cgroup;
};

/* How far the job has got, or how it ended. */
enum status_phase {
    STATUS_NONE,
    /* The supervisor has begun to set the job up. Every later value is an outcome. */
    STATUS_STARTED,
    STATUS_EXITED,
    STATUS_STOPPED,
    STATUS_TIMED_OUT,
    STATUS_LAUNCH_FAILED, /* it could not start for a cause of its own, such as a wrong command */
    STATUS_INTERRUPTED,   /* it ran, and was ended by a fault or a shutdown of the node */
    STATUS_OUT_OF_MEMORY,
    STATUS_NOT_STARTED, /* a fault of the node kept it from starting, so it may be placed again */
    STATUS_PREEMPTED,
    STATUS_NO_ROOM, /* the disk has no space for the job's output file */
    STATUS_NO_DIRECTORY,
    STATUS_BAD_DIRECTORY, /* the directory is missing here, and its submitter lacks it too */
};

/* The supervisor writes this. It describes an earlier job until `id` equals the control's. */
struct status_report {
    struct status_id id;
    uint32_t phase;
    int32_t job_pid;
    int32_t exit_code;  /* -1 if there is none */
    int64_t ended_us;   /* while the job runs, the time at which `ran_us` was last updated */
    int64_t ran_us;     /* without the time for which the job was frozen */
    bool has_log;       /* the node's log of the job is not empty */
    bool reason_logged; /* that log ends with `reason` */
    bool has_orphans;   /* some of the job's processes may still be running */
    char reason[480];
};

/* What the job has used so far. The supervisor writes it. A value is negative if unknown. */
struct status_usage {
    int64_t cpu_us, mem_mib, peak_mem_mib;
};

/* The worker writes this for a job whose output `gpool run` reads. Zero until the first read. */
struct status_reader {
    _Atomic uint64_t write_limits[2]; /* for each stream, the size at which the job must wait */
    _Atomic int64_t last_read_us;
};

/* The worker adds up its samples of the job's GPUs here, so that they survive its restart. */
struct status_gpu_use {
    int64_t peak_mib, memory_samples;
    int64_t percent_sum, percent_samples;
};

/*
 * The worker writes this when its site's sealing key changes while the job runs. It is a packed
 * JobCredential with newer pair keys, which the supervisor appends to the job's own.
 */
struct status_credential {
    _Atomic uint32_t writes; /* odd while the rest is being written */
    uint32_t len;
    uint8_t bytes[2560];
};

struct status_file {
    struct status_control control;
    struct status_report report;
    struct status_usage usage;
    /* Release 0.1.0's file ends here. New fields go at the end. */
    int64_t frozen_us; /* how long the job has been frozen; written with the report */
    struct status_reader reader;
    char pids_folder[JOB_CGROUP_PATH_BYTES]; /* completes control.cgroup; written by the worker */
    struct status_gpu_use gpu_use;
    struct status_credential credential;
};

#define STATUS_FILE_MIN_BYTES (offsetof(struct status_file, usage) + sizeof(struct status_usage))
