/* Finds and packs a job's outputs: those of the paths it named that it has made or changed. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "proto/files/archive.h"
#include "proto/files/copy_mark.h"
#include "proto/files/walk.h"
#include "worker/libexec/stager/stager.h"

enum {
    MOST_NOTED_PATHS = 5,
    NOTED_PATH_BYTES = 80,
    MOST_LISTED_PATHS = 8,
    /* So that one large folder, such as a venv, does not fill the list. */
    MOST_LISTED_IN_FOLDER = 3
};

struct notes {
    struct error *text;
    size_t count;
};

static void note_path(void *context, const char *path, const char *why)
{
    struct notes *notes = context;

    if (strcmp(why, WALK_NOT_NAMED) == 0 || notes->count++ > MOST_NOTED_PATHS)
        return;
    if (notes->count > MOST_NOTED_PATHS)
        error_set(notes->text, "%s; and more", notes->text->text);
    else
        error_set(notes->text, "%s%s%.*s (%s)", notes->text->text,
                  notes->count > 1 ? "; " : "left out: ", NOTED_PATH_BYTES, path, why);
}

const char *outputs_folder(struct arena *arena, const StageRequest *request)
{
    return blob_text(arena, request->copy.len ? request->copy : request->directory);
}

/* A virtual or conda environment holds the path of the job's copy, so it works only there. */
static bool is_python_environment(const struct walk_entry *entry)
{
    static const char *const marks[] = {"pyvenv.cfg", "conda-meta"};

    for (size_t i = 0; S_ISDIR(entry->info.st_mode) && i < ARRAY_LEN(marks); i++)
        if (faccessat(entry->folder_fd, path_format("%s/%s", entry->name, marks[i]).text, F_OK,
                      AT_EACCESS) == 0)
            return true;
    return false;
}

/* Python environments are left out, since they would replace the user's own with a broken one. */
static bool withhold_environment(void *context, const struct walk_entry *entry,
                                 struct withholding *withholding, struct error *error)
{
    (void)context;
    (void)error;
    if (is_python_environment(entry))
        withholding->why = WALK_NOT_NAMED;
    return true;
}

struct sizes {
    VEC(uint64_t) files;
    uint64_t header_bytes;
};

static bool note_size(void *context, const struct walk_entry *entry, struct error *error)
{
    struct sizes *sizes = context;

    (void)error;
    sizes->header_bytes += ARCHIVE_HEADER_BYTES + strlen(entry->path);
    if (!S_ISDIR(entry->info.st_mode))
        VEC_PUSH(sizes->files, (uint64_t)entry->info.st_size);
    return true;
}

/*
 * Restores the owner's read permission. The copy is about to be removed, so a file that the job
 * made unreadable would be lost.
 */
static bool make_readable(void *context, const struct walk_entry *entry, struct error *error)
{
    mode_t needed = S_ISDIR(entry->info.st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR;

    (void)context;
    (void)error;
    if ((entry->info.st_mode & needed) != needed)
        fchmodat(entry->folder_fd, entry->name, (entry->info.st_mode | needed) & ALLPERMS, 0);
    return true;
}

/* Files of the returned size or more must be left out for the rest to fit. It is 0 if all fit. */
static uint64_t too_large_for(struct walk walk, const char *folder, uint64_t room_bytes)
{
    struct sizes sizes = {0};
    uint64_t too_large = 0;
    struct error error;

    walk.visit = note_size;
    walk.context = &sizes;
    walk_run(&walk, folder, &error);
    if (sizes.files.len)
        qsort(sizes.files.items, sizes.files.len, sizeof(uint64_t), compare_u64);
    for (uint64_t i = 0, total = sizes.header_bytes; i < sizes.files.len && !too_large; i++)
        if ((total += sizes.files.items[i]) > room_bytes)
            too_large = sizes.files.items[i];
    VEC_FREE(sizes.files);
    return too_large;
}

static struct patterns asked_for(struct arena *arena, const StageRequest *request)
{
    size_t count = request->n_fetch + request->n_logs;
    blob *all = ARENA_ARRAY(arena, blob, count);

    for (size_t i = 0; i < count; i++)
        all[i] = i < request->n_fetch ? request->fetch[i] : request->logs[i - request->n_fetch];
    return (struct patterns){all, count};
}

bool outputs_pack(const StageRequest *request, uint64_t room_bytes, int fd,
                  struct child_result *result)
{
    struct notes notes = {&result->text};
    struct arena arena = {0};
    const char *folder = outputs_folder(&arena, request);
    struct walk walk = {asked_for(&arena, request), .links = LINKS_FOLLOWED_IF_STRANDED,
                        .stamp_s = request->stamp_s, .skips_unreadable = true};
    FILE *pipe = fdopen(fd, "w");

    if (room_bytes != OUTPUTS_STAY_ON_NODE && request->copy.len)
        walk.screen = withhold_environment;
    walk.visit = make_readable;
    if (request->copy.len)
        walk_run(&walk, folder, &result->text);
    walk.too_large_bytes = too_large_for(walk, folder, room_bytes);
    walk.skip = note_path;
    walk.context = &notes;
    result->is_partial = walk.too_large_bytes;
    return pipe &&
           archive_pack(walk, folder, archive_file_sink(pipe), &result->files, &result->text) &&
           fflush(pipe) == 0;
}

/* Visits what can be fetched by name and is worth keeping, which leaves out Python's caches. */
static void walk_copy(const StageRequest *request, struct walk walk)
{
    blob everything[] = {blob_of_text("."), blob_of_text("**/.git"), blob_of_text("**/.ssh")};
    struct arena arena = {0};
    struct error error;

    walk.chosen = (struct patterns){everything, ARRAY_LEN(everything)};
    walk.links = LINKS_FOLLOWED_IF_STRANDED;
    walk.skips_unreadable = true;
    walk_run(&walk, blob_text(&arena, request->copy), &error);
    arena_free(&arena);
}

struct survey {
    struct patterns asked_for, logs;
    struct arena arena;
    const char *environment; /* the Python environment that the walk is in, or NULL */
    struct written_list {
        const char *paths[MOST_LISTED_PATHS];
        size_t listed;
        uint64_t count;
    } others, asked;
};

static bool note_environment(void *context, const struct walk_entry *entry,
                             struct withholding *withholding, struct error *error)
{
    struct survey *survey = context;

    (void)withholding;
    (void)error;
    if (!survey->environment || !text_starts_with(entry->path, survey->environment) ||
        entry->path[strlen(survey->environment)] != '/')
        survey->environment =
            is_python_environment(entry) ? arena_strdup(&survey->arena, entry->path) : NULL;
    return true;
}

static bool is_asked_for(const struct survey *survey, const char *path)
{
    for (size_t i = 0; i < survey->asked_for.count; i++) {
        struct patterns one = {&survey->asked_for.all[i], 1};

        if (patterns_take(one, path) &&
            (!survey->environment || patterns_name(one, survey->environment)))
            return true;
    }
    return false;
}

static bool survey_entry(void *context, const struct walk_entry *entry, struct error *error)
{
    struct survey *survey = context;
    size_t top = strcspn(entry->path, "/") + 1;

    (void)error;
    if (S_ISDIR(entry->info.st_mode) || patterns_spell_out(survey->logs, entry->path))
        return true;

    struct written_list *list =
        is_asked_for(survey, entry->path) ? &survey->asked : &survey->others;

    list->count++;
    if (list->listed < MOST_LISTED_PATHS &&
        (list->listed < MOST_LISTED_IN_FOLDER ||
         strncmp(list->paths[list->listed - MOST_LISTED_IN_FOLDER], entry->path, top) != 0))
        list->paths[list->listed++] = arena_strdup(&survey->arena, entry->path);
    return true;
}

void outputs_survey(const StageRequest *request, struct child_result *result)
{
    struct survey survey = {.logs = {request->logs, request->n_logs}};
    const struct written_list *others = &survey.others, *asked = &survey.asked;
    struct error *text = &result->written;

    survey.asked_for = asked_for(&survey.arena, request);
    if (request->copy.len)
        walk_copy(request, (struct walk){.stamp_s = request->stamp_s,
                                         .screen = note_environment,
                                         .screen_context = &survey,
                                         .visit = survey_entry,
                                         .context = &survey});

    size_t listed = MIN(others->listed + asked->listed, MOST_LISTED_PATHS);

    for (size_t i = 0; i < listed; i++)
        error_set(text, "%s%s%.*s", text->text, i ? ", " : "", NOTED_PATH_BYTES,
                  i < others->listed ? others->paths[i] : asked->paths[i - others->listed]);
    if (others->count + asked->count > listed)
        error_set(text, "%s and %" PRIu64 " more", text->text,
                  others->count + asked->count - listed);
    result->other_files = others->count;
    arena_free(&survey.arena);
}

struct trimming {
    int64_t stamp_s;
    bool keeps_all;
    uint64_t bytes;
};

static bool note_link(void *context, const struct walk_entry *entry, struct error *error)
{
    (void)error;
    ((struct trimming *)context)->keeps_all |= entry->target || entry->is_followed;
    return true;
}

static bool trim_entry(void *context, const struct walk_entry *entry, struct error *error)
{
    struct trimming *trimming = context;
    struct stat folder;

    (void)error;
    if (trimming->keeps_all || S_ISDIR(entry->info.st_mode) ||
        !walk_is_untouched(trimming->stamp_s, entry) || fstat(entry->folder_fd, &folder) != 0 ||
        unlinkat(entry->folder_fd, entry->name, 0) != 0)
        trimming->bytes += (uint64_t)entry->info.st_blocks * S_BLKSIZE;
    else /* The folder gets its time back, which shows whether the job changed it. */
        futimens(entry->folder_fd, (struct timespec[]){folder.st_atim, folder.st_mtim});
    return true;
}

bool outputs_trim(const struct stage *stage, int fd, struct child_result *result)
{
    struct arena arena = {0};
    struct trimming trimming = {stage->request->stamp_s,
                                copy_is_marked(outputs_folder(&arena, stage->request))};

    (void)fd;
    arena_free(&arena);
    /* If the job has made a link, nothing is removed, since it may lead to a sent file. */
    walk_copy(stage->request,
              (struct walk){.stamp_s = trimming.stamp_s, .visit = note_link, .context = &trimming});
    walk_copy(stage->request, (struct walk){.visit = trim_entry, .context = &trimming});
    result->bytes = trimming.bytes;
    return true;
}
