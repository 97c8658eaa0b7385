#include "tools/submit/fetch_report.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/parse/units.h"
#include "proto/files/walk.h"

struct fetch_report fetch_report_start(struct arena *arena, const char *folder, bool as_json)
{
    return as_json ? (struct fetch_report){arena,        folder,       json_array(),
                                           json_array(), json_array(), json_array()}
                   : (struct fetch_report){arena, folder};
}

/* The path as seen from the current directory. */
static struct path shown(const struct fetch_report *report, const char *path)
{
    const char *folder = strcmp(report->folder, ".") == 0 ? "" : report->folder;

    return path_format("%s%s%s", folder, *folder && folder[strlen(folder) - 1] != '/' ? "/" : "",
                       path);
}

static void add_item(json_t *list, const struct job_outputs *job, const char *path)
{
    if (list)
        json_array_append_new(
            list, json_pack("{sIso}", "job", (json_int_t)job->id, "path", json_text_or_null(path)));
}

void fetch_report_file(struct fetch_report *report, const struct job_outputs *job, const char *path,
                       uint64_t bytes)
{
    size_t top = strcspn(path, "/") + 1;
    bool is_new = report->name_count < ARRAY_LEN(report->names);

    report->files++;
    report->bytes += bytes;
    add_item(report->placed, job, shown(report, path).text);
    for (size_t i = 0; i < report->name_count; i++)
        is_new &= strncmp(report->names[i], path, top) != 0;
    if (is_new)
        report->names[report->name_count++] = arena_copy(report->arena, path, top);
}

void fetch_report_own_folder(struct fetch_report *report, const struct job_outputs *job,
                             const char *path)
{
    report->last_own_folder = arena_strdup(report->arena, shown(report, path).text);
    if (!report->own_folders++)
        report->first_own_folder = report->last_own_folder;
    add_item(report->folders, job, report->last_own_folder);
}

/* A move is reported at once, so that the user knows of it even if the fetch is interrupted. */
void fetch_report_move(void *context, const char *path, const char *new_path)
{
    struct fetch_report *report = context;
    struct path old = shown(report, path), new = shown(report, new_path);

    if (report->moved_aside)
        json_array_append_new(report->moved_aside,
                              json_pack("{soso}", "path", json_text_or_null(old.text), "to",
                                        json_text_or_null(new.text)));
    if (report->moves++ < REPORT_MOST_NAMED)
        log_line("moved the old %s to %s", old.text, new.text);
    else if (report->moves == REPORT_MOST_NAMED + 1)
        report->last_aside = arena_copy(report->arena, new.text, strlen(new.text) - strlen(path));
}

static bool stop_walk(void *context, const struct walk_entry *entry, struct error *error)
{
    (void)context;
    (void)entry;
    (void)error;
    return false;
}

static bool exists_in(const char *directory, blob pattern)
{
    bool found = false;
    struct walk walk = {{&pattern, 1},
                        .found = &found,
                        .links = LINKS_FOLLOWED_IF_NAMED,
                        .skips_unreadable = true,
                        .visit = stop_walk};
    struct error error;

    walk_run(&walk, directory, &error);
    return found;
}

struct recent {
    const struct job_outputs *job;
    struct error names;
    size_t count;
};

static void note_if_recent(void *context, const char *name)
{
    struct recent *recent = context;
    struct stat info;

    if (lstat(path_format("%s/%s", recent->job->in_place, name).text, &info) == 0 &&
        info.st_mtime >= recent->job->started_us / SECOND_US - 1 &&
        recent->count++ < 2 * REPORT_MOST_NAMED)
        error_set(&recent->names, "%s%s %.60s", recent->names.text,
                  recent->count > 1 ? "," : "; changed there since it started:", name);
}

static void explain_missing(const struct job_outputs *job, const char *pattern)
{
    struct recent recent = {job};

    if (job->in_place) {
        folder_each(job->in_place, note_if_recent, &recent);
        log_line("nothing matches '%s' in %s, where job %s ran%s", pattern, job->in_place,
                 job->label, recent.names.text);
    } else if (*job->written) {
        log_line("job %s made or changed nothing that matches '%s'; it wrote %s, which you can get "
                 "with 'gpool fetch %s PATH'",
                 job->label, pattern, job->written, job->label);
    } else {
        log_line("job %s left no output that matches '%s'", job->label, pattern);
    }
}

bool fetch_report_has_room(const struct fetch_report *report)
{
    return report->failures < REPORT_MOST_NAMED;
}

bool fetch_report_matches(struct fetch_report *report, const struct job_outputs *job)
{
    bool all_match = true;

    /*
     * If the outputs were cut down to the quota, the node's note has already said what is missing.
     */
    for (size_t i = 0; !job->is_partial && i < job->wanted.count; i++) {
        blob pattern = job->wanted.all[i];

        if (blob_equal(pattern, blob_of_text(".")) ||
            (job->in_place ? exists_in(job->in_place, pattern)
                           : output_list_matches(&job->list, pattern)))
            continue;
        all_match = false;
        if (fetch_report_has_room(report))
            explain_missing(job, blob_text(report->arena, pattern));
        add_item(report->missing, job, blob_text(report->arena, pattern));
    }
    if (all_match && job->other_files && !report->with_others)
        report->with_others = job;
    return all_match;
}

static void mention_files(const struct fetch_report *report)
{
    struct buffer names = {0};

    for (size_t i = 0; i < report->name_count; i++)
        buffer_printf(&names, "%s%s", i ? ", " : ": ",
                      i < REPORT_MOST_NAMED ? shown(report, report->names[i]).text : "and more");
    log_line("fetched %" PRIu64 " file%s, %s%s", report->files, plural(report->files),
             format_bytes(report->bytes).text, buffer_text(&names));
    buffer_free(&names);
}

static void mention_other_files(const struct job_outputs *job)
{
    if (patterns_spell_out(job->wanted, "."))
        log_line("job %s wrote %" PRIu64 " more file%s, in folders like .git or a Python "
                 "environment, which are fetched only if you name them: 'gpool fetch %s FOLDER'",
                 job->label, job->other_files, plural(job->other_files), job->label);
    else
        log_line("job %s wrote %" PRIu64 " more file%s, which you can get with 'gpool fetch %s .'",
                 job->label, job->other_files, plural(job->other_files), job->label);
}

void fetch_report_finish(struct fetch_report *report, bool mentions_files)
{
    if (report->failures > REPORT_MOST_NAMED)
        log_line("in all, outputs of %" PRIu64 " jobs are missing; fetch one alone to see why",
                 report->failures);
    if (report->moves > REPORT_MOST_NAMED)
        log_line("moved %" PRIu64 " more to %s", report->moves - REPORT_MOST_NAMED,
                 report->last_aside);
    if (report->placed) {
        json_print(json_pack("{sIsIsIsIsosososo}", "files", (json_int_t)report->files, "bytes",
                             (json_int_t)report->bytes, "in_place", (json_int_t)report->in_place,
                             "failures", (json_int_t)report->failures, "placed", report->placed,
                             "moved_aside", report->moved_aside, "folders", report->folders,
                             "missing", report->missing));
        return;
    }
    if (report->own_folders > 1)
        log_line("%" PRIu64 " jobs wrote the same paths, so each has a folder, from %s to %s",
                 report->own_folders, report->first_own_folder, report->last_own_folder);
    if (mentions_files)
        mention_files(report);
    if (report->with_others)
        mention_other_files(report->with_others);
}
