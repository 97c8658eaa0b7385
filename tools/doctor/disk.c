/* Checks that each folder can be written and has room, and that a store is on a local disk. */
#include <errno.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/parse/units.h"
#include "tools/doctor/doctor.h"

/* Two amounts of free space. The daemons stop taking jobs at about FULL_BYTES, and the larger one
 * gives an early warning. */
#define FULL_BYTES (4 * MIB_BYTES)
#define LOW_BYTES (1024 * MIB_BYTES)

static void inspect(struct doctor *doctor, const struct folder *folder)
{
    const char *path = folder->path, *quoted_path = doctor_shell_quote(doctor, path);
    uint64_t free_bytes = disk_space_at(path).free_bytes;
    bool has_store = folder->kind != FOLDER_USER;
    struct statvfs disk;

    if (access(path, W_OK) != 0) {
        doctor_report(doctor, has_store ? FINDING_PROBLEM : FINDING_WARNING,
                      "cannot write in %s: %s", path, strerror(errno));
        doctor_advise(doctor, "mount its disk for writing, or: chmod 700 %s", quoted_path);
    } else if (has_store && path_on_network(path)) {
        doctor_report(doctor, FINDING_PROBLEM,
                      "%s is on a network filesystem, where a store can be damaged", path);
        doctor_advise(doctor, "stop its daemon, move it to a local disk, and give that as --state");
    } else if (statvfs(path, &disk) == 0 && disk.f_files && !disk.f_favail) {
        doctor_report(doctor, FINDING_PROBLEM, "the disk of %s has room for no more files", path);
        doctor_advise(doctor, "remove files from it; see 'df -i %s'", quoted_path);
    } else if (free_bytes < (uint64_t)(has_store ? LOW_BYTES : FULL_BYTES)) {
        doctor_report(doctor,
                      has_store && free_bytes < FULL_BYTES ? FINDING_PROBLEM : FINDING_WARNING,
                      "only %s is free for %s", format_bytes(free_bytes).text, path);
        doctor_advise(doctor, "make room on that disk%s",
                      has_store ? "; a shorter keep_finished in the rules keeps fewer old jobs"
                                : "");
    } else {
        doctor_report(doctor, FINDING_OK, "%s is free for %s",
                      free_bytes == UINT64_MAX ? "enough" : format_bytes(free_bytes).text, path);
    }
}

void check_disk(struct doctor *doctor)
{
    size_t before = doctor->findings.len;

    VEC_EACH (folder, doctor->folders)
        if (!folder->is_unreadable)
            inspect(doctor, folder);
    if (doctor->findings.len == before)
        doctor_report(doctor, FINDING_SKIPPED, "there is no folder to look at");
}
