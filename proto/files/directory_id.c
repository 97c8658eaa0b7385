#include "proto/files/directory_id.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/os/files.h"
#include "proto/auth/keys.h"
#include "proto/model/codec.h"

bool directory_id_of(const char *directory, DirectoryId *out)
{
    struct {
        char host[HOST_NAME_MAX + 1];
        dev_t device;
        fsid_t id;
    } filesystem;
    struct statfs about;
    struct stat info;

    if (stat(directory, &info) != 0 || statfs(directory, &about) != 0)
        return false;
    /*
     * The host name is included because machines that were cloned from one image differ only in it.
     */
    memset(&filesystem, 0, sizeof(filesystem));
    gethostname(filesystem.host, sizeof(filesystem.host) - 1);
    filesystem.device = info.st_dev;
    filesystem.id = about.f_fsid;
    directory_id__init(out);
    out->inode = info.st_ino;
    out->on_network = path_on_network(directory);
    out->filesystem =
        get_big_endian(hash_of("gpool filesystem", blob_of(&filesystem, sizeof(filesystem))).bytes,
                       sizeof(uint64_t));
    return true;
}

bool directory_id_agree(const DirectoryId *a, const DirectoryId *b)
{
    /*
     * A network filesystem has different device ids on each machine, but the same inode numbers.
     * Low numbers prove nothing, since the root of any filesystem has one.
     */
    enum {
        HIGHEST_ROOT_INODE = 256
    };

    return a->inode == b->inode &&
           (a->filesystem == b->filesystem ||
            ((a->on_network || b->on_network) && a->inode > HIGHEST_ROOT_INODE));
}
