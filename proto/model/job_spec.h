/* The rules for a job's description. Client, broker and worker all apply the same ones. */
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
    MOST_PRIORITY = 1000000, /* either way, and for --nice too */
};

/* A job's log has two streams; the second is used only where stderr is kept apart. */
enum {
    STREAM_OUT,
    STREAM_ERR,
    STREAM_COUNT
};
/* This much of the end of each stream goes to the broker with the outcome. */
enum {
    LOG_TAIL_BYTES = 16 * 1024
};

bool resources_validate(const Resources *wanted, struct error *error);
bool spec_validate(const JobSpec *spec, struct error *error);
/* An operator's hook passes it to a mail program, for which it must be no option, file or pipe. */
bool mail_address_is_plain(const char *text);
bool file_manifest_validate(const FileManifest *manifest, struct error *error);
bool terminal_validate(const Terminal *terminal, struct error *error);
bool context_validate(const JobContext *context, struct error *error);
/* Unpack and validate; NULL on failure. */
JobSpec *spec_unpack(struct arena *arena, blob packed, struct error *error);
JobContext *context_unpack(struct arena *arena, blob packed, struct error *error);

/* 1 for a job that is no array. */
uint32_t spec_task_count(const JobSpec *spec);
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

/* What Slurm gives for %a outside an array. */
#define NO_ARRAY_INDEX (UINT32_MAX - 1)

/* What the % codes in a file's name stand for. */
struct file_codes {
    uint64_t id, array_id;
    uint32_t index, rank;
    const char *name, *user, *node;
    const char *step; /* NULL outside srun */
};

char *file_pattern_expand(struct arena *arena, const char *pattern, const struct file_codes *codes);

/* Those of them that a spec does not hold. */
struct job_names {
    uint64_t id;
    uint32_t position;
    const char *user, *node;
    bool in_batch;
};

/* The file for a stream, relative to the job's directory unless absolute; "" if it has none. */
char *spec_output_path(struct arena *arena, const JobSpec *spec, int stream,
                       const struct job_names *names);

/* Means every node to -p, unless the rules give it another meaning. */
#define ANY_PARTITION "all"
/* A job's or a GPU's partition in one word, which -p takes. Either argument may be empty. */
char *partition_word(struct arena *arena, const char *partition, const char *gpu_model);

const char *job_state_name(JobState state);
bool job_state_is_final(JobState state);
bool attempt_id_equal(const AttemptId *a, const AttemptId *b);
/* The attempt that a record describes. */
AttemptId attempt_id_of(uint64_t job_id, const JobRecord *record);
/* One that borrows nothing. */
AttemptId attempt_id_copy(const AttemptId *id);
/* Whether the attempt never ran, and its job may be placed again. */
bool end_reason_means_never_ran(EndReason end_reason);
