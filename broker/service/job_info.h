/* A job as users see it, from the core and the store. All is in the broker's arena. */
#pragma once

#include "broker/db/submissions.h"
#include "broker/service/broker.h"

/* What neighbouring jobs of a listing have in common. */
struct job_info_reader {
    struct broker *broker;
    struct arena *arena; /* holds all that the reader returns */
    struct stored_submission submission;
    const Principal *owner;
    const JobSpec *spec;
    uint64_t spec_id;
};

/* False if there is no such job. The next two are for the one that it has found. */
bool job_info_reader_seek(struct job_info_reader *at, uint64_t id);
const JobSpec *job_info_reader_spec(struct job_info_reader *at, uint64_t id);
JobInfo *job_info_reader_info(struct job_info_reader *at, uint64_t id);

/* NULL if the job has been pruned. */
JobInfo *job_info_load(struct broker *broker, struct arena *arena, uint64_t id);
