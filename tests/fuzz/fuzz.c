#include "tests/fuzz/fuzz.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/os/files.h"
#include "proto/auth/keys.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The path is a symbolic link to a memfd, since some parsers insist on a certain file name. */
struct memory_file {
    struct path path;
    int fd;
};

static struct memory_file files[4];
static size_t file_count;
static struct path folder;
static const char *seed_folder;

void fuzz_fail(const char *file, int line, const char *condition)
{
    /*
     * This goes to standard output, since standard error is closed to drop the parsers' warnings.
     */
    dprintf(STDOUT_FILENO, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

void seed_bytes(blob bytes)
{
    static int count;
    FILE *file = fopen(path_format("%s/%03d", seed_folder, count++).text, "w");

    REQUIRE(file);
    REQUIRE(fwrite(bytes.data, 1, bytes.len, file) == bytes.len);
    REQUIRE(fclose(file) == 0);
}

void seed_text(const char *text)
{
    seed_bytes(blob_of_text(text));
}

const char *fuzz_folder(void)
{
    return folder.text;
}

const char *fuzz_file(const char *name, blob content)
{
    struct memory_file *file = files;

    while (file < files + file_count && strcmp(path_base(file->path.text), name) != 0)
        file++;
    if (file == files + file_count) {
        REQUIRE(file_count < ARRAY_LEN(files));
        file_count++;
        file->path = path_format("%s/%s", folder.text, name);
        file->fd = memfd_create(name, MFD_CLOEXEC);
        REQUIRE(symlink(path_format("/proc/self/fd/%d", file->fd).text, file->path.text) == 0);
    }
    REQUIRE(pwrite(file->fd, content.data, content.len, 0) == (ssize_t)content.len);
    REQUIRE(ftruncate(file->fd, (off_t)content.len) == 0);
    return file->path.text;
}

static void remove_folder(void)
{
    for (size_t i = 0; i < file_count; i++)
        unlink(files[i].path.text);
    rmdir(folder.text);
}

blob fuzz_take(blob *input, size_t size)
{
    blob front = blob_of(input->data, MIN(size, input->len));

    if (front.len)
        *input = blob_of(input->data + front.len, input->len - front.len);
    return front;
}

uint64_t fuzz_take_number(blob *input, size_t size)
{
    blob front = fuzz_take(input, size);

    return get_big_endian(front.data, front.len);
}

/* Replaces random bytes with fixed ones, since a saved input could not be replayed otherwise. */
static void fill_predictably(void *out, size_t size)
{
    memset(out, 'n', size);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    static randombytes_implementation predictable = {.buf = fill_predictably};
    const char *temporary = getenv("TMPDIR");

    (void)argc;
    (void)argv;
    randombytes_set_implementation(&predictable);
    crypto_start();
    seed_folder = getenv("GPOOL_FUZZ_SEEDS");
    if (seed_folder) {
        struct arena arena = {0};

        fuzz_seeds(&arena);
        arena_free(&arena);
        exit(EXIT_SUCCESS);
    }
    folder = path_format("%s/gpool-fuzz-XXXXXX", temporary && *temporary ? temporary : "/tmp");
    REQUIRE(mkdtemp(folder.text));
    atexit(remove_folder);
    REQUIRE(setenv("GPOOL_HOME", folder.text, true) == 0);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};

    fuzz_one(&arena, blob_of(data, size));
    arena_free(&arena);
    return 0;
}
