#include "broker/db/restore.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/files.h"
#include "base/os/process.h"
#include "base/parse/units.h"
#include "broker/db/members.h"
#include "broker/db/meta.h"
#include "proto/auth/keys.h"
#include "store/backup.h"
#include "store/discovery.h"

enum {
    ID_GAP = 1000000
};

/*
 * A worker that had joined but not registered by the time of the backup may have run jobs since, so
 * it needs a node for the broker to wait for. A revoked one has run nothing, and would never
 * report.
 */
static void add_unregistered_workers(struct store *store)
{
    for (struct scan at = scan_from(store, TABLE_PRINCIPALS, (struct key){0}); scan_next(&at);) {
        struct arena arena = {0};
        const Principal *member = scan_load(&at, &arena, &principal__descriptor);

        if (member->id && member->claim && member->claim->role == ROLE__ROLE_WORKER &&
            !member_is_revoked(store, &arena, member) &&
            !store_has(store, TABLE_NODES, key_of_id(member->id)))
            discovery_update(store, member->site, member->id, &(Inventory)INVENTORY__INIT);
        arena_free(&arena);
    }
}

/*
 * Takes back every "declared lost", so that the broker waits for those nodes too. Returns whether
 * all nodes had reconciled with the backup's own epoch.
 */
static bool reset_lost_nodes(struct store *store, uint64_t epoch)
{
    struct scan nodes = scan_from(store, TABLE_NODES, (struct key){0});
    bool all_reconciled = true;

    while (scan_next(&nodes)) {
        struct arena arena = {0};
        NodeRecord *record =
            store_load(store, TABLE_NODE_RECORDS, nodes.key, &arena, &node_record__descriptor);

        all_reconciled &= (record ? record->epoch : 0) == epoch;
        /* A node that was lost at the time of the backup may have come back since. */
        if (record && !record->revoked) {
            record->lost_by = "";
            store_save(store, TABLE_NODE_RECORDS, nodes.key, record);
        }
        arena_free(&arena);
    }
    return all_reconciled;
}

RestoreRecord restore_begin_epoch(struct store *store, struct restore_floor floor, int64_t now_us)
{
    struct scan unfinished = scan_from(store, TABLE_UNFINISHED, (struct key){0});
    RestoreRecord before, restore = RESTORE_RECORD__INIT;
    Counters counters;

    meta_load(store, &counters, &before);
    /*
     * Using the clock gives different epochs to two restores of one backup on different machines.
     */
    restore.epoch = MAX(MAX(before.epoch, floor.epoch) + 1, (uint64_t)(now_us / SECOND_US));
    restore.oldest_job_id =
        scan_next(&unfinished) ? key_last_id(&unfinished.key) : counters.last_job_id + 1;
    add_unregistered_workers(store);
    restore.backup_us = floor.backup_us;
    if (!reset_lost_nodes(store, before.epoch)) {
        restore.oldest_job_id = MIN(restore.oldest_job_id, before.oldest_job_id);
        restore.backup_us = MIN(restore.backup_us, before.backup_us);
    }
    counters.last_job_id = MAX(counters.last_job_id + ID_GAP, floor.last_job_id);
    restore.first_job_id = counters.last_job_id + 1;
    restore.holds_jobs = true;
    meta_save_counters(store, &counters);
    meta_save_restore(store, &restore);
    store_commit(store);
    return restore;
}

static _Noreturn void write_floor(const char *state, int fd)
{
    RestoreRecord restore;
    Counters counters;
    struct error error;

    process_exit_on_bad_memory();
    close(STDERR_FILENO);
    open("/dev/null", O_WRONLY);

    bool is_whole;
    struct store *store = store_salvage(state, &broker_schema, &is_whole, &error);

    if (store) {
        meta_load(store, &counters, &restore);
        write_all(fd, &(struct restore_floor){counters.last_job_id, restore.epoch},
                  sizeof(struct restore_floor));
    }
    _exit(EXIT_SUCCESS);
}

/* Reads the old store in a child, since a damaged store can end the process that reads it. */
static struct restore_floor read_floor(const char *state)
{
    struct restore_floor floor = {0};
    int ends[2];

    if (!path_exists(path_format("%s/store.mdb", state).text) || pipe(ends) != 0)
        return floor;

    pid_t child = fork();

    if (child == 0)
        write_floor(state, ends[1]);
    close(ends[1]);
    read_all(ends[0], &floor, sizeof(floor));
    close(ends[0]);
    waitpid(child, NULL, 0);
    return floor;
}

bool restore_read_file(const char *path, blob *file, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat info = {0};
    void *data = MAP_FAILED;

    if (fd >= 0 && fstat(fd, &info) == 0)
        data =
            info.st_size ? mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
    if (data == MAP_FAILED)
        error_set(error, "cannot restore %s: %s", path,
                  S_ISDIR(info.st_mode) ? "it is a folder" : strerror(errno));
    if (fd >= 0)
        close(fd);
    *file = blob_of(data, (size_t)info.st_size);
    return data != MAP_FAILED;
}

static bool restore_key(const char *state, const BackupHeader *header, struct error *error)
{
    struct path path = path_format("%s/key", state);
    struct keys own, present;

    keys_from_seed(&own, header->broker_seed.data);
    if (!keys_load(&present, path.text, error))
        return keys_save(&own, path.text, error);
    return memcmp(own.public, present.public, KEY_BYTES) == 0 ||
           FAIL(error,
                "it is of another grid than the key in %s; give the broker's folder, or a new one, "
                "as --state",
                state);
}

static void remove_draft(const char *draft)
{
    unlink(path_format("%s/store.mdb", draft).text);
    unlink(path_format("%s/store.mdb-lock", draft).text);
    rmdir(draft);
}

/* The old store is kept by a hard link, so that the folder has a store.mdb at every moment. */
static bool swap_in(const char *state, const char *draft, uint64_t epoch, struct error *error)
{
    struct path own = path_format("%s/store.mdb", state);
    struct path old = path_format("%s.before-%" PRIu64, own.text, epoch);
    bool has_old = path_exists(own.text);

    if ((has_old && link(own.text, old.text) != 0) ||
        rename(path_format("%s/store.mdb", draft).text, own.text) != 0 || !folder_sync(state))
        return FAIL(error, "cannot replace %s: %s", own.text, strerror(errno));
    if (has_old)
        log_line("the store that was there is now %s; remove it when all is well", old.text);
    return true;
}

static bool restore_verified(const char *state, blob file, const BackupHeader *header,
                             struct error *error)
{
    struct path draft = path_format("%s/restoring", state);
    struct restore_floor floor = read_floor(state);
    RestoreRecord restore = {0};

    floor.backup_us = header->taken_us;
    remove_draft(draft.text);

    struct store *store = folder_make_private(draft.text, error)
                              ? store_open(draft.text, &broker_schema, error)
                              : NULL;
    bool restored = store && backup_load(file, store, &broker_schema, error);

    if (restored) {
        /* The broker migrates the records of an earlier release when it starts. */
        store_set_format(store, header->store_format);
        restore = restore_begin_epoch(store, floor, clock_wall_us());
    }
    store_close(store);
    restored = restored && swap_in(state, draft.text, restore.epoch, error);
    remove_draft(draft.text);
    if (!restored)
        return false;
    log_line("restored a backup that is %s old, as epoch %" PRIu64 "; new jobs start at %" PRIu64,
             format_duration((uint64_t)MAX(clock_wall_us() - header->taken_us, 0) / SECOND_US).text,
             restore.epoch, restore.first_job_id);
    log_line("credits, reservations and invitations since the backup are undone; drains and "
             "revocations come back as the nodes connect");
    log_line(RESTORE_ADVICE);
    return true;
}

bool restore_from_file(const char *state, const char *path, blob file, struct error *error)
{
    struct arena arena = {0};
    const BackupHeader *header = backup_verify(&arena, file, &broker_schema, error);
    bool restored =
        header && restore_key(state, header, error) && restore_verified(state, file, header, error);

    arena_free(&arena);
    return restored || FAIL(error, "cannot restore %s: %s", path, error->text);
}
