#include "broker/filestore/bucket.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/os/files.h"
#include "base/text.h"

bool stock_is_of_job(const struct stock *stock)
{
    return text_starts_with(stock->id.name, SHELF_OF_JOB);
}

struct hold *stock_hold(struct stock *stock, const struct hash *parcel)
{
    VEC_EACH (hold, stock->holds)
        if (memcmp(&hold->parcel, parcel, HASH_BYTES) == 0)
            return hold;
    VEC_PUSH(stock->holds, (struct hold){*parcel});
    return &stock->holds.items[stock->holds.len - 1];
}

struct path stock_seal_path(const struct stock *stock, const struct hash *parcel)
{
    return stock_is_of_job(stock)
               ? path_format("%s/" OUTPUTS_SEAL, stock->path)
               : path_format("%s/sealed/%s", stock->path, shelf_name(&stock->shelf, parcel).text);
}

bool stock_each_chunk(const struct stock *stock, const Parcel *parcel,
                      bool (*visit)(void *context, const struct hash *hash), void *context)
{
    const struct hash *index = (const struct hash *)parcel->index.data;
    uint8_t *room = xcalloc(1, CHUNK_MOST_BYTES);
    bool is_whole = true;

    for (size_t i = 0; is_whole && i < parcel->index.len / HASH_BYTES; i++) {
        blob hashes = shelf_read(&stock->shelf, &index[i], room);

        is_whole = hashes.len && hashes.len <= (size_t)INDEX_CHUNK_HASHES * HASH_BYTES &&
                   visit(context, &index[i]);
        for (size_t at = 0; is_whole && at + HASH_BYTES <= hashes.len; at += HASH_BYTES)
            is_whole = visit(context, (const struct hash *)(hashes.data + at));
    }
    free(room);
    return is_whole;
}

/* The first bytes of each hash: a collision only keeps a chunk for longer. */
struct marks {
    VEC(uint64_t) chunks;
};

static bool mark(void *context, const struct hash *hash)
{
    VEC_PUSH(((struct marks *)context)->chunks, get_big_endian(hash->bytes, sizeof(uint64_t)));
    return true;
}

static bool is_marked(void *context, const char *name)
{
    const struct marks *marks = context;
    char digits[2 * sizeof(uint64_t) + 1];

    snprintf(digits, sizeof(digits), "%s", name);
    return marks->chunks.len &&
           bsearch(&(uint64_t){strtoull(digits, NULL, 16)}, marks->chunks.items, marks->chunks.len,
                   sizeof(uint64_t), compare_u64);
}

static void mark_parcel(const struct stock *stock, const struct hash *id, struct marks *marks)
{
    struct buffer bytes = {0};
    struct arena arena = {0};
    struct error error;
    const Parcel *parcel =
        file_read(stock_seal_path(stock, id).text, BULK_MOST_BYTES, &bytes, &error)
            ? codec_unpack(&arena, &parcel__descriptor, blob_of(bytes.data, bytes.len))
            : NULL;

    mark(marks, id);
    if (parcel)
        stock_each_chunk(stock, parcel, mark, marks);
    buffer_free(&bytes);
    arena_free(&arena);
}

void stock_sweep(struct stock *stock, struct sweep sweep)
{
    struct shelf seals = {openat(stock->shelf.fd, "sealed", O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    struct marks marks = {0};

    for (size_t i = stock->holds.len; i-- > 0;) {
        if (stock->holds.items[i].submissions > 0 ||
            stock->holds.items[i].until_us > clock_steady_us())
            mark_parcel(stock, &stock->holds.items[i].parcel, &marks);
        else
            VEC_DROP(stock->holds, i);
    }
    if (marks.chunks.len)
        qsort(marks.chunks.items, marks.chunks.len, sizeof(uint64_t), compare_u64);
    sweep.is_held = is_marked;
    sweep.context = &marks;
    stock->bytes = shelf_sweep(&stock->shelf, &sweep);
    stock->is_counted = true;
    /* A restart forgets the hold of one that has just been sealed. */
    if (seals.fd >= 0 && !stock_is_of_job(stock))
        shelf_sweep(&seals, &(struct sweep){clock_wall_us() - SEAL_HOLD_US, UINT64_MAX,
                                            .is_held = is_marked, .context = &marks});
    close_once(&seals.fd);
    VEC_FREE(marks.chunks);
}
