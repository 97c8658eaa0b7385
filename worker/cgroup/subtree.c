#include "worker/cgroup/subtree.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/procfs.h"
#include "base/os/spawn.h"
#include "proto/model/gpu_vendor.h"
#include "worker/cgroup/device_filter.h"
#include "worker/cgroup/hierarchy.h"

/*
 * The leaf for gpool's own processes. It also keeps an exiting supervisor from removing the folder.
 */
#define DAEMONS "daemons"
/* If a service manager starts the worker in a leaf of this name, it has delegated the parent. */
#define SUBGROUP "gpool-daemons"
#define SYSTEMD_RUN "/usr/bin/systemd-run"
enum {
    SCOPE_TIMEOUT_MS = 10000,
    RETURN_TRIES = 100,
    RETURN_PAUSE_MS = 10,
    LIST_MOST_BYTES = 64 * 1024
};

static const char *const controllers[JOB_CGROUP_KINDS] = {"", "memory", "cpuset", "pids"};

static char *folder_of(struct cgroups *cgroups, int kind)
{
    return kind == JOB_CGROUP_PIDS ? cgroups->pids_folder : cgroups->paths.folders[kind];
}

/* A user's systemd can delegate a scope too, but only to a process in one of its own units. */
static bool can_have_scope(void)
{
    struct path manager = path_format("/user@%u.service/", geteuid());

    return path_exists("/run/systemd/system") &&
           (geteuid() == 0 || strstr(hierarchy_cgroup(getpid(), "").text, manager.text));
}

/*
 * Under systemd, the worker must not divide the cgroup of a login session or a service. So it
 * starts a `cat` in a delegated scope, which ends by itself after the worker and its last job.
 * Returns a process that is in the cgroup to use: that `cat`, or else the worker.
 */
static pid_t open_scope(struct cgroups *cgroups, const char *name)
{
    struct path unit = path_format("--unit=%s-%d", name, (int)getpid());
    char *argv[] = {SYSTEMD_RUN,
                    geteuid() == 0 ? "--system" : "--user",
                    "--quiet",
                    "--scope",
                    "--collect",
                    "--description=gpool's jobs",
                    "--property=Delegate=yes",
                    "--property=TasksMax=infinity",
                    unit.text,
                    "/bin/cat",
                    NULL};
    struct error error;
    int ends[2];
    char echo;

    if (!can_have_scope() || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return getpid();

    pid_t holder = spawn_program(argv, (int[]){ends[1], ends[1], STDERR_FILENO}, 3, &error);

    close(ends[1]);
    cgroups->scope_fd = ends[0];
    if (holder > 0 && send(ends[0], "", 1, MSG_NOSIGNAL) == 1 &&
        poll(&(struct pollfd){ends[0], POLLIN}, 1, SCOPE_TIMEOUT_MS) > 0 &&
        read(ends[0], &echo, 1) == 1)
        return holder;
    close_once(&cgroups->scope_fd);
    return getpid();
}

static bool move_to(const char *folder, const char *leaf, pid_t pid)
{
    return kernel_write(path_format("%s/%s", folder, leaf).text, "cgroup.procs",
                        path_format("%d", (int)pid).text);
}

struct move {
    const char *folder, *leaf;
    pid_t parent;
};

static void move_if_child(void *context, const struct proc *proc)
{
    const struct move *move = context;

    if (proc->parent == move->parent)
        move_to(move->folder, move->leaf, proc->pid);
}

/* The worker's children, such as its probe, would otherwise keep the cgroup occupied. */
static void move_with_children(const char *folder, const char *leaf, pid_t parent)
{
    if (move_to(folder, leaf, parent))
        procfs_each(move_if_child, &(struct move){folder, leaf, parent});
}

static void remove_folder(char *folder)
{
    rmdir(path_format("%s/" DAEMONS, folder).text);
    rmdir(folder);
}

static bool cut_suffix(struct path *path, const char *suffix)
{
    size_t len = strlen(path->text), cut = strlen(suffix);
    bool has_it = len > cut && strcmp(path->text + len - cut, suffix) == 0;

    if (has_it)
        path->text[len - cut] = '\0';
    return has_it;
}

/*
 * The cgroup in which the worker's folder goes. No process can enter a cgroup that has enabled
 * controllers for its children, so a restarted worker may find itself in one of the leaves.
 */
static struct path find_base(pid_t holder, int kind, const char *name)
{
    struct path base = hierarchy_cgroup(holder, controllers[kind]);

    if (!cut_suffix(&base, path_format("/%s/" DAEMONS, name).text))
        cut_suffix(&base, "/" SUBGROUP);
    return base;
}

static void make_folder(struct cgroups *cgroups, int kind, pid_t holder, const char *name)
{
    struct path base = find_base(holder, kind, name);
    struct path folder = path_format("%s/%s", base.text, name);
    struct path leaf = path_format("%s/" DAEMONS "/", folder.text);

    if (!*base.text || strlen(folder.text) + NAME_MAX / 4 > JOB_CGROUP_PATH_BYTES)
        return;
    /* Moving a process needs write access to the common ancestor of its old and new cgroups. */
    if (access(path_format("%s/cgroup.procs", base.text).text, W_OK) != 0 ||
        !folders_make_above(leaf.text, 0755)) {
        error_set(&cgroups->why_unenforced, "cannot make a cgroup in %s: %s%s", base.text,
                  strerror(errno), geteuid() == 0 ? "" : "; run the worker as root");
        return;
    }
    chmod(folder.text, 0755);
    snprintf(folder_of(cgroups, kind), JOB_CGROUP_PATH_BYTES, "%s", folder.text);
    if (kind == JOB_CGROUP_CPUSET) {
        kernel_write(folder.text, "cpuset.cpus", kernel_read(base.text, "cpuset.cpus").text);
        kernel_write(folder.text, "cpuset.mems", kernel_read(base.text, "cpuset.mems").text);
    }
}

static bool enable_for_children(const char *folder, const char *controller)
{
    struct path change = path_format("+%s", controller);

    return (hierarchy_lists(kernel_read(folder, "cgroup.controllers").text, controller, " \n") ||
            kernel_write(folder, "../cgroup.subtree_control", change.text)) &&
           kernel_write(folder, "cgroup.subtree_control", change.text);
}

/*
 * Only the root cgroup can both have processes and enable controllers for its children. Elsewhere
 * the kernel refuses memory, but grants cpuset by making the cgroup threaded, and no job could
 * start below that.
 */
static bool base_is_occupied(const char *folder)
{
    return *kernel_read(folder, "../cgroup.type").text &&
           *kernel_read(folder, "../cgroup.procs").text;
}

/* Empties the base cgroup by moving the worker to its leaf. Fails if other processes remain. */
static bool vacate_base(const char *folder, pid_t holder)
{
    if (!base_is_occupied(folder))
        return true;
    move_with_children(folder, DAEMONS, holder);
    if (!base_is_occupied(folder))
        return true;
    move_with_children(folder, "..", holder);
    return false;
}

/* Undoes vacate_base if nothing else uses the base, so that the next worker can start there. */
static void return_to_base(const char *folder)
{
    struct path leaf = path_format("%s/" DAEMONS, folder);

    if (strcmp(hierarchy_cgroup(getpid(), "").text, leaf.text) != 0 ||
        kernel_field(kernel_read(folder, "../cgroup.stat").text, "nr_descendants ") != 2)
        return;
    kernel_write(folder, "cgroup.subtree_control", "-memory -cpuset -pids");
    kernel_write(folder, "../cgroup.subtree_control", "-memory -cpuset -pids");
    move_with_children(folder, "..", getpid());
    /* A child that is already exiting cannot be moved. */
    for (int i = 0; i < RETURN_TRIES && rmdir(leaf.text) != 0 && errno == EBUSY; i++)
        poll(NULL, 0, RETURN_PAUSE_MS);
}

static void enable_unified(struct cgroups *cgroups, int kind, pid_t holder)
{
    const char *folder = cgroups->paths.folders[JOB_CGROUP_UNIFIED];

    if (!hierarchy_lists(kernel_read(folder, "../cgroup.controllers").text, controllers[kind],
                         " \n"))
        error_set(&cgroups->why_unenforced, "the %s controller is not delegated to the worker",
                  controllers[kind]);
    else if (!vacate_base(folder, holder))
        error_set(&cgroups->why_unenforced,
                  "the worker shares its cgroup with other processes; give it one of its own");
    else if (!enable_for_children(folder, controllers[kind]))
        error_set(&cgroups->why_unenforced, "cannot enable the %s controller: %s",
                  controllers[kind], strerror(errno));
    else
        memcpy(folder_of(cgroups, kind), folder, JOB_CGROUP_PATH_BYTES);
}

static void try_device_filter(struct cgroups *cgroups)
{
    struct path trial = path_format("%s/trial", cgroups->paths.folders[JOB_CGROUP_UNIFIED]);
    struct job_cgroup_limits none = {.majors = &(uint32_t){gpu_vendor()->device_major},
                                     .major_count = 1};

    mkdir(trial.text, 0755);
    cgroups->filters_devices = device_filter_attach(trial.text, &none);
    if (!cgroups->filters_devices)
        error_set(&cgroups->why_unenforced, "cannot filter devices: %s%s", strerror(errno),
                  geteuid() == 0 ? "" : "; run the worker as root");
    rmdir(trial.text);
}

/* Removes the folders that a killed worker has left, since this one may be in another cgroup. */
static void remove_earlier(const char *list_path, const char *name)
{
    struct buffer list = {0};
    struct error error;

    file_read(list_path, LIST_MOST_BYTES, &list, &error);
    /* If the state folder was copied, the list names another worker's folders, which must stay. */
    for (char *rest = list.data, *folder; (folder = strsep(&rest, "\n"));)
        if (strcmp(path_base(folder), name) == 0)
            remove_folder(folder);
    buffer_free(&list);
}

void cgroups_open(struct cgroups *cgroups, const char *state, const char *name)
{
    struct path list_path = path_format("%s/cgroups", state);
    struct buffer list = {0};
    struct error error;

    *cgroups =
        (struct cgroups){.scope_fd = -1, .why_unenforced = {"the machine lacks those cgroups"}};
    remove_earlier(list_path.text, name);

    pid_t holder = open_scope(cgroups, name);

    for (int kind = 0; kind < JOB_CGROUP_KINDS; kind++) {
        make_folder(cgroups, kind, holder, name);
        if (*folder_of(cgroups, kind))
            buffer_printf(&list, "%s\n", folder_of(cgroups, kind));
        else if (*cgroups->paths.folders[JOB_CGROUP_UNIFIED] &&
                 !*hierarchy_mount(controllers[kind]).text)
            enable_unified(cgroups, kind, holder);
    }
    if (*cgroups->paths.folders[JOB_CGROUP_UNIFIED])
        try_device_filter(cgroups);
    if (list.len)
        file_write(list_path.text, list.data, list.len, &error);
    buffer_free(&list);
}

void cgroups_close(struct cgroups *cgroups)
{
    if (*cgroups->paths.folders[JOB_CGROUP_UNIFIED])
        return_to_base(cgroups->paths.folders[JOB_CGROUP_UNIFIED]);
    for (int kind = 0; kind < JOB_CGROUP_KINDS; kind++)
        if (*folder_of(cgroups, kind))
            remove_folder(folder_of(cgroups, kind));
    close_once(&cgroups->scope_fd);
}

void cgroups_repair(struct cgroups *cgroups, const char *state)
{
    for (int kind = 0; kind < JOB_CGROUP_KINDS; kind++) {
        struct path folder = path_format("%s", folder_of(cgroups, kind));

        if (*folder.text && !path_exists(folder.text)) {
            close_once(&cgroups->scope_fd);
            cgroups_open(cgroups, state, path_base(folder.text));
            return;
        }
    }
}

static void name_cgroup_folder(char *out, const char *above, const char *name)
{
    if (*above)
        snprintf(out, JOB_CGROUP_PATH_BYTES, "%s/job-%s", above, name);
}

void cgroups_job_paths(const struct cgroups *cgroups, const char *name,
                       struct job_cgroup_paths *paths, char *pids_folder)
{
    for (int kind = 0; kind < JOB_CGROUP_FOLDERS; kind++)
        name_cgroup_folder(paths->folders[kind], cgroups->paths.folders[kind], name);
    name_cgroup_folder(pids_folder, cgroups->pids_folder, name);
}

struct path cgroups_above_jobs(const struct cgroups *cgroups, const char *controller)
{
    bool is_v1 = *hierarchy_mount(controller).text;
    const char *own = !is_v1 ? cgroups->paths.folders[JOB_CGROUP_UNIFIED]
                      : strcmp(controller, "memory") == 0
                          ? cgroups->paths.folders[JOB_CGROUP_MEMORY]
                          : "";

    return *own ? path_format("%s", own) : hierarchy_cgroup(getpid(), is_v1 ? controller : "");
}

void cgroups_move_supervisor(const struct cgroups *cgroups, pid_t supervisor)
{
    for (int kind = JOB_CGROUP_UNIFIED; cgroups->scope_fd >= 0 && kind <= JOB_CGROUP_MEMORY; kind++)
        if (*cgroups->paths.folders[kind])
            move_to(cgroups->paths.folders[kind], DAEMONS, supervisor);
}
