/*
 * Unpacks any archive. Nothing may appear outside its folder, and no symbolic link may lead out of
 * it.
 */
#include <fcntl.h>
#include <ftw.h>
#include <string.h>

#include "base/os/files.h"
#include "proto/files/archive.h"
#include "tests/fuzz/fuzz.h"

static struct path top;

static void add_entry(struct buffer *archive, char kind, const char *path, const char *content)
{
    uint8_t header[ARCHIVE_HEADER_BYTES] = {(uint8_t)kind, 1, 0xff};

    put_big_endian(header + 3, strlen(path), 2);
    put_big_endian(header + 5, strlen(content), 8);
    buffer_add(archive, header, sizeof(header));
    buffer_printf(archive, "%s%s", path, content);
}

void fuzz_seeds(struct arena *arena)
{
    static const char *const targets[] = {"..", "../..", "../out/..", "/", "."};

    (void)arena;
    for (size_t i = 0; i < ARRAY_LEN(targets); i++) {
        struct buffer archive = {0};

        add_entry(&archive, 'd', "out", "");
        add_entry(&archive, 'f', "out/sub/a.pt", "content");
        add_entry(&archive, 'l', "out/link", targets[i]);
        add_entry(&archive, 'f', i % 2 ? "out/link/../x" : i ? "out/link/x" : "out/link", "");
        add_entry(&archive, 'e', "", "");
        seed_bytes(blob_of(archive.data, archive.len));
        buffer_free(&archive);
    }
}

static bool take(void *context, void *data, size_t size, struct error *error)
{
    blob front = fuzz_take(context, size);

    if (front.len)
        memcpy(data, front.data, front.len);
    return front.len == size || FAIL(error, "cut short");
}

static int check_link(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    char real[PATH_MAX];

    (void)info;
    (void)place;
    REQUIRE(kind != FTW_SL || !realpath(path, real) ||
            strncmp(real, top.text, strlen(top.text)) == 0);
    return 0;
}

static int remove_one(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)kind;
    (void)place;
    REQUIRE(!(info->st_mode & (S_ISUID | S_ISVTX)));
    return remove(path);
}

void fuzz_one(struct arena *arena, blob input)
{
    blob wanted[] = {blob_of_text("out"), blob_of_text("*/*.pt")};
    struct path around = path_format("%s/around", fuzz_folder());
    struct error error = {0};

    (void)arena;
    REQUIRE(folders_make_above(path_format("%s/top/", around.text).text, 0700) &&
            realpath(path_format("%s/top", around.text).text, top.text));

    struct unpacking unpacking = {open(top.text, O_PATH),
                                  input.len % 2 ? &(struct patterns){wanted, 2} : NULL};

    accepted(archive_unpack(&unpacking, (struct archive_source){take, &input}, &error), &error);
    close(unpacking.folder_fd);
    nftw(top.text, check_link, 16, FTW_PHYS);
    REQUIRE(nftw(top.text, remove_one, 16, FTW_DEPTH | FTW_PHYS) == 0 && rmdir(around.text) == 0);
}
