/* Builds the JobInfo that users see of a job, from the core and the store. */
#pragma once

#include "broker/db/submissions.h"
#include "broker/service/broker.h"

/* Caches the records that neighbouring jobs of a listing share. Set only `broker` and `arena`. */
struct job_info_reader {
    struct broker *broker;
    struct arena *arena; /* holds all that the reader returns */
    struct stored_submission submission;
    const Principal *owner;
    const JobSpec *spec;
    uint64_t spec_id;
};

/* Returns false if there is no such job. The next two functions take the id that it has found. */
bool job_info_reader_seek(struct job_info_reader *at, uint64_t id);
const JobSpec *job_info_reader_spec(struct job_info_reader *at, uint64_t id);
JobInfo *job_info_reader_info(struct job_info_reader *at, uint64_t id);

/* Describes a single job. Returns NULL if it is unknown or has been pruned. */
JobInfo *job_info_load(struct broker *broker, struct arena *arena, uint64_t id);
/* Adds to the record's ending, if it has one, the certificate with which a client verifies it. */
void job_record_add_signer(struct store *store, struct arena *arena, const JobRecord *record);

const char *job_info_user_site(struct broker *broker, uint32_t user_id);
