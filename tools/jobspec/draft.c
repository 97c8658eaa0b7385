#include "tools/jobspec/draft.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/folder_stamp.h"
#include "base/os/process.h"
#include "base/text.h"
#include "proto/auth/job_request.h"
#include "proto/files/copy_mark.h"
#include "proto/files/directory_id.h"
#include "tools/client/submitted.h"
#include "tools/jobspec/command.h"
#include "tools/jobspec/script_kinds.h"
#include "tools/jobspec/shell_words.h"

enum {
    BATCH_MOST_BYTES = 48 * 1024 * 1024,
    ENVELOPE_SLACK_BYTES = 4096
};

bool draft_start(struct draft *draft, const struct client *client, struct error *error)
{
    JobContext *context = &draft->context;
    size_t count = 0;

    *draft = (struct draft){.context = JOB_CONTEXT__INIT, .client = client};

    /*
     * Unlike getcwd, this keeps symbolic links in the path, and other nodes tend to share that
     * path.
     */
    char *directory = get_current_dir_name();

    if (!directory)
        return FAIL(error, "cannot find the current directory: %s; cd to another", strerror(errno));
    context->directory = blob_copy(&draft->arena, blob_of_text(directory));
    context->directory_stamp = folder_stamp(".");
    free(directory);
    while (environ[count])
        count++;
    context->environment = ARENA_ARRAY(&draft->arena, blob, count);
    for (size_t i = 0; i < count; i++)
        context->environment[context->n_environment++] = blob_of_text(environ[i]);
    context->umask = umask(0);
    umask(context->umask);
    context->account = (char *)account_name();
    context->host = arena_alloc(&draft->arena, HOST_NAME_MAX + 1);
    gethostname(context->host, HOST_NAME_MAX);
    text_repair(context->host);
    return context_validate(context, error);
}

void draft_free(struct draft *draft)
{
    VEC_FREE(draft->specs);
    VEC_FREE(draft->sites.named);
    arena_free(&draft->arena);
}

static void note_directory_id(struct draft *draft)
{
    JobContext *context = &draft->context;
    DirectoryId here;

    if (!context->directory_id && directory_id_of(".", &here))
        context->directory_id = arena_copy(&draft->arena, &here, sizeof(here));
}

void draft_set_manifest(struct draft *draft, FileManifest *manifest)
{
    draft->context.manifest = manifest;
    /*
     * With a directory id, a node that shares the directory would run the job there, not in the
     * copy.
     */
    draft->context.directory_id = NULL;
}

void draft_add(struct draft *draft, JobSpec *spec)
{
    if (!draft->script)
        job_command_add_interpreter(&draft->arena, spec);
    if (draft->client)
        job_sites_resolve(&draft->arena, draft->client, spec);
    job_sites_note(&draft->sites, &draft->arena, spec);
    draft->portable_count += spec->is_portable;
    if (spec->n_fetch)
        note_directory_id(draft);
    VEC_PUSH(draft->specs, codec_pack(&draft->arena, spec));
}

void draft_set_script(struct draft *draft, const char *text)
{
    /* Skip blank lines above a #!, or the kernel would not see it. */
    const char *start = text + strspn(text, " \t\n");

    draft->script = arena_strdup(&draft->arena, text);
    draft->context.script =
        blob_of_text(draft->script + (strncmp(start, "#!", 2) == 0 ? start - text : 0));
}

bool draft_read_script(struct draft *draft, const char *path, struct error *error)
{
    struct buffer script = {0};

    if (!file_read_text(path, SCRIPT_MOST_BYTES, &script, error))
        return false;
    draft_set_script(draft, buffer_text(&script));
    buffer_free(&script);
    if (!draft->script[strspn(draft->script, " \t\n")])
        return FAIL(error, "the script %s is empty; write its commands in it",
                    strcmp(path, "-") == 0 ? "on standard input" : path);
    return script_choose_interpreter(&draft->context, path, error);
}

static bool add_batch_line(struct draft *draft, struct arena *arena, const word_list *words,
                           const word_list *patterns, const char *const *defaults,
                           struct error *error)
{
    static const struct usage usage = {.flags = job_flags,
                                       .flag_count = JOB_OPTION_COUNT,
                                       .stop_at_operand = true,
                                       .is_read_often = true};
    const char *values[JOB_OPTION_COUNT] = {0};
    struct operands command;

    if (!flags_read(&usage, (int)words->len, words->items, values, &command, error))
        return false;
    if (!command.after_dashes || !command.count)
        return FAIL(error, "write [OPTIONS] -- COMMAND, with the two dashes");
    if (values[OPTION_ARRAY])
        return FAIL(error, "a line is one job, so it takes no --array");
    for (int option = OPTION_EXPORT; option <= OPTION_QUIET; option++)
        if (values[option])
            return FAIL(error, "a line takes no --%s, which is for the command line",
                        job_flags[option].name);
    if (draft->specs.len == SUBMISSION_MOST_JOBS)
        return FAIL(error, "a batch can have at most %d jobs; split it", SUBMISSION_MOST_JOBS);
    if (!job_command_take_variables(arena, values, &command, error))
        return false;
    job_flags_fall_back(arena, values, defaults);
    job_flags_note(values, draft->noted);

    JobSpec *spec = job_spec_from_options(arena, values, command.words, command.count, error);

    if (!spec || !job_sites_are_unambiguous(draft->client, values[OPTION_SITE], error) ||
        !job_command_expand(arena, spec, patterns->items + patterns->len - command.count, error))
        return false;
    draft_add(draft, spec);
    return true;
}

bool draft_read_batch(struct draft *draft, const char *path, const char *const *defaults,
                      struct error *error)
{
    struct buffer text = {0};
    word_list words = {0}, patterns = {0};
    bool valid = file_read_text(path, BATCH_MOST_BYTES, &text, error);

    for (struct line_reader reader = {buffer_text(&text), 1, &patterns}; valid && *reader.at;) {
        struct arena arena = {0};
        int line = reader.line;

        words.len = patterns.len = 0;
        VEC_PUSH(words, "gpool");
        valid = (shell_words_read_line(&reader, &arena, &words, error) &&
                 (words.len == 1 ||
                  add_batch_line(draft, &arena, &words, &patterns, defaults, error))) ||
                FAIL(error, "%s, line %d: %s", script_label(path), line, error->text);
        arena_free(&arena);
    }
    VEC_FREE(words);
    VEC_FREE(patterns);
    buffer_free(&text);
    return valid && (draft->specs.len ||
                     FAIL(error, "%s has no jobs; write one on each line", script_label(path)));
}

/* The broker's count is not used, since a low one would keep jobs out of the user's notes. */
static uint32_t count_jobs(struct draft *draft)
{
    const JobSpec *first =
        codec_unpack(&draft->arena, &job_spec__descriptor, draft->specs.items[0]);

    return (uint32_t)MAX(draft->specs.len, spec_task_count(first));
}

const Submitted *draft_submit(struct draft *draft, struct client *client, struct error *error)
{
    /* A job that may leave its site does not get the environment, so there is no need to send it.
     */
    if (draft->portable_count == draft->specs.len)
        draft->context.n_environment = 0;
    if (!draft->context.manifest && !draft->is_trial)
        copy_mark_current();

    Submission *submission = job_sites_seal(
        &draft->sites, &draft->arena, client,
        &(struct submission_parts){&draft->context, draft->specs.items, draft->specs.len}, error);

    if (!submission)
        return NULL;
    submission->delegated_key = client->credential ? client->credential->delegated_key : NULL;
    submission->is_trial = draft->is_trial;
    if (submission__get_packed_size(submission) > FRAME_MOST_BYTES - ENVELOPE_SLACK_BYTES) {
        error_set(error, "the submission is larger than the limit of %d MiB; split it",
                  FRAME_MOST_BYTES >> 20);
        return NULL;
    }

    const Message *reply = client_ask(client, &draft->arena, MESSAGE_OF(SUBMIT, submit, submission),
                                      MESSAGE__BODY_SUBMITTED, error);

    if (reply && !draft->is_trial)
        submitted_note(client, reply->submitted->id, count_jobs(draft),
                       request_id(submission->request));
    for (size_t i = 0; reply && i < reply->submitted->n_notes; i++)
        log_line("note: %s", reply->submitted->notes[i]);
    if (reply && *reply->submitted->warning)
        log_line("warning: %s", reply->submitted->warning);
    return reply ? reply->submitted : NULL;
}
