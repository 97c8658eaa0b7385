#include "tools/client/snapshot.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "base/flags.h"
#include "base/log.h"
#include "base/units.h"
#include "proto/files/upload.h"
#include "tools/client/progress.h"

/* Each submission leaves one more, and no job needs them. */
#define OWN_OUTPUTS "gpool-[0-9]*.out"

static struct walk walk_of(const struct snapshot_plan *plan)
{
    return (struct walk){plan->chosen, plan->excluded, .links = LINKS_FOLLOWED_IF_NAMED,
                         .secret = &plan->home};
}

static void rank(struct arena *arena, struct heavy_path *list, struct heavy_path item)
{
    size_t at = SNAPSHOT_MOST_NAMED;

    while (at && item.bytes > list[at - 1].bytes)
        at--;
    if (at == SNAPSHOT_MOST_NAMED)
        return;
    memmove(list + at + 1, list + at, (SNAPSHOT_MOST_NAMED - 1 - at) * sizeof(*list));
    list[at] = (struct heavy_path){arena_strdup(arena, item.path), item.bytes};
}

static bool count_entry(void *context, const struct walk_entry *entry, struct error *error)
{
    struct snapshot_plan *plan = context;
    uint64_t bytes = (uint64_t)entry->info.st_size;
    size_t top = strcspn(entry->path, "/");

    (void)error;
    if (S_ISDIR(entry->info.st_mode))
        return true;
    plan->files++;
    plan->bytes += bytes;
    rank(plan->arena, plan->largest, (struct heavy_path){(char *)entry->path, bytes});
    if (!entry->path[top])
        return true;
    if (!plan->folder.path || strncmp(plan->folder.path, entry->path, top + 1) != 0) {
        rank(plan->arena, plan->folders, plan->folder);
        plan->folder = (struct heavy_path){arena_copy(plan->arena, entry->path, top + 1)};
    }
    plan->folder.bytes += bytes;
    return true;
}

static void note_skip(void *context, const char *path, const char *why)
{
    struct snapshot_plan *plan = context;

    struct skips *skips = strcmp(why, WALK_NOT_NAMED) == 0 || strcmp(why, WALK_EXCLUDED) == 0
                              ? &plan->expected
                              : &plan->surprising;

    if (fnmatch(OWN_OUTPUTS, path_base(path), 0) == 0)
        why = "a job's output";
    if (plan->names_all)
        log_line("skipped %s (%s)", path, why);
    else if (skips->count++ < SNAPSHOT_MOST_NAMED)
        skips->names = arena_printf(plan->arena, "%s%s%.100s (%s)", skips->names,
                                    skips->count > 1 ? ", " : "", path, why);
}

static void mention_skips(struct arena *arena, const struct skips *skips)
{
    if (skips->count)
        log_line("skipped %s%s", skips->names,
                 skips->count > SNAPSHOT_MOST_NAMED
                     ? arena_printf(arena, ", and %" PRIu64 " more that --dry-run names",
                                    skips->count - SNAPSHOT_MOST_NAMED)
                     : "");
}

static bool read_chosen(struct snapshot_plan *plan, const char *send, struct error *error)
{
    blob *chosen = ARENA_ARRAY(plan->arena, blob, strlen(send) + 1);

    plan->chosen.all = chosen;
    for (char *rest = arena_strdup(plan->arena, send), *typed;
         (typed = strsep(&rest, FLAG_SEPARATOR));) {
        const char *path = path_below(plan->arena, plan->directory, typed);

        if (!*typed || !path)
            return FAIL(error,
                        "--send: '%s' is not inside this directory, and each path keeps its place "
                        "in the job's copy; submit from a folder above it, or link to it from here",
                        typed);
        chosen[plan->chosen.count++] = blob_of_text(path);
    }
    return true;
}

static void read_excluded(struct snapshot_plan *plan, const char *exclude)
{
    blob *excluded = ARENA_ARRAY(plan->arena, blob, (exclude ? strlen(exclude) : 0) + 2);
    bool names_output = false;

    plan->excluded.all = excluded;
    for (size_t i = 0; i < plan->chosen.count; i++)
        names_output |=
            fnmatch(OWN_OUTPUTS, path_base((const char *)plan->chosen.all[i].data), 0) == 0;
    if (!names_output)
        excluded[plan->excluded.count++] = blob_of_text(OWN_OUTPUTS);
    for (char *rest = exclude ? arena_strdup(plan->arena, exclude) : NULL, *typed;
         (typed = strsep(&rest, FLAG_SEPARATOR));) {
        const char *path = path_below(plan->arena, plan->directory, typed);

        const char *slash = strchr(typed, '/');
        /* As for git: a slash that is not its last character ties it to this directory. */
        bool is_tied = slash && slash[strspn(slash, "/")];

        if (*typed && path)
            excluded[plan->excluded.count++] =
                blob_of_text(arena_printf(plan->arena, "%s%s", is_tied ? "/" : "", path));
        else
            log_line("warning: --skip '%s' is not inside this directory", typed);
    }
}

bool snapshot_plan(struct snapshot_plan *plan, struct arena *arena, const char *directory,
                   const char *send, const char *exclude, bool names_all, struct error *error)
{
    struct stat here;

    *plan = (struct snapshot_plan){arena, directory, .names_all = names_all, .surprising.names = "",
                                   .expected.names = ""};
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
        return FAIL(error, "--send: %s; --skip leaves it out", error->text);
    for (size_t i = 0; i < plan->chosen.count; i++)
        if (!walk.found[i] && !blob_equal(plan->chosen.all[i], blob_of_text(".")))
            return FAIL(error, "--send: there is no %s here, or it lies in what is excluded",
                        (const char *)plan->chosen.all[i].data);
    for (size_t i = 0; i < plan->excluded.count; i++) {
        const char *pattern = (const char *)plan->excluded.all[i].data;

        if (!walk.found_excluded[i] && strcmp(pattern, OWN_OUTPUTS) != 0)
            log_line("warning: --skip '%s' leaves nothing out", pattern + (*pattern == '/'));
    }
    rank(arena, plan->folders, plan->folder);
    log_line("the job gets %" PRIu64 " file%s, %s", plan->files, plural(plan->files),
             format_bytes(plan->bytes).text);
    mention_skips(arena, &plan->surprising);
    mention_skips(arena, &plan->expected);
    return true;
}

static bool refuse_for_size(const struct snapshot_plan *plan, uint64_t quota_bytes,
                            struct error *error)
{
    const struct heavy_path *folder = plan->folders, *file = plan->largest;

    error_set(error,
              "the files have %s, which is over the quota of %s; --skip leaves some out, and "
              "the largest are",
              format_bytes(plan->bytes).text, format_bytes(quota_bytes).text);
    for (int i = 0; i < SNAPSHOT_MOST_NAMED; i++) {
        const struct heavy_path *next = folder->bytes >= file->bytes ? folder++ : file++;

        if (next->bytes)
            error_set(error, "%s%s %.100s (%s)", error->text, i ? "," : "", next->path,
                      format_bytes(next->bytes).text);
    }
    return false;
}

static bool upload_all(const struct snapshot_plan *plan, struct transfer *transfer, blob salt,
                       Parcel *parcel, struct error *error)
{
    struct progress progress = progress_start("sending", plan->bytes);
    struct upload *upload = upload_start(transfer, salt);

    transfer->progress = progress_show;
    transfer->progress_context = &progress;

    bool sent =
        archive_pack(walk_of(plan), plan->directory, upload_sink(upload), &parcel->files, error) &&
        upload_finish(upload, plan->arena, parcel, error);

    transfer->progress_context = NULL;
    progress_clear(&progress);
    upload_free(upload);
    if (sent && transfer->moved_bytes)
        log_line("sent %s, which is what the broker lacked, compressed",
                 format_bytes(transfer->moved_bytes).text);
    else if (sent)
        log_line("sent nothing, since the broker has all of it");
    return sent;
}

Parcel *snapshot_send(const struct snapshot_plan *plan, const struct member *member,
                      struct error *error)
{
    ARENA_NEW(plan->arena, Parcel, parcel, PARCEL__INIT);
    struct transfer transfer;

    transfer_init(&transfer, member, (FilesQuery)FILES_QUERY__INIT, CLIENT_PATIENCE_US);

    bool sent = transfer_connect(&transfer, error) &&
                (plan->bytes <= transfer.grant->quota_mib * MIB_BYTES ||
                 refuse_for_size(plan, transfer.grant->quota_mib * MIB_BYTES, error)) &&
                upload_all(plan, &transfer, key_blob(member->keys.public), parcel, error);

    transfer_free(&transfer);
    return sent ? parcel : NULL;
}
