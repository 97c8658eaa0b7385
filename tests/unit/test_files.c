/* Paths, links, archives and chunks. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <ftw.h>

#include "base/os/files.h"
#include "proto/files/archive.h"
#include "proto/files/sealed_chunks.h"
#include "proto/files/walk.h"
#include "tests/unit/random.h"

static struct arena arena;
static struct error error;
static char folder[] = "/tmp/gpool-test-XXXXXX";

static void set_up(void)
{
    crypto_start();
    cr_assert(mkdtemp(folder) && chdir(folder) == 0);
}

static int remove_one(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info;
    (void)kind;
    (void)place;
    return remove(path);
}

static void remove_tree(const char *path)
{
    nftw(path, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

static void tear_down(void)
{
    remove_tree(folder);
    arena_free(&arena);
    chunks_free_compressor();
}

TestSuite(files, .init = set_up, .fini = tear_down, .timeout = 120);

Test(files, typed_paths_keep_their_place_below_the_directory)
{
    static const char *const cases[][2] = {
        {"src/", "src"},    {"./a//b/../c", "a/c"}, {"/home/ann/work/x", "x"},    {".", "."},
        {"../work/x", "x"}, {"..", NULL},           {"/home/ann/workshop", NULL}, {"/", NULL},
        {"a/../../b", NULL}};

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        const char *path = path_below(&arena, "/home/ann/work", cases[i][0]);

        cr_assert(cases[i][1] ? path && strcmp(path, cases[i][1]) == 0 : !path, "%s", cases[i][0]);
    }
    cr_assert_str_eq(path_below(&arena, "/", "etc"), "etc");
}

static char *random_path(uint64_t *seed, const char *const *parts, uint32_t part_count)
{
    char *path = arena_strdup(&arena, parts[random_below(seed, part_count)]);

    for (uint32_t more = random_below(seed, 4); more; more--)
        path = arena_printf(&arena, "%s/%s", path, parts[random_below(seed, part_count)]);
    return path;
}

/* The kernel resolves the paths, with all of the allowed links in place at once. */
Test(files, no_chain_of_allowed_links_leads_outside)
{
    static const char *const places[] = {"x", "y", "a/x", "a/y", "a/b/x", "a/b/y"};
    static const char *const parts[] = {"..", "..", ".", "a", "b", "x", "y"};
    char top[PATH_MAX], real[PATH_MAX];
    uint64_t seed = 1;
    size_t resolved = 0;

    cr_assert(folders_make_above("top/a/b/", 0700) && chdir("top") == 0 &&
              getcwd(top, sizeof(top)));
    for (int round = 0; round < 3000; round++) {
        const char *place = places[random_below(&seed, ARRAY_LEN(places))],
                   *target = random_path(&seed, parts, ARRAY_LEN(parts));

        if (!link_stays_inside(place, target))
            continue;
        unlink(place);
        cr_assert(symlink(target, place) == 0);
        for (size_t i = 0; i < ARRAY_LEN(places); i++) {
            if (realpath(places[i], real)) {
                cr_assert(strncmp(real, top, strlen(top)) == 0, "%s -> %s", places[i], real);
                resolved++;
            }
        }
    }
    cr_assert_gt(resolved, 1000);
}

static bool add_to_buffer(void *buffer, const void *data, size_t size, struct error *unused)
{
    (void)unused;
    buffer_add(buffer, data, size);
    return true;
}

static bool take_from_blob(void *context, void *data, size_t size, struct error *cause)
{
    blob *left = context;

    if (size > left->len)
        return FAIL(cause, "cut short");
    memcpy(data, left->data, size);
    *left = blob_of(left->data + size, left->len - size);
    return true;
}

static struct buffer pack(const char *directory)
{
    blob all = blob_of_text(".");
    struct buffer archive = {0};
    uint64_t files;

    cr_assert(archive_pack((struct walk){{&all, 1}}, directory,
                           (struct archive_sink){add_to_buffer, &archive}, &files, &error),
              "%s", error.text);
    return archive;
}

static uint8_t *noise(uint64_t *seed, size_t size)
{
    uint8_t *bytes = arena_alloc(&arena, size + 1);

    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)random_below(seed, 256);
    return bytes;
}

Test(files, any_tree_packs_to_the_same_bytes_after_a_round_trip)
{
    static const char *const parts[] = {"a",  "b",    "-",       "a b",         "*",
                                        "\n", "\xff", ".hidden", "\xe4\xb8\xad"};

    umask(0);
    for (uint64_t round = 0; round < 30; round++) {
        uint64_t seed = round;

        cr_assert(mkdir("from", 0700) == 0 && mkdir("to", 0700) == 0);
        for (int i = 0; i < 20; i++) {
            const char *path =
                arena_printf(&arena, "from/%s", random_path(&seed, parts, ARRAY_LEN(parts)));
            size_t size =
                random_below(&seed, 8) ? random_below(&seed, 100) : random_below(&seed, 300000);
            int fd = folders_make_above(path, 0750) && random_below(&seed, 5)
                         ? open(path, O_WRONLY | O_CREAT | O_EXCL, 0400 | random_below(&seed, 0400))
                         : -1;

            /* The open fails if the name is taken already. */
            if (fd >= 0)
                cr_assert(write_all(fd, noise(&seed, size), size));
            else if (symlink("none", path) != 0)
                continue;
            close_once(&fd);
        }

        struct buffer first = pack("from");
        struct unpacking unpacking = {open("to", O_PATH)};
        blob left = blob_of(first.data, first.len);

        cr_assert(
            archive_unpack(&unpacking, (struct archive_source){take_from_blob, &left}, &error),
            "%s", error.text);

        struct buffer second = pack("to");

        cr_assert(unpacking.files &&
                  blob_equal(blob_of(first.data, first.len), blob_of(second.data, second.len)));
        close(unpacking.folder_fd);
        buffer_free(&first);
        buffer_free(&second);
        remove_tree("from");
        remove_tree("to");
    }
}

typedef VEC(uint64_t) cuts;

/* Returns where the chunks end, as distances from the end of the data. */
static cuts cut(const uint8_t *bytes, size_t size, const uint8_t *secret, uint32_t most_at_once,
                uint64_t *seed)
{
    struct chunker chunker;
    size_t begun = 0;
    cuts ends = {0};

    chunker_init(&chunker, secret);
    for (size_t at = 0; at < size;) {
        size_t piece = 1 + random_below(seed, most_at_once);
        bool is_whole;

        at += chunker_take(&chunker, bytes + at, MIN(piece, size - at), &is_whole);
        if (is_whole) {
            cr_assert(at - begun >= CHUNK_LEAST_BYTES && at - begun <= CHUNK_MOST_BYTES);
            VEC_PUSH(ends, size - (begun = at));
        }
    }
    return ends;
}

Test(files, cuts_follow_the_content_and_not_the_writes_or_what_came_before)
{
    const size_t size = 4 << 20;
    uint64_t seed = 1;
    const uint8_t *bytes = noise(&seed, size);
    const uint8_t *secret = noise(&seed, KEY_BYTES);
    cuts whole = cut(bytes, size, secret, 1 << 20, &seed),
         dribbled = cut(bytes, size, secret, 100, &seed),
         shifted = cut(bytes + 12345, size - 12345, secret, 1 << 20, &seed),
         of_another = cut(bytes, size, noise(&seed, KEY_BYTES), 1 << 20, &seed);

    cr_assert(whole.len > size / CHUNK_USUAL_BYTES * 3 / 4 &&
              whole.len < size / CHUNK_USUAL_BYTES * 5 / 4);
    cr_assert(whole.len == dribbled.len &&
              memcmp(whole.items, dribbled.items, whole.len * sizeof(uint64_t)) == 0);
    for (size_t i = 1; i + 4 < whole.len; i++)
        cr_assert_eq(whole.items[whole.len - i], shifted.items[shifted.len - i]);
    VEC_EACH (end, whole)
        VEC_EACH (other_end, of_another)
            cr_assert_neq(*end, *other_end);
    VEC_FREE(of_another);
    VEC_FREE(whole);
    VEC_FREE(dribbled);
    VEC_FREE(shifted);
}

Test(files, a_chunk_unpacks_only_if_it_matches_its_hash)
{
    uint64_t seed = 1;
    blob raw = blob_of(noise(&seed, CHUNK_MOST_BYTES), CHUNK_MOST_BYTES);
    uint8_t *room = arena_alloc(&arena, CHUNK_MOST_BYTES);
    blob packed = chunk_pack(raw, arena_alloc(&arena, CHUNK_MOST_PACKED_BYTES));
    struct hash hash = chunk_hash(raw);

    cr_assert(blob_equal(chunk_unpack(packed, &hash, room), raw));
    packed.data[packed.len / 2] ^= 1;
    cr_assert_eq(chunk_unpack(packed, &hash, room).len, 0);
}

Test(files, a_sealed_chunk_needs_its_key_and_the_broker_finds_any_damage)
{
    uint8_t *sealed_room = arena_alloc(&arena, CHUNK_MOST_PACKED_BYTES),
            *packed_room = arena_alloc(&arena, CHUNK_MOST_PACKED_BYTES),
            *room = arena_alloc(&arena, CHUNK_MOST_BYTES);

    crypto_start();
    for (uint64_t round = 0, seed = 1; round < 40; round++) {
        size_t size =
            round ? 1 + random_below(&seed, round % 2 ? 600 : CHUNK_MOST_BYTES) : CHUNK_MOST_BYTES;
        blob raw = blob_of(noise(&seed, size), size);
        struct chunk_keys keys = chunk_keys_of(raw, noise(&seed, KEY_BYTES)),
                          of_another = chunk_keys_of(raw, noise(&seed, KEY_BYTES));
        struct hash name = chunk_sealed_name(&keys), other_name = chunk_sealed_name(&of_another);
        blob sealed = chunk_seal(raw, &keys, sealed_room);

        cr_assert(blob_equal(
            chunk_unpack(chunk_unseal(sealed, &keys, packed_room), &keys.hash, room), raw));
        cr_assert_eq(chunk_unseal(sealed, &of_another, packed_room).len, 0);
        cr_assert(chunk_is_intact(sealed, &name) && !chunk_is_intact(sealed, &other_name));

        blob cut_short = blob_of(sealed.data, random_below(&seed, (uint32_t)sealed.len));

        cr_assert(!chunk_is_intact(cut_short, &name));
        cr_assert_eq(chunk_unseal(cut_short, &keys, packed_room).len, 0);
        sealed.data[random_below(&seed, (uint32_t)sealed.len)] ^= 1;
        cr_assert(!chunk_is_intact(sealed, &name));
        /* Another reader knows the key, and can seal something else with it. */
        sealed = chunk_seal(blob_of_text("something else"), &keys, sealed_room);
        cr_assert_eq(chunk_unpack(chunk_unseal(sealed, &keys, packed_room), &keys.hash, room).len,
                     0);
        cr_assert(chunk_is_intact(chunk_pack(raw, packed_room), &keys.hash));
    }
}

static bool open_before_and_after_a_change(void *visits, const struct walk_entry *entry,
                                           struct error *unused)
{
    int fd = walk_open(entry, 0);

    (void)unused;
    cr_assert(fd >= 0 && close(fd) == 0);
    cr_assert(unlink("copy/link") == 0 && symlink("../outside", "copy/link") == 0);
    cr_assert_eq(walk_open(entry, 0), -1);
    return ++*(int *)visits;
}

Test(files, a_link_that_is_changed_during_a_walk_leads_to_no_file_outside)
{
    blob link = blob_of_text("link");
    int visits = 0;
    struct walk walk = {{&link, 1},
                        .links = LINKS_FOLLOWED_IF_STRANDED,
                        .visit = open_before_and_after_a_change,
                        .context = &visits};

    cr_assert(mkdir("copy", 0700) == 0 && symlink("inside", "copy/link") == 0);
    cr_assert(file_write("copy/inside", "", 0, &error) && file_write("outside", "", 0, &error));
    cr_assert(walk_run(&walk, "copy", &error));
    cr_assert_eq(visits, 1);
}
