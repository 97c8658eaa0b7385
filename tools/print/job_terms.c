#include "tools/print/job_terms.h"

#include "proto/model/job_spec.h"

Terms job_info_terms(const JobInfo *job)
{
    const Resources *wanted = job->resources;
    Terms terms = job->record->terms ? *job->record->terms : (Terms)TERMS__INIT;

    terms.partition = *terms.partition ? terms.partition : wanted->partition;
    terms.qos = *terms.qos ? terms.qos : wanted->qos;
    terms.account = *terms.account ? terms.account : wanted->account;
    terms.time_limit_s = job_time_limit_s(wanted, job->record->terms);
    return terms;
}
