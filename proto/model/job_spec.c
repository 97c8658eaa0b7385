#include "proto/model/job_spec.h"

#include <ctype.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "proto/model/gpu_model.h"

enum {
    WIDEST_NUMBER = 10
};

uint32_t spec_task_count(const JobSpec *spec)
{
    uint32_t count = 0;

    for (size_t i = 0; i < spec->n_array; i++)
        count += spec->array[i]->count;
    return MAX(count, 1);
}

uint32_t spec_array_index(const JobSpec *spec, uint32_t position)
{
    for (size_t i = 0; i < spec->n_array; position -= spec->array[i++]->count)
        if (position < spec->array[i]->count)
            return spec->array[i]->first + position * spec->array[i]->step;
    return position;
}

bool spec_array_position(const JobSpec *spec, uint32_t index, uint32_t *position)
{
    *position = 0;
    for (size_t i = 0; i < spec->n_array; *position += spec->array[i++]->count) {
        const IndexRange *range = spec->array[i];
        uint32_t past = index - range->first;

        if (index >= range->first && past % range->step == 0 && past / range->step < range->count) {
            *position += past / range->step;
            return true;
        }
    }
    return false;
}

bool spec_allows_site(const JobSpec *spec, const char *site)
{
    for (size_t i = 0; i < spec->n_sites; i++)
        if (strcmp(spec->sites[i], site) == 0)
            return true;
    return spec->n_sites == 0;
}

uint32_t job_time_limit_s(const Resources *wanted, const Terms *terms)
{
    return wanted->time_limit_s || !terms ? wanted->time_limit_s : terms->time_limit_s;
}

static bool expand_code(struct buffer *out, char code, int width, const struct file_codes *codes)
{
    if (code == 'j' || code == 'J' || code == 'A')
        buffer_printf(out, "%0*" PRIu64, width, code == 'A' ? codes->array_id : codes->id);
    else if (code == 'a' || code == 't' || code == 'n')
        buffer_printf(out, "%0*u", width,
                      code == 'a'   ? codes->index
                      : code == 't' ? codes->rank
                                    : 0);
    else if (code == 'x' || code == 'u' || code == 'N')
        buffer_add_text(out, code == 'x' ? codes->name : code == 'u' ? codes->user : codes->node);
    else if (code == 's' || code == '%')
        buffer_add_text(out, code == '%' ? "%" : codes->step ? codes->step : "batch");
    else
        return false;
    if (code == 'J' && codes->step)
        buffer_printf(out, ".%s", codes->step);
    return true;
}

char *file_pattern_expand(struct arena *arena, const char *pattern, const struct file_codes *codes)
{
    struct buffer out = {0};
    const char *at = pattern;

    while (*at) {
        const char *code = at + 1;
        int width = 0;

        for (; *at == '%' && isdigit((unsigned char)*code); code++)
            width = MIN(width * 10 + *code - '0', WIDEST_NUMBER);
        if (*at == '%' && expand_code(&out, *code, width, codes)) {
            at = code + 1;
        } else {
            at += at[0] == '\\' && at[1] == '%';
            buffer_add(&out, at++, 1);
        }
    }

    char *path = arena_strdup(arena, buffer_text(&out));

    buffer_free(&out);
    return path;
}

char *spec_output_path(struct arena *arena, const JobSpec *spec, int stream,
                       const struct job_names *names)
{
    const char *pattern = blob_text(arena, stream == STREAM_OUT ? spec->output : spec->error);
    bool has_index = spec->n_array || names->in_batch;

    if (!*pattern && stream == STREAM_OUT && !spec->streamed)
        pattern = spec->n_array ? "gpool-%A_%a.out" : "gpool-%j.out";
    return file_pattern_expand(
        arena, pattern,
        &(struct file_codes){names->id, names->id - names->position,
                             has_index ? spec_array_index(spec, names->position) : NO_ARRAY_INDEX,
                             .name = spec->name, .user = names->user, .node = names->node});
}

char *partition_word(struct arena *arena, const char *partition, const char *gpu_model)
{
    char *word = arena_strdup(arena, *partition ? partition : gpu_model_of(gpu_model).words);

    for (char *at = word; (at = strchr(at, ' '));)
        *at = '-';
    return *word ? word : ANY_PARTITION;
}

const char *job_state_name(JobState state)
{
    const ProtobufCEnumValue *value =
        protobuf_c_enum_descriptor_get_value(&job_state__descriptor, (int)state);

    return value ? value->name : "UNKNOWN";
}

bool job_state_is_final(JobState state)
{
    return state != JOB_STATE__PENDING && state != JOB_STATE__RUNNING;
}

bool attempt_id_equal(const AttemptId *a, const AttemptId *b)
{
    return a->job_id == b->job_id && a->serial == b->serial && a->epoch == b->epoch;
}

AttemptId attempt_id_of(uint64_t job_id, const JobRecord *record)
{
    AttemptId id = ATTEMPT_ID__INIT;

    id.job_id = job_id;
    id.serial = record->serial;
    id.epoch = record->epoch;
    return id;
}

AttemptId attempt_id_copy(const AttemptId *id)
{
    return attempt_id_of(id->job_id, &(JobRecord){.serial = id->serial, .epoch = id->epoch});
}

bool end_reason_means_never_ran(EndReason end_reason)
{
    return end_reason == END_REASON__END_REASON_NOT_STARTED ||
           end_reason == END_REASON__END_REASON_UNMAPPED ||
           end_reason == END_REASON__END_REASON_NO_ROOM ||
           end_reason == END_REASON__END_REASON_NOT_LENT ||
           end_reason == END_REASON__END_REASON_NO_DIRECTORY ||
           end_reason == END_REASON__END_REASON_BAD_DIRECTORY;
}
