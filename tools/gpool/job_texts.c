#include "tools/gpool/job_texts.h"

#include <stdio.h>

#include "proto/model/cost.h"
#include "tools/print/job_terms.h"

struct short_text job_elapsed_text(const JobRecord *record, int64_t now_us)
{
    if (!record->started_us)
        return (struct short_text){"-"};
    return format_duration((uint64_t)(attempt_ran_us(record, now_us) / SECOND_US));
}

struct short_text job_limit_text(const JobInfo *job, const char *none)
{
    uint32_t seconds = job_info_terms(job).time_limit_s;
    struct short_text text = format_duration(seconds);

    if (!seconds)
        snprintf(text.text, sizeof(text.text), "%s", none);
    return text;
}

const char *job_gpus_text(struct arena *arena, const JobInfo *job)
{
    const char *model =
        *job->record->gpu_model ? job->record->gpu_model : job->resources->gpu_model;

    return job->resources->gpus
               ? arena_printf(arena, "%u%s%s", job->resources->gpus, *model ? " " : "", model)
               : "-";
}
