/* The partition, QoS, account and time limit to show for a job, whether or not it has started. */
#pragma once

#include "proto/wire.pb-c.h"

/* The terms of the job's latest attempt. Any that are not set yet come from the job's request. */
Terms job_info_terms(const JobInfo *job);
