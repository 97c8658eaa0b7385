#include "broker/filestore/quota.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/parse/units.h"
#include "base/text.h"

#define MARGIN_BYTES (4 * MIB_BYTES)
#define FETCHED_MARK "sealed/fetched"

void depot_note_fetched(const struct stock *stock)
{
    int fd = openat(stock->shelf.fd, FETCHED_MARK, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    close_once(&fd);
}

/* A stock without a folder, which adds up the outputs of one user. */
static struct stock *owner_of(struct depot_shelves *shelves, const struct stock *job)
{
    size_t lead = strlen(SHELF_OF_JOB);
    struct shelf_id id = job->id;

    id.name[lead + strcspn(id.name + lead, "-") + 1] = '\0';
    return stock_of(shelves, &id);
}

struct census {
    struct depot_shelves *shelves;
    struct stock *owner;
    bool drops_fetched;
};

static void drop_outputs(const struct shelf *shelf, const char *path)
{
    Parcel parcel = PARCEL__INIT;
    struct buffer packed = {0};
    struct error error;

    /* The client then asks the node, which knows whether it still has them. */
    parcel.copy_is_kept = true;
    parcel.note = "they were fetched once, and then made room for newer ones";
    codec_append(&packed, &parcel);
    if (file_write(path_format("%s/" OUTPUTS_SEAL, path).text, packed.data, packed.len, &error))
        shelf_sweep(shelf, &(struct sweep){.expired_us = NEVER_US});
    buffer_free(&packed);
}

static void count_shelf(void *context, const char *name)
{
    struct census *census = context;
    const char *prefix = census->owner->id.name;
    struct path path = path_format("%s/%s", census->shelves->folder.text, name);
    struct shelf shelf = {-1};
    struct error error;

    if (!text_starts_with(name, prefix) || !shelf_open(&shelf, path.text, &error))
        return;
    if (census->drops_fetched && unlinkat(shelf.fd, FETCHED_MARK, 0) == 0)
        drop_outputs(&shelf, path.text);
    census->owner->bytes += shelf_sweep(&shelf, &(struct sweep){.most_bytes = UINT64_MAX});
    close(shelf.fd);
}

static void count_outputs(struct depot_shelves *shelves, struct stock *owner, bool drops_fetched)
{
    owner->bytes = 0;
    owner->is_counted = true;
    folder_each(shelves->folder.text, count_shelf, &(struct census){shelves, owner, drops_fetched});
}

/* Past the quota, one user's outputs may take as much of the disk as they leave to others. */
static bool owner_has_room(const struct depot_shelves *shelves, const struct stock *owner,
                           uint64_t most, uint64_t bytes)
{
    return shelf_has_room(shelves->folder.text,
                          MARGIN_BYTES + (owner->bytes + bytes <= most ? 0 : owner->bytes));
}

static bool take_owners_room(struct depot_shelves *shelves, struct stock *owner, uint64_t most,
                             uint64_t bytes)
{
    /* Some may have expired since they were counted. */
    if (!owner->is_counted || !owner_has_room(shelves, owner, most, bytes))
        count_outputs(shelves, owner, false);
    if (!owner_has_room(shelves, owner, most, bytes))
        count_outputs(shelves, owner, true);
    if (!owner_has_room(shelves, owner, most, bytes))
        return false;
    owner->bytes += bytes;
    return true;
}

bool depot_take_room(struct depot_shelves *shelves, struct stock *stock, uint64_t bytes,
                     int64_t opened_us, struct error *error)
{
    uint64_t quota = shelves->quota_bytes;
    /* Files that just fit the quota also have headers and an index. */
    uint64_t most = quota + quota / 32 + CHUNK_MOST_BYTES;
    bool is_of_job = stock_is_of_job(stock);

    if (!stock->is_counted)
        stock_sweep(stock, (struct sweep){.most_bytes = UINT64_MAX});
    if (stock->bytes + bytes > most && !is_of_job)
        stock_sweep(stock,
                    (struct sweep){.most_bytes = quota - quota / 8, .protected_us = opened_us});
    if (stock->bytes + bytes > most)
        return FAIL(error,
                    is_of_job ? "they are larger than the quota of %s"
                              : "with the files of your unfinished jobs, these are over your quota "
                                "of %s; send less, or wait for those jobs to end",
                    format_bytes(quota).text);

    bool fits = is_of_job ? take_owners_room(shelves, owner_of(shelves, stock), most, bytes)
                          : shelf_has_room(stock->path, MARGIN_BYTES);

    stock->bytes += fits ? bytes : 0;
    return fits ||
           FAIL(error, shelf_has_room(stock->path, MARGIN_BYTES)
                           ? "the broker has no room for more of your outputs; fetch "
                             "those of your other jobs"
                           : "the broker's disk has no room for more files; tell an operator");
}
