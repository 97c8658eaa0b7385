#include "worker/node/foreign_use.h"

#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#include "base/os/files.h"
#include "base/os/procfs.h"
#include "base/text.h"
#include "proto/model/gpu_vendor.h"

enum {
    /* A browser or an editor uses less than this to draw; a renderer or simulator uses more. */
    DRAWING_MOST_MIB = 1024,
    /*
     * An idle MPS server uses a few dozen MiB. On GPUs before Volta, it is also shown with the
     * memory of its clients.
     */
    IDLE_MPS_MOST_MIB = 256,
    /* Drivers keep some memory that belongs to no process. */
    UNEXPLAINED_MOST_MIB = 2048
};

static bool is_display_server(const char *name)
{
    static const char *const servers[] = {"X",
                                          "Xorg",
                                          "Xwayland",
                                          "Xvnc",
                                          "gnome-shell",
                                          "gnome-remote-de",
                                          "kwin_x11",
                                          "kwin_wayland",
                                          "plasmashell",
                                          "cinnamon",
                                          "mutter",
                                          "xfwm4",
                                          "sway",
                                          "Hyprland",
                                          "weston",
                                          "nxnode.bin",
                                          "mutter-x11-fram",
                                          "cosmic-comp",
                                          "gamescope",
                                          "labwc",
                                          "niri",
                                          "sunshine",
                                          "rustdesk",
                                          "dcvagent"};

    for (size_t i = 0; i < ARRAY_LEN(servers); i++)
        if (strcmp(name, servers[i]) == 0)
            return true;
    return false;
}

/*
 * `name` is the program's, cut to 15 bytes by the kernel, or empty if the process is not visible.
 */
static bool counts_as_foreign(const GpuProcess *process, const char *name)
{
    if (is_display_server(name))
        return false;
    if (strcmp(name, gpu_vendor()->sharing_server) == 0)
        return process->mem_mib > IDLE_MPS_MOST_MIB;
    /* Desktop programs that use Vulkan or decode video are listed as computing too. */
    return !process->draws || process->mem_mib > DRAWING_MOST_MIB ||
           (process->computes && process->mem_mib < 0);
}

static char *account_of(struct arena *arena, pid_t pid)
{
    struct stat info;

    if (stat(path_format("/proc/%d", (int)pid).text, &info) != 0)
        return "";

    const struct passwd *account = getpwuid(info.st_uid);

    return account ? arena_printf(arena, "%.*s", NAME_MAX_BYTES, account->pw_name)
                   : arena_printf(arena, "%u", (unsigned)info.st_uid);
}

static void add_use(struct arena *arena, GpuCondition *out, uint32_t pid, const struct proc *proc,
                    int64_t mem_mib)
{
    ARENA_NEW(arena, ForeignUse, use, FOREIGN_USE__INIT);

    if (out->n_foreign == GPU_MOST_FOREIGN)
        return;
    use->pid = pid;
    use->mem_mib = mem_mib;
    if (proc) {
        use->account = arena_strdup(arena, account_of(arena, proc->pid));
        use->program = arena_strdup(arena, proc->name);
        text_repair(use->account);
        text_repair(use->program);
    }
    out->foreign[out->n_foreign++] = use;
}

int64_t foreign_use_classify(struct arena *arena, const ProbedGpu *gpu, struct gpu_owner owner,
                             GpuCondition *out)
{
    int64_t unexplained_mib = gpu->used_mib, own_mib = 0;
    bool own_is_known = gpu->used_mib >= 0 || gpu->n_processes;

    out->foreign = ARENA_ARRAY(arena, ForeignUse *, GPU_MOST_FOREIGN);
    for (size_t i = 0; i < gpu->n_processes; i++) {
        const GpuProcess *each = gpu->processes[i];
        struct proc proc;
        /* A process that is not visible has just ended, or is in another pid namespace. */
        bool seen = procfs_read((pid_t)each->pid, &proc);

        unexplained_mib -= MAX(each->mem_mib, 0);
        /* A supervisor is a subreaper, so every process of its job remains its descendant. */
        if (seen ? procfs_descends(&proc, owner.supervisor) : owner.has_job) {
            own_mib += each->mem_mib;
            own_is_known &= each->mem_mib >= 0;
        } else if (counts_as_foreign(each, seen ? proc.name : "")) {
            add_use(arena, out, each->pid, seen ? &proc : NULL, each->mem_mib);
        }
    }
    /* If Linux manages the GPU's memory, it keeps caches there and frees them on demand. */
    if (unexplained_mib <= UNEXPLAINED_MOST_MIB || gpu->has_system_memory)
        return own_is_known ? own_mib : -1;
    if (!owner.has_job && !out->n_foreign)
        add_use(arena, out, 0, NULL, unexplained_mib);
    return own_is_known ? own_mib + unexplained_mib : -1;
}
