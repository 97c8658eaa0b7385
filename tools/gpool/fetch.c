#include "tools/gpool/fetch.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "tools/client/outputs.h"
#include "tools/print/json.h"

static void mention(const struct fetching *fetching)
{
    log_line("fetched %" PRIu64 " file%s, %s%s%s", fetching->files, plural(fetching->files),
             format_bytes(fetching->bytes).text,
             strcmp(fetching->folder, ".") != 0 ? ", into " : "",
             strcmp(fetching->folder, ".") != 0 ? fetching->folder : "");
}

bool fetch_after_run(struct context *context, uint64_t job_id, const char *folder)
{
    struct fetching fetching = {job_id, folder};
    bool fetched = outputs_fetch(&context->client, &fetching, &context->error);

    if (fetched)
        mention(&fetching);
    else
        log_line("%s; later, run 'gpool fetch %" PRIu64 "'", context->error.text, job_id);
    return fetched && !fetching.is_partial;
}

int command_fetch(struct context *context, int argc, char **argv)
{
    enum {
        INTO,
        JSON,
        FLAG_COUNT
    };
    static const struct flag flags[FLAG_COUNT] = {
        [INTO] = {"into", 0, "DIR", "where to put them (here)"},
        [JSON] = JSON_FLAG,
    };
    static const struct usage usage = {
        "gpool fetch",
        "ID [--into DIR]",
        "Bring back what a job named with --fetch, and its output file, however it ended. Files "
        "of\nthe same names are replaced. An array's or batch's id means all of it.",
        "gpool fetch 12",
        flags,
        FLAG_COUNT};
    const char *values[FLAG_COUNT] = {0};
    JobRef ref = job_ref_parse(&usage, flags_parse(&usage, argc, argv, values, 1, 1).words[0]);
    struct fetching fetching = {.folder = values[INTO] ? values[INTO] : ".",
                                .folder_was_named = values[INTO] != NULL};
    uint64_t in_place = 0, failures = 0;

    if (!*fetching.folder)
        usage_error(&usage, "--into: the path is empty");

    const Message *reply = context_ask(context, MESSAGE_OF(SHOW, show, &ref), MESSAGE__BODY_JOBS);

    if (!reply || !reply->jobs->n_jobs)
        return context_fail(context);

    const JobInfo *first = reply->jobs->jobs[0];
    uint32_t count = !ref.has_index && first->group_id == first->id ? first->group_size : 1;

    for (fetching.job_id = first->id; fetching.job_id < first->id + count; fetching.job_id++) {
        fetching.is_in_place = false;
        if (!outputs_fetch(&context->client, &fetching, &context->error))
            failures += context_fail(context) != 0;
        in_place += fetching.is_in_place;
    }
    if (values[JSON])
        json_print(json_pack("{sIsIsIsI}", "files", (json_int_t)fetching.files, "bytes",
                             (json_int_t)fetching.bytes, "in_place", (json_int_t)in_place,
                             "failures", (json_int_t)failures));
    else if (in_place + failures < count)
        mention(&fetching);
    if (in_place && !values[JSON])
        log_line("%s no files to bring: %s named none with --fetch, or wrote them in %s",
                 count == 1
                     ? "the job has"
                     : arena_printf(&context->arena, "%" PRIu64 " of the jobs have", in_place),
                 count == 1 ? "it" : "they", blob_text(&context->arena, first->directory));
    return failures || fetching.is_partial ? EXIT_FAILURE : EXIT_SUCCESS;
}
