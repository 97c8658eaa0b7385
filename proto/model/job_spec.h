/*
 * The rules for a job's description. The client, the broker and the worker all apply the same ones.
 *
 * This is the main header of proto/model, which holds the generated protobuf code and the rules
 * about jobs, nodes, loans and money that every program must agree on. This folder may use base and
 * base/parse. It does no I/O, since the broker's core is built on it.
 */
#pragma once

#include "proto/model/inventory.h"

enum {
    JOB_NAME_MOST_BYTES = 256,
    COMMAND_MOST_BYTES = 1024 * 1024,
    ENVIRONMENT_MOST_BYTES = 1024 * 1024,
    SCRIPT_MOST_BYTES = 4 * 1024 * 1024,
    SUBMISSION_MOST_JOBS = 250000,
    ARRAY_MOST_RANGES = 10000,
    MOST_ESTIMATES = 16,
    MOST_ATTEMPTS = 100,
    MOST_REPLICAS = 256,
    COMMENT_MOST_BYTES = 1024,
    NODE_LIST_MOST_BYTES = 4096,

    MOST_DEPENDENCIES = 10000,
    MOST_FETCH_PATTERNS = 1000,
    FILE_MANIFEST_MOST_SAMPLES = 16,
    FILE_MANIFEST_MOST_INDEX_BYTES = 1024 * 1024,
    MOST_PRIORITY = 1000000, /* above or below zero; the limit for --nice too */
};

/* A job's log has two streams; the second is used only where stderr is kept apart. */
enum {
    STREAM_OUT,
    STREAM_ERR,
    STREAM_COUNT
};
/* This many bytes from the end of each stream go to the broker with an attempt's outcome. */
enum {
    LOG_TAIL_BYTES = 16 * 1024
};

bool resources_validate(const Resources *wanted, struct error *error);
bool spec_validate(const JobSpec *spec, struct error *error);
/*
 * Returns whether an address is safe for an operator's hook to pass to a mail program, which must
 * not take it for an option, a file or a pipe.
 */
bool mail_address_is_plain(const char *text);
bool file_manifest_validate(const FileManifest *manifest, struct error *error);
bool terminal_validate(const Terminal *terminal, struct error *error);
bool context_validate(const JobContext *context, struct error *error);
/* These unpack and validate a message. They return NULL on failure. */
JobSpec *spec_unpack(struct arena *arena, blob packed, struct error *error);
JobContext *context_unpack(struct arena *arena, blob packed, struct error *error);

/* Returns the number of tasks in an array, or 1 for a single job. */
uint32_t spec_task_count(const JobSpec *spec);
/*
 * These convert between a task's position in its array, from 0, and the index that its user sees.
 */
uint32_t spec_array_index(const JobSpec *spec, uint32_t position);
bool spec_array_position(const JobSpec *spec, uint32_t index, uint32_t *position);
/* The value of --site that allows every site. No new site can have this name. */
#define ANY_SITE "any"
bool spec_allows_site(const JobSpec *spec, const char *site);

/*
 * Returns the time limit that an attempt runs under, or 0 for none. The limit that its user signed
 * comes first, so that a broker cannot change it. Without one, the limit is the default that the
 * broker put in the attempt's terms. `terms` may be NULL.
 */
uint32_t job_time_limit_s(const Resources *wanted, const Terms *terms);

/* The value that Slurm gives to %a for a job that is not in an array. */
#define NO_ARRAY_INDEX (UINT32_MAX - 1)

/* What the % codes in a file's name stand for. */
struct file_codes {
    uint64_t id, array_id;
    uint32_t index, rank;
    const char *name, *user, *node;
    const char *step; /* NULL outside srun */
};

char *file_pattern_expand(struct arena *arena, const char *pattern, const struct file_codes *codes);

/* The values for % codes that are not in a JobSpec. */
struct job_names {
    uint64_t id;
    uint32_t position;
    const char *user, *node;
    bool in_batch;
};

/*
 * Returns a stream's file, relative to the job's directory unless absolute, or "" if it has none.
 */
char *spec_output_path(struct arena *arena, const JobSpec *spec, int stream,
                       const struct job_names *names);

/* As the value of -p this means every node, unless the rules give the word another meaning. */
#define ANY_PARTITION "all"
/* Returns the word that -p accepts for a job's or a GPU's partition. Either string may be empty. */
char *partition_word(struct arena *arena, const char *partition, const char *gpu_model);

const char *job_state_name(JobState state);
bool job_state_is_final(JobState state);
bool attempt_id_equal(const AttemptId *a, const AttemptId *b);
/* Returns the id of the attempt that a record describes. */
AttemptId attempt_id_of(uint64_t job_id, const JobRecord *record);
/* Returns a copy that points into no other memory, so that it can outlive the original. */
AttemptId attempt_id_copy(const AttemptId *id);
/* Returns whether the attempt never ran, so that its job may be placed again. */
bool end_reason_means_never_ran(EndReason end_reason);
