/* Tells the file store which files to keep. In a broker without one, it does nothing. */
#pragma once

#include "broker/service/broker.h"

/* Names the bucket that holds the files which this user sends with jobs. */
struct bucket_id bucket_id_of_user(struct broker *broker, uint32_t user_id);
/* Names the bucket that holds an attempt's outputs. */
struct bucket_id bucket_id_of_attempt(uint32_t user_id, uint64_t job_id, const JobRecord *attempt);
/* Returns how much longer the attempt's outputs are kept; it is negative once they have expired. */
int64_t files_time_left_us(const struct broker *broker, const JobRecord *attempt);
/* With `holds` 1, keeps a submission's files from being removed; with -1, releases them. */
void files_hold(struct broker *broker, const SubmissionRecord *submission, int holds);
/* Passes on the quota and the time for which files are kept. */
void files_set_rules(struct broker *broker);
