#include "tools/files/send.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "base/lists.h"
#include "base/log.h"
#include "base/parse/flags.h"
#include "base/parse/units.h"
#include "proto/files/sealed_chunks.h"
#include "proto/files/upload.h"
#include "tools/files/secrets.h"
#include "tools/print/progress.h"

#define WHY_SECRET "may hold a secret"
#define WHY_IGNORED "git ignores it"
#define WHY_OUTPUT "a job's output"
enum {
    MOST_NAMED_IGNORED = 30,
    MOST_LINE_BYTES = 1000
};

/* Whether this is an earlier job's log. Each submission leaves one more, and no job needs them. */
static bool is_output_file(const char *name)
{
    return fnmatch("gpool-[0-9]*.out", name, 0) == 0 || fnmatch("slurm-[0-9]*.out", name, 0) == 0;
}

static bool screen_entry(void *context, const struct walk_entry *entry,
                         struct withholding *withholding, struct error *error)
{
    struct send_plan *plan = context;
    bool is_ignored;

    plan->has_git_failed = !git_ignores_entry(&plan->ignores, entry, &is_ignored, error);
    if (plan->has_git_failed)
        return false;
    if (secrets_match(entry))
        *withholding = (struct withholding){WHY_SECRET, .needs_exact_name = true};
    else if (is_output_file(entry->name))
        withholding->why = WHY_OUTPUT;
    else if (is_ignored)
        withholding->why = WHY_IGNORED;
    return true;
}

static struct walk walk_of(struct send_plan *plan)
{
    return (struct walk){
        plan->chosen,          plan->excluded,         .links = LINKS_FOLLOWED_IF_NAMED,
        .secret = &plan->home, .screen = screen_entry, .screen_context = plan};
}

/* Inserts the item into a list of the SEND_MOST_NAMED largest, if it belongs there. */
static void rank(struct arena *arena, struct sized_path *list, struct sized_path item)
{
    size_t at = SEND_MOST_NAMED;

    while (at && item.bytes > list[at - 1].bytes)
        at--;
    if (at == SEND_MOST_NAMED)
        return;
    memmove(list + at + 1, list + at, (SEND_MOST_NAMED - 1 - at) * sizeof(*list));
    list[at] = (struct sized_path){arena_strdup(arena, item.path), item.bytes};
}

static bool count_entry(void *context, const struct walk_entry *entry, struct error *error)
{
    struct send_plan *plan = context;
    uint64_t bytes = (uint64_t)entry->info.st_size;
    size_t top = strcspn(entry->path, "/");

    (void)error;
    VEC_PUSH(plan->sent, (struct sent_path){arena_strdup(plan->arena, entry->path),
                                            S_ISDIR(entry->info.st_mode)});
    if (S_ISDIR(entry->info.st_mode))
        return true;
    plan->files++;
    plan->bytes += bytes;
    rank(plan->arena, plan->largest, (struct sized_path){(char *)entry->path, bytes});
    if (!entry->path[top])
        return true;
    if (!plan->folder.path || strncmp(plan->folder.path, entry->path, top + 1) != 0) {
        rank(plan->arena, plan->folders, plan->folder);
        plan->folder = (struct sized_path){arena_copy(plan->arena, entry->path, top + 1)};
    }
    plan->folder.bytes += bytes;
    return true;
}

static enum skip_kind kind_of_skip(const char *path, const char *why)
{
    if (strcmp(why, WHY_SECRET) == 0 || strcmp(path_base(path), ".ssh") == 0)
        return SKIP_SECRET;
    if (strcmp(why, WHY_IGNORED) == 0)
        return SKIP_IGNORED;
    return strcmp(why, WALK_NOT_NAMED) == 0 || strcmp(why, WALK_EXCLUDED) == 0 ||
                   strcmp(why, WHY_OUTPUT) == 0
               ? SKIP_EXPECTED
               : SKIP_SURPRISING;
}

static bool has_room_for(const struct skips *skips, enum skip_kind kind, const char *why)
{
    /* A folder soon holds many job logs, and naming one is enough to show that they are skipped. */
    if (strcmp(why, WHY_OUTPUT) == 0 && skips->names && strstr(skips->names, WHY_OUTPUT))
        return false;
    return kind == SKIP_SECRET ||
           skips->named < (kind == SKIP_IGNORED ? MOST_NAMED_IGNORED : SEND_MOST_NAMED);
}

static void log_skips(enum skip_kind kind, const char *names, uint64_t unnamed)
{
    const char *what =
        kind == SKIP_SECRET    ? "files that may hold a secret (to send one, name it with --send): "
        : kind == SKIP_IGNORED ? "files that git ignores (to send one, name it with --send): "
                               : "";

    if (unnamed)
        log_line("skipped %s%s, and %" PRIu64 " more that --dry-run lists", what, names, unnamed);
    else
        log_line("skipped %s%s", what, names);
}

static void note_skip(void *context, const char *path, const char *why)
{
    struct send_plan *plan = context;
    enum skip_kind kind = kind_of_skip(path, why);
    struct skips *skips = &plan->skips[kind];

    if (plan->is_dry_run) {
        log_line("skipped %s (%s)", path, why);
        return;
    }
    /* Nobody expects these to be sent, so they are not worth a message. */
    if (list_has("__pycache__ " REPLACED_FOLDER, path_base(path)))
        return;
    if (!has_room_for(skips, kind, why)) {
        skips->unnamed++;
        return;
    }
    if (skips->names && strlen(skips->names) > MOST_LINE_BYTES) {
        log_skips(kind, skips->names, 0);
        skips->names = NULL;
    }
    skips->named++;
    skips->names = arena_printf(plan->arena, "%s%s%.500s", skips->names ? skips->names : "",
                                skips->names ? ", " : "", path);
    if (kind != SKIP_SECRET && kind != SKIP_IGNORED)
        skips->names = arena_printf(plan->arena, "%s (%s)", skips->names, why);
}

static void mention_size(const struct send_plan *plan, const char *rest)
{
    log_line("the job gets %" PRIu64 " file%s, %s%s", plan->files, plural(plan->files),
             format_bytes(plan->bytes).text, rest);
}

static bool read_chosen(struct send_plan *plan, const char *send, struct error *error)
{
    blob *chosen = ARENA_ARRAY(plan->arena, blob, strlen(send) + 1);

    plan->chosen.all = chosen;
    for (char *rest = arena_strdup(plan->arena, send), *typed;
         (typed = strsep(&rest, FLAG_SEPARATOR));) {
        const char *path = path_below(plan->arena, plan->directory, typed);

        if (!*typed || !path)
            return FAIL(error,
                        "--send: '%s' is not inside this directory, and only paths inside it can "
                        "be sent; submit from a folder above it, or link to it from here",
                        typed);
        chosen[plan->chosen.count++] = blob_of_text(path);
    }
    return true;
}

static void read_excluded(struct send_plan *plan, const char *exclude)
{
    blob *excluded = ARENA_ARRAY(plan->arena, blob, (exclude ? strlen(exclude) : 0) + 1);

    plan->excluded.all = excluded;
    for (char *rest = exclude ? arena_strdup(plan->arena, exclude) : NULL, *typed;
         (typed = strsep(&rest, FLAG_SEPARATOR));) {
        const char *path = path_below(plan->arena, plan->directory, typed);

        const char *slash = strchr(typed, '/');
        /*
         * As in .gitignore, a slash that is not at the end anchors the pattern to this directory.
         */
        bool is_anchored = slash && slash[strspn(slash, "/")];

        if (*typed && path)
            excluded[plan->excluded.count++] =
                blob_of_text(arena_printf(plan->arena, "%s%s", is_anchored ? "/" : "", path));
        else
            log_line("warning: --skip '%s' is not inside this directory", typed);
    }
}

bool send_plan_make(struct send_plan *plan, struct arena *arena, const char *directory,
                    const char *send, const char *exclude, bool is_dry_run, struct error *error)
{
    struct stat here;

    *plan = (struct send_plan){arena, directory, .is_dry_run = is_dry_run,
                               .ignores = {arena, directory}};
    if (stat(member_user_folder().text, &plan->home) == 0 && stat(directory, &here) == 0 &&
        here.st_dev == plan->home.st_dev && here.st_ino == plan->home.st_ino)
        return FAIL(error, "--send: this directory holds your gpool key; submit from another");
    if (!read_chosen(plan, send, error))
        return false;
    read_excluded(plan, exclude);

    struct walk walk = walk_of(plan);

    walk.found = ARENA_ARRAY(arena, bool, plan->chosen.count);
    walk.found_excluded = ARENA_ARRAY(arena, bool, plan->excluded.count);
    walk.visit = count_entry;
    walk.skip = note_skip;
    walk.context = plan;
    if (!walk_run(&walk, directory, error))
        return FAIL(error, "--send: %s%s", error->text,
                    plan->has_git_failed ? "" : "; leave it out with --skip");
    for (size_t i = 0; i < plan->chosen.count; i++)
        if (!walk.found[i] && !blob_equal(plan->chosen.all[i], blob_of_text(".")))
            return FAIL(error,
                        "--send: there is no %s here, or it is inside a folder that is skipped",
                        (const char *)plan->chosen.all[i].data);
    for (size_t i = 0; i < plan->excluded.count; i++) {
        const char *pattern = (const char *)plan->excluded.all[i].data;

        if (!walk.found_excluded[i])
            log_line("warning: --skip '%s' leaves nothing out", pattern + (*pattern == '/'));
    }
    rank(arena, plan->folders, plan->folder);
    for (enum skip_kind kind = 0; kind < SKIP_KINDS; kind++)
        if (plan->skips[kind].names)
            log_skips(kind, plan->skips[kind].names, plan->skips[kind].unnamed);
    if (plan->is_dry_run)
        mention_size(plan, "");
    return true;
}

static bool refuse_for_size(const struct send_plan *plan, uint64_t quota_bytes, struct error *error)
{
    const struct sized_path *folder = plan->folders, *file = plan->largest;

    error_set(error,
              "the files take %s, which is over the quota of %s; leave some out with --skip; the "
              "largest are",
              format_bytes(plan->bytes).text, format_bytes(quota_bytes).text);
    for (int i = 0; i < SEND_MOST_NAMED; i++) {
        const struct sized_path *next = folder->bytes >= file->bytes ? folder++ : file++;

        if (next->bytes)
            error_set(error, "%s%s %.100s (%s)", error->text, i ? "," : "", next->path,
                      format_bytes(next->bytes).text);
    }
    return false;
}

static bool upload_all(struct send_plan *plan, struct transfer *transfer, const struct keys *user,
                       FileManifest *manifest, struct error *error)
{
    struct progress progress = progress_start("sending", plan->bytes);
    struct hash secret = chunk_secret_of_user(user);
    struct upload *upload = upload_start(transfer, secret.bytes);
    FileManifest clear = FILE_MANIFEST__INIT;

    transfer->progress = progress_show;
    transfer->progress_context = &progress;

    bool sent = archive_pack(walk_of(plan), plan->directory, upload_sink(upload), &manifest->files,
                             error) &&
                upload_finish(upload, plan->arena, manifest, error);

    clear.index = manifest->index;
    sent = sent && upload_commit(transfer, &clear, error);
    transfer->progress_context = NULL;
    progress_clear(&progress);
    upload_free(upload);
    if (sent && transfer->moved_bytes)
        mention_size(plan, arena_printf(plan->arena, "; sent %s that the broker did not have yet",
                                        format_bytes(transfer->moved_bytes).text));
    else if (sent)
        mention_size(plan, "; sent nothing, since the broker already has them");
    return sent;
}

FileManifest *send_upload(struct send_plan *plan, const struct member *member, struct error *error)
{
    ARENA_NEW(plan->arena, FileManifest, manifest, FILE_MANIFEST__INIT);
    struct transfer transfer;

    transfer_init(&transfer, member, (FilesQuery)FILES_QUERY__INIT, CLIENT_PATIENCE_US);

    bool sent = transfer_connect(&transfer, error) &&
                (plan->bytes <= transfer.grant->quota_mib * MIB_BYTES ||
                 refuse_for_size(plan, transfer.grant->quota_mib * MIB_BYTES, error)) &&
                upload_all(plan, &transfer, &member->keys, manifest, error);

    transfer_free(&transfer);
    return sent ? manifest : NULL;
}

void send_plan_free(struct send_plan *plan)
{
    git_ignores_free(&plan->ignores);
    VEC_FREE(plan->sent);
}
