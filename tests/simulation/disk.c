/*
 * Keeps the small files of workers and operators in memory. The linker redirects the functions of
 * base/os/files.h that reach them, and this file replaces worker/ipc/disk_space.c.
 */
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "tests/simulation/world.h"
#include "worker/ipc/disk_space.h"

struct file {
    const char *path;
    blob content;
};

static VEC(struct file) files;

/* Nothing can exist below /dev/null, so a system call that is not redirected touches nothing. */
struct path disk_folder(const struct actor *actor)
{
    return path_format("/dev/null/%s", actor->name);
}

bool disk_is_full(void)
{
    return world.now_us < world.current->disk_full_until_us;
}

static struct file *find(const char *path)
{
    VEC_EACH (file, files)
        if (strcmp(file->path, path) == 0)
            return file;
    return NULL;
}

blob disk_read(const char *path)
{
    const struct file *file = find(path);

    return file ? file->content : (blob){0};
}

void disk_remove(const char *path)
{
    const struct file *file = find(path);

    if (file && actor_acts())
        VEC_DROP(files, file - files.items);
}

void disk_rename(const char *from, const char *to)
{
    struct file *file = find(from);

    if (file && actor_acts())
        file->path = arena_strdup(&world.arena, to);
}

void disk_erase(void)
{
    VEC_FREE(files);
}

/* Returns the file's name if it is in this folder, and otherwise NULL. */
static const char *name_in(const struct file *file, const char *folder)
{
    size_t len = strlen(folder);

    return strncmp(file->path, folder, len) == 0 && file->path[len] == '/' ? file->path + len + 1
                                                                           : NULL;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
__typeof__(path_exists) __wrap_path_exists;
__typeof__(file_read) __wrap_file_read;
__typeof__(file_write) __wrap_file_write;
__typeof__(folder_each) __wrap_folder_each;
__typeof__(disk_space_at) __wrap_disk_space_at;
/* NOLINTEND(bugprone-reserved-identifier) */

bool __wrap_path_exists(const char *path)
{
    VEC_EACH (file, files)
        if (name_in(file, path))
            return true;
    return find(path) != NULL;
}

bool __wrap_file_read(const char *path, size_t limit, struct buffer *out, struct error *error)
{
    blob content = disk_read(path);

    if (!content.data || content.len > limit)
        return FAIL(error, "cannot read %s", path);
    buffer_add(out, content.data, content.len);
    return true;
}

bool __wrap_file_write(const char *path, const void *data, size_t size, struct error *error)
{
    if (disk_is_full() || !actor_acts())
        return FAIL(error, "cannot write %s: %s", path, strerror(ENOSPC));
    if (!find(path))
        VEC_PUSH(files, (struct file){arena_strdup(&world.arena, path)});
    find(path)->content = blob_copy(&world.arena, blob_of(data, size));
    return true;
}

bool __wrap_folder_each(const char *path, void (*visit)(void *context, const char *name),
                        void *context)
{
    for (size_t i = 0; i < files.len; i++)
        if (name_in(&files.items[i], path))
            visit(context, name_in(&files.items[i], path));
    return true;
}

struct disk_space __wrap_disk_space_at(const char *path)
{
    const uint64_t total_bytes = UINT64_C(1) << 40;

    (void)path;
    return (struct disk_space){disk_is_full() ? 0 : total_bytes, total_bytes};
}

bool scratch_is_full(const char *path)
{
    (void)path;
    return disk_is_full();
}

bool scratch_is_short(const char *path, uint64_t kept_bytes, uint64_t needed_bytes)
{
    (void)kept_bytes;
    (void)needed_bytes;
    return scratch_is_full(path);
}
