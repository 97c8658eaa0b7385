/*
 * A slot is a file that a worker and one supervisor both map. The supervisor keeps it locked while
 * it lives, so that a later worker can find the job and its outcome.
 *
 * That later worker may be of a later release, so everything here is stored data, including the
 * requests and replies at the supervisor's door. No field may move, and an enum may grow only at
 * its end. To add a field, put it at the end of `struct slot`, and let zero mean what held without
 * it: a worker pads an older supervisor's file with zeros, and that supervisor never reads or
 * writes the new field. slot_layout.h pins the released layout.
 */
#pragma once

#include <stddef.h>

#include "worker/ipc/cgroup_paths.h"
#include "worker/ipc/terminal.h"

/* Changes only if a field has to move. A worker cannot adopt a job whose slot has another value. */
enum {
    STATUS_FILE_FORMAT = 0x67700005
};

struct status_id {
    uint64_t job_id, epoch, serial;
};

/* As SignalScope. */
enum signal_scope {
    SCOPE_STEPS,
    SCOPE_FIRST,
    SCOPE_ALL,
    SCOPE_COUNT
};

/* The worker writes this part of the slot. */
struct status_control {
    uint32_t format;
    int32_t supervisor_pid;
    struct status_id id;
    _Atomic int64_t contact_us;  /* the steady time at which the broker last knew of the worker */
    _Atomic uint32_t stop_phase; /* not STATUS_NONE once the job is to stop */
    char stop_reason[256];
    _Atomic uint32_t stop_grace_s; /* of a preemption */
    _Atomic uint32_t notices;      /* counts up once `notice` is written */
    char notice[256];
    _Atomic uint64_t
        signals[SCOPE_COUNT]; /* a bit for each that is due; the supervisor clears it */
    struct terminal_address terminal_address;
    _Atomic bool wants_terminal_server;
    struct job_cgroup_paths cgroup;
};

enum status_phase {
    STATUS_NONE,
    STATUS_STARTED,
    STATUS_EXITED,
    STATUS_STOPPED,
    STATUS_TIMED_OUT,
    STATUS_LAUNCH_FAILED,
    STATUS_INTERRUPTED, /* through a fault of the node */
    STATUS_OUT_OF_MEMORY,
    STATUS_NOT_STARTED, /* through a fault of the node */
    STATUS_PREEMPTED,
    STATUS_NO_ROOM, /* for its output file */
    STATUS_NO_DIRECTORY,
    STATUS_BAD_DIRECTORY, /* the same, where its submitter lacks it too */
};

/* The supervisor writes these two. */
struct status_report {
    struct status_id id;
    uint32_t phase;
    int32_t job_pid;
    int32_t exit_code;        /* -1 if there is none */
    int64_t ended_us, ran_us; /* steady */
    bool has_log, reason_logged;
    bool has_orphans; /* its first process has ended, and others may not have */
    char reason[480];
};

/* Negative where unknown. */
struct status_usage {
    int64_t cpu_us, mem_mib, peak_mem_mib;
};

/* The worker writes this for a job whose output `gpool run` reads. Zero until the first read. */
struct status_reader {
    _Atomic uint64_t write_limits[2]; /* for each stream, the size at which the job must wait */
    _Atomic int64_t last_read_us;     /* steady */
};

/* The worker adds up its samples of the job's GPUs here, where its successor finds them. */
struct status_gpu_use {
    int64_t peak_mib, memory_samples;
    int64_t percent_sum, percent_samples;
};

struct status_file {
    struct status_control control;
    struct status_report report;
    struct status_usage usage;
    /* Release 0.1.0's slot ends here. New fields go below. */
    int64_t frozen_us; /* how long the job has been frozen; written with the report */
    struct status_reader reader;
    char pids_folder[JOB_CGROUP_PATH_BYTES]; /* the rest of claim.cell; written by the worker */
    struct status_gpu_use gpu_use;
};

#define STATUS_FILE_MIN_BYTES (offsetof(struct status_file, usage) + sizeof(struct status_usage))
