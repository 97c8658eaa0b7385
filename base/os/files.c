#include "base/os/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/text.h"

enum {
    LUSTRE_MAGIC = 0x0bd00bd0,
    GPFS_MAGIC = 0x47504653,
    BEEGFS_MAGIC = 0x19830326
};

struct path path_format(const char *format, ...)
{
    struct path path;
    va_list args;

    va_start(args, format);
    if (vsnprintf(path.text, sizeof(path.text), format, args) >= (int)sizeof(path.text))
        path.text[0] = '\0';
    va_end(args);
    return path;
}

struct path path_absolute(const char *path)
{
    char here[PATH_MAX];

    if (*path == '/' || !getcwd(here, sizeof(here)))
        return path_format("%s", path);
    return path_format("%s/%s", here, path);
}

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

bool path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool folder_is_public(const char *path)
{
    struct path above = path_format("%s/", path);
    struct stat info;

    for (char *slash; (slash = strrchr(above.text, '/')); *slash = '\0') {
        slash[1] = '\0';
        if (stat(above.text, &info) != 0 || !(info.st_mode & S_IXOTH))
            return false;
    }
    return true;
}

bool path_on_network(const char *path)
{
    static const uint32_t remote[] = {NFS_SUPER_MAGIC,  SMB_SUPER_MAGIC,  CIFS_SUPER_MAGIC,
                                      SMB2_SUPER_MAGIC, CEPH_SUPER_MAGIC, AFS_SUPER_MAGIC,
                                      LUSTRE_MAGIC,     GPFS_MAGIC,       BEEGFS_MAGIC};
    struct path nearest = path_absolute(path);
    struct statfs info;

    while (statfs(nearest.text, &info) != 0) {
        char *slash = strrchr(nearest.text, '/');

        if (!slash)
            return false;
        *slash = '\0';
    }
    for (size_t i = 0; i < ARRAY_LEN(remote); i++)
        if ((uint32_t)info.f_type == remote[i])
            return true;
    return false;
}

bool file_read(const char *path, size_t limit, struct buffer *out, struct error *error)
{
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    char chunk[16384];
    ssize_t got = -1;

    while (fd >= 0 && out->len <= limit &&
           (got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)))) > 0)
        buffer_add(out, chunk, (size_t)got);
    if (got < 0)
        error_set(error, "cannot read %s: %s", path, strerror(errno));
    else if (got > 0)
        error_set(error, "%s is larger than the limit of %zu KiB", path, limit / 1024);
    if (fd >= 0)
        close(fd);
    if (got != 0)
        buffer_free(out);
    return got == 0;
}

/*
 * Drops a byte order mark and makes every line end in LF. Returns false for binary or UTF-16
 * content.
 */
static bool normalize_text(struct buffer *text)
{
    const char *from = buffer_text(text);
    size_t kept = 0;

    if (strlen(from) != text->len)
        return false;
    if (strncmp(from, "\xef\xbb\xbf", 3) == 0)
        from += 3;
    /* In a file that has LF line ends, a lone CR is content and stays. */
    for (bool cr_ends_lines = !strchr(from, '\n'); *from; from++) {
        if (*from == '\r' && cr_ends_lines)
            text->data[kept++] = '\n';
        else if (*from != '\r' || (from[1] != '\n' && from[1] != '\0'))
            text->data[kept++] = *from;
    }
    buffer_truncate(text, kept);
    return true;
}

bool file_read_text(const char *path, size_t limit, struct buffer *out, struct error *error)
{
    if (!file_read(path, limit, out, error))
        return false;
    if (normalize_text(out))
        return true;
    buffer_free(out);
    return FAIL(error, "%s is not plain text (it is binary, or UTF-16); save it as UTF-8", path);
}

bool folder_sync(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = fd >= 0 && fsync(fd) == 0;

    if (fd >= 0)
        close(fd);
    return synced;
}

bool folder_each(const char *path, void (*visit)(void *context, const char *name), void *context)
{
    DIR *folder = opendir(path);

    if (!folder)
        return false;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            visit(context, entry->d_name);
    closedir(folder);
    return true;
}

struct disk_space disk_space_at(const char *path)
{
    struct statfs info;

    if (statfs(path, &info) != 0 || !info.f_blocks)
        return (struct disk_space){UINT64_MAX, UINT64_MAX};
    return (struct disk_space){info.f_bavail * (uint64_t)info.f_frsize,
                               info.f_blocks * (uint64_t)info.f_frsize};
}

struct kernel_text kernel_read_again(int fd)
{
    struct kernel_text out;
    ssize_t got = fd < 0 ? 0 : pread(fd, out.text, sizeof(out.text) - 1, 0);

    out.text[MAX(got, 0)] = '\0';
    return out;
}

struct kernel_text kernel_read(const char *folder, const char *name)
{
    int fd = open(path_format("%s/%s", folder, name).text, O_RDONLY | O_CLOEXEC);
    struct kernel_text out = kernel_read_again(fd);

    close_once(&fd);
    return out;
}

bool kernel_write(const char *folder, const char *name, const char *text)
{
    int fd = open(path_format("%s/%s", folder, name).text, O_WRONLY | O_CLOEXEC);
    bool written = fd >= 0 && write_all(fd, text, strlen(text));

    if (fd >= 0)
        close(fd);
    return written;
}

int64_t kernel_field(const char *text, const char *label)
{
    for (const char *line = text; *line; line += strcspn(line, "\n"), line += *line != '\0')
        if (text_starts_with(line, label))
            return strtoll(line + strlen(label), NULL, 10);
    return -1;
}

bool file_draft_start(struct file_draft *draft, const char *path, struct error *error)
{
    draft->path = path_format("%s.XXXXXX", path);
    draft->fd = mkostemp(draft->path.text, O_CLOEXEC);
    return draft->fd >= 0 || FAIL(error, "cannot write %s: %s", path, strerror(errno));
}

bool file_draft_finish(struct file_draft *draft, const char *path, bool whole, struct error *error)
{
    bool placed = whole && ((fsync(draft->fd) == 0 && rename(draft->path.text, path) == 0) ||
                            FAIL(error, "cannot write %s: %s", path, strerror(errno)));

    close(draft->fd);
    if (!placed)
        unlink(draft->path.text);
    return placed && (folder_sync(dirname(draft->path.text)) ||
                      FAIL(error, "cannot sync the folder of %s: %s", path, strerror(errno)));
}

bool file_write(const char *path, const void *data, size_t size, struct error *error)
{
    struct file_draft draft;

    if (!file_draft_start(&draft, path, error))
        return false;

    bool whole = write_all(draft.fd, data, size) ||
                 FAIL(error, "cannot write %s: %s", path, strerror(errno));

    return file_draft_finish(&draft, path, whole, error);
}

bool folders_make_above(const char *path, mode_t mode)
{
    struct path copy = path_format("%s", path);

    for (char *slash = strchr(copy.text, '/'); slash; slash = strchr(slash + 1, '/')) {
        if (slash == copy.text)
            continue;
        *slash = '\0';
        if (mkdir(copy.text, mode) != 0 && errno != EEXIST)
            return false;
        *slash = '/';
    }
    return true;
}

bool folder_make_private(const char *path, struct error *error)
{
    struct stat info;

    if (!folders_make_above(path, 0755) || (mkdir(path, 0700) != 0 && errno != EEXIST))
        return FAIL(error, "cannot create the folder %s: %s", path, strerror(errno));
    if (stat(path, &info) != 0 || !S_ISDIR(info.st_mode))
        return FAIL(error, "%s is not a folder; name another", path);
    return true;
}

int memory_file(const void *data, size_t size, struct error *error)
{
    int fd = memfd_create("gpool", MFD_CLOEXEC);

    if (fd < 0 || !write_all(fd, data, size) || lseek(fd, 0, SEEK_SET) != 0) {
        error_set(error, "cannot make a file in memory: %s", strerror(errno));
        close_once(&fd);
    }
    return fd;
}

bool write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t moved = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));

        if (moved < 0)
            return false;
        done += (size_t)moved;
    }
    return true;
}

bool read_all(int fd, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t moved = TEMP_FAILURE_RETRY(read(fd, (char *)data + done, size - done));

        if (moved <= 0)
            return false;
        done += (size_t)moved;
    }
    return true;
}

void close_once(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}
