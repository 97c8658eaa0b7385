#include "tools/submit/fetch.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "proto/model/job_spec.h"
#include "tools/files/merge.h"
#include "tools/submit/arguments.h"
#include "tools/submit/fetch_report.h"

/*
 * One fetch, of one job or many. Every job is downloaded before any file is moved into place, in
 * order to see whether their paths collide.
 */
struct fetch_command {
    struct context *context;
    struct fetch_session session;
    struct fetch_report report;
    VEC(uint64_t) ids;
    struct job_outputs *jobs; /* the jobs whose download succeeded */
    size_t job_count;
};

static void download_all(struct fetch_command *fetch)
{
    struct context *context = fetch->context;

    fetch->jobs = ARENA_ARRAY(&context->arena, struct job_outputs, fetch->ids.len);
    VEC_EACH (id, fetch->ids) {
        struct job_outputs *job = &fetch->jobs[fetch->job_count];

        *job = (struct job_outputs){*id};
        if (fetch_download(&fetch->session, job, &context->error)) {
            fetch->job_count++;
            continue;
        }
        if (fetch_report_has_room(&fetch->report))
            context_fail(context);
        fetch->report.failures++;
        VEC_FREE(job->list.entries);
    }
}

static bool is_home(const char *folder)
{
    const char *home = getenv("HOME");
    struct stat a, b;

    return home && stat(home, &a) == 0 && stat(folder, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

/*
 * Whether the job would put hidden files that the user did not name into the user's home. A file
 * like .bashrc would let the job's node run commands as the user on this machine.
 */
static bool puts_dotfiles_in_home(const struct fetch_command *fetch, const struct job_outputs *job)
{
    VEC_EACH (entry, job->list.entries) {
        struct path top = path_format("%.*s", (int)strcspn(entry->path, "/"), entry->path);

        if (*top.text == '.' && !patterns_name(job->wanted, top.text))
            return is_home(fetch->report.folder);
    }
    return false;
}

/*
 * Returns the prefix for the job's files: "", or a folder of the job's own with a trailing slash.
 */
static const char *choose_folder(struct fetch_command *fetch, const struct job_outputs *job)
{
    const char *own = arena_printf(&fetch->context->arena, "gpool-%s/", job->label);

    if (!job->list.collides && !puts_dotfiles_in_home(fetch, job))
        return "";
    if (!job->list.collides)
        log_line("job %s wrote hidden files, which are unsafe to put in your home directory, so "
                 "its outputs go in %s",
                 job->label, own);
    fetch_report_own_folder(&fetch->report, job, own);
    return own;
}

/* Moves one job's files into place. It goes on after a failure, and reports only the first few. */
static bool place_job(struct fetch_command *fetch, struct merge *merge,
                      const struct job_outputs *job)
{
    const char *folder = choose_folder(fetch, job);
    uint64_t failures = 0;
    struct error error;

    VEC_EACH (entry, job->list.entries) {
        struct path path = path_format("%s%s", folder, entry->path);

        if (!merge_entry(merge, job->list.source, entry, path.text, &error)) {
            if (failures++ < REPORT_MOST_NAMED)
                log_line("%s", error.text);
        } else if (!entry->is_folder) {
            fetch_report_file(&fetch->report, job, path.text, entry->bytes);
        }
    }
    if (failures)
        log_line("%" PRIu64 " path%s of job %s could not be written; fetch again, or use --into",
                 failures, plural(failures), job->label);
    return !failures;
}

static void place_all(struct fetch_command *fetch)
{
    struct fetch_report *report = &fetch->report;
    struct job_outputs *jobs = fetch->jobs, *end = jobs + fetch->job_count;
    struct merge merge = {report->folder,
                          arena_printf(report->arena, "%" PRIu64, fetch->ids.items[0]),
                          fetch_report_move, report};
    struct output_list **lists = ARENA_ARRAY(report->arena, struct output_list *, fetch->job_count);

    for (struct job_outputs *job = jobs; job < end; job++)
        lists[job - jobs] = &job->list;
    output_lists_compare(lists, fetch->job_count);
    for (struct job_outputs *job = jobs; job < end; job++) {
        job->is_placed = place_job(fetch, &merge, job);
        report->failures +=
            !fetch_report_matches(report, job) || !job->is_placed || job->is_partial;
        report->in_place += job->in_place != NULL;
        VEC_FREE(job->list.entries);
    }
}

/* Returns whether every wanted file of every job has arrived. */
static bool fetch_all(struct fetch_command *fetch, const char *folder, bool as_json)
{
    struct context *context = fetch->context;
    struct fetch_session *session = &fetch->session;
    struct fetch_report *report = &fetch->report;

    session->client = &context->client;
    session->arena = &context->arena;
    session->work = (struct fetch_folder){folder, fetch->ids.items[0]};
    *report = fetch_report_start(&context->arena, folder, as_json);
    download_all(fetch);
    fetch_folder_lock_destination(&session->work);
    place_all(fetch);
    fetch_folder_close(&session->work);
    fetch_confirm(session, fetch->jobs, fetch->job_count);
    VEC_FREE(fetch->ids);
    return !report->failures;
}

bool fetch_after_run(struct context *context, uint64_t job_id, const char *folder)
{
    struct fetch_command fetch = {context};

    VEC_PUSH(fetch.ids, job_id);

    bool fetched = fetch_all(&fetch, folder, false);

    fetch_report_finish(&fetch.report, fetch.report.files);
    if (!fetch.job_count)
        log_line("to try again, run 'gpool fetch %" PRIu64 "'", job_id);
    return fetched;
}

enum {
    INTO,
    JSON,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    [INTO] = {"into", 0, "DIR", "where to put the files (default: the current directory)"},
    [JSON] = JSON_FLAG,
};

static const struct usage usage = {
    "gpool fetch",
    "ID[,ID...] [PATH...] [--into DIR]",
    "Download a job's log and the files that it made or changed, however the job ended. If it\n"
    "was submitted with --fetch, you get only those paths. Name PATHs to get only those, even\n"
    "if --fetch left them out. A local file that would be overwritten is moved to\n"
    "" REPLACED_FOLDER ". The id of an array or batch means all of its jobs, and jobs that wrote\n"
    "the same paths each get a folder of their own.",
    "gpool fetch 12 results 'checkpoints/*.pt'",
    flags,
    FLAG_COUNT};

static struct patterns parse_paths(struct arena *arena, char **words, int count)
{
    blob *paths = ARENA_ARRAY(arena, blob, (size_t)count);
    struct path here = path_absolute(".");

    if (count > MOST_FETCH_PATTERNS)
        usage_error(&usage, "name at most %d paths; name their folder, or quote a wildcard",
                    MOST_FETCH_PATTERNS);
    for (int i = 0; i < count; i++) {
        const char *path = path_below(arena, here.text, words[i]);

        if (!*words[i] || !path || strlen(path) >= PATH_MAX)
            usage_error(&usage, "'%.200s' is not a path inside the job's directory", words[i]);
        paths[i] = blob_of_text(path);
    }
    return (struct patterns){paths, (size_t)count};
}

static bool add_jobs(struct fetch_command *fetch, JobRef ref)
{
    const Message *reply =
        context_ask(fetch->context, MESSAGE_OF(SHOW, show, &ref), MESSAGE__BODY_JOBS);

    if (!reply || !reply->jobs->n_jobs)
        return false;

    const JobInfo *first = reply->jobs->jobs[0];
    uint32_t count = !ref.has_index && first->group_id == first->id ? first->group_size : 1;

    for (uint32_t i = 0; i < count; i++)
        VEC_PUSH(fetch->ids, first->id + i);
    return true;
}

/*
 * Expands a list of ids into single jobs. Repeats are dropped, or a job would collide with itself.
 */
static bool find_jobs(struct fetch_command *fetch, const char *list)
{
    size_t count = 0;

    for (char *rest = arena_strdup(&fetch->context->arena, list); rest;)
        if (!add_jobs(fetch, job_ref_parse(&usage, strsep(&rest, ","))))
            return false;
    if (fetch->ids.len)
        qsort(fetch->ids.items, fetch->ids.len, sizeof(uint64_t), compare_u64);
    VEC_EACH (id, fetch->ids)
        if (!count || *id != fetch->ids.items[count - 1])
            fetch->ids.items[count++] = *id;
    fetch->ids.len = count;
    return count;
}

static void mention_in_place(const struct fetch_command *fetch)
{
    const struct job_outputs *job = fetch->jobs;
    uint64_t count = fetch->report.in_place;

    while (!job->in_place)
        job++;
    log_line("%s no files to fetch: %s named none with --fetch, or wrote them in %s",
             count == 1 ? arena_printf(fetch->report.arena, "job %s has", job->label)
                        : arena_printf(fetch->report.arena, "%" PRIu64 " of the jobs have", count),
             count == 1 ? "it" : "they", job->in_place);
}

int command_fetch(struct context *context, int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {0};
    struct operands operands = flags_parse(&usage, argc, argv, values, 1, INT32_MAX);
    const char *folder = values[INTO] ? values[INTO] : ".";
    struct fetch_command fetch = {context, {.folder_was_named = values[INTO] != NULL}};
    const struct fetch_report *report = &fetch.report;

    if (!*folder)
        usage_error(&usage, "--into: the path is empty");
    fetch.session.paths = parse_paths(&context->arena, operands.words + 1, operands.count - 1);
    if (!find_jobs(&fetch, operands.words[0])) {
        VEC_FREE(fetch.ids);
        return context_fail(context);
    }

    bool fetched = fetch_all(&fetch, folder, values[JSON]);

    fetch_report_finish(&fetch.report,
                        report->files || (fetched && report->in_place < fetch.job_count));
    if (report->in_place && fetched && !values[JSON])
        mention_in_place(&fetch);
    if (!fetched && operands.count > 1 &&
        !operands.words[1][strspn(operands.words[1], "0123456789_")])
        log_line("to fetch several jobs, join their ids with commas, as in %s,%s",
                 operands.words[0], operands.words[1]);
    return fetched ? EXIT_SUCCESS : EXIT_FAILURE;
}
