#include "worker/sandbox/private_ipc.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/files.h"
#include "base/text.h"

#define SHM "/dev/shm"
#define NODE_SHM SHM "/.node"
/* Later files override earlier ones. */
#define LOGIND_SETTINGS                                                                            \
    "{/usr/lib,/etc}/systemd/logind.conf", "{/usr/lib,/run,/etc}/systemd/logind.conf.d/*.conf"
enum {
    HIGHEST_SYSTEM_UID = 999,
    SETTINGS_MOST_BYTES = 1024 * 1024
};

/* The namespaces and the root folder that private_ipc_leave returns to. */
static int mount_fd = -1, ipc_fd = -1, root_fd = -1;

static void read_setting(const char *path, bool *removes)
{
    struct buffer text = {0};
    struct error error;

    file_read(path, SETTINGS_MOST_BYTES, &text, &error);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        if (fnmatch("RemoveIPC*( )=*", line = text_trim(line), FNM_EXTMATCH) == 0)
            *removes = fnmatch("*=*( )@(0|n|no|f|false|off)", line, FNM_EXTMATCH | FNM_CASEFOLD);
    buffer_free(&text);
}

static bool logind_removes_ipc(void)
{
    static const char *const patterns[] = {LOGIND_SETTINGS};
    /* Where logind is installed, RemoveIPC is on by default. */
    bool removes = path_exists("/lib/systemd/systemd-logind");

    for (size_t i = 0; i < ARRAY_LEN(patterns); i++) {
        glob_t found;

        if (glob(patterns[i], GLOB_BRACE, NULL, &found) != 0)
            continue;
        for (size_t j = 0; j < found.gl_pathc; j++)
            read_setting(found.gl_pathv[j], &removes);
        globfree(&found);
    }
    return removes;
}

bool private_ipc_is_needed(uid_t uid)
{
    static int removes = -1;

    if (uid > HIGHEST_SYSTEM_UID && removes < 0)
        removes = logind_removes_ipc();
    return uid > HIGHEST_SYSTEM_UID && removes;
}

/*
 * Links to an entry of the node's /dev/shm, where people put data sets before they submit. The job
 * owns the link, so it can replace it.
 */
static void link_entry(void *uid, const char *name)
{
    struct path link = path_format(SHM "/%s", name);

    if (text_starts_with(name, "sem.") ||
        symlink(path_format(NODE_SHM "/%s", name).text, link.text) != 0)
        return;
    if (lchown(link.text, *(uid_t *)uid, (gid_t)-1) != 0)
        unlink(link.text);
}

/*
 * Mounts a new filesystem over the folder. Only the covered mount becomes a slave, so the job
 * shares all other mounts with the node.
 */
static bool cover(const char *folder, const char *type, const char *options)
{
    return mount(NULL, folder, NULL, MS_SLAVE, NULL) == 0 &&
           mount(type, folder, type, MS_NOSUID | MS_NODEV, options) == 0;
}

void private_ipc_enter(uid_t uid)
{
    root_fd = open("/", O_PATH | O_CLOEXEC);
    mount_fd = open("/proc/thread-self/ns/mnt", O_RDONLY | O_CLOEXEC);
    ipc_fd = open("/proc/thread-self/ns/ipc", O_RDONLY | O_CLOEXEC);
    if (root_fd < 0 || mount_fd < 0 || ipc_fd < 0 || unshare(CLONE_NEWNS | CLONE_NEWIPC) != 0) {
        close_once(&root_fd);
        private_ipc_leave();
        return;
    }

    int node_fd = open(SHM, O_PATH | O_CLOEXEC);

    cover("/dev/mqueue", "mqueue", NULL);
    /* The bind is not recursive, since that would bring the new mount along with the node's. */
    if (cover(SHM, "tmpfs", "mode=1777") && mkdir(NODE_SHM, 0755) == 0 &&
        mount(path_format("/proc/thread-self/fd/%d", node_fd).text, NODE_SHM, NULL, MS_BIND,
              NULL) == 0)
        folder_each(NODE_SHM, link_entry, &uid);
    close_once(&node_fd);
}

void private_ipc_leave(void)
{
    /* Joining a mount namespace also resets the root, which matters to a worker in a chroot. */
    if (root_fd >= 0 && (setns(ipc_fd, CLONE_NEWIPC) != 0 || setns(mount_fd, CLONE_NEWNS) != 0 ||
                         fchdir(root_fd) != 0 || chroot(".") != 0))
        die("cannot return to the node's namespaces");
    close_once(&root_fd);
    close_once(&mount_fd);
    close_once(&ipc_fd);
}
