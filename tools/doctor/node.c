/* Checks the GPU driver and the cgroups, with the worker's own code, so that the two agree. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/parse/units.h"
#include "proto/model/gpu_vendor.h"
#include "tools/doctor/doctor.h"
#include "worker/cgroup/subtree.h"
#include "worker/node/probe_client.h"

#define DRIVER_TIMEOUT_US (30 * SECOND_US)
#define SEE_KERNEL_LOG "look for %s in 'sudo dmesg'"

static const Probe *ask_driver(struct doctor *doctor, struct error *error)
{
    struct probe_client probe_client;
    const Probe *probe;

    if (!probe_client_open(&probe_client, error))
        return NULL;
    probe_client_ask_gpus(&probe_client, DRIVER_TIMEOUT_US, false);
    while (!(probe = probe_client_receive_gpus(&probe_client, &doctor->arena)))
        poll(&(struct pollfd){probe_client.fd, POLLIN}, 1,
             clock_timeout_ms(probe_client.deadline_us));
    probe_client_close(&probe_client);
    return probe;
}

static void report_gpus(struct doctor *doctor, const Probe *probe)
{
    size_t working = 0;

    for (size_t i = 0; i < probe->n_gpus; i++) {
        const ProbedGpu *gpu = probe->gpus[i];

        working += !*gpu->fault;
        if (!*gpu->fault)
            continue;
        doctor_report(doctor, FINDING_PROBLEM, "%s is faulty: %s", gpu->uuid, gpu->fault);
        doctor_advise(doctor, SEE_KERNEL_LOG "; drain the node, and reboot it",
                      gpu_vendor()->kernel_log_marker);
    }
    if (*probe->note) {
        doctor_report(doctor, FINDING_PROBLEM, "%s", probe->note);
        doctor_advise(doctor, SEE_KERNEL_LOG "; drain the node, and reboot it",
                      gpu_vendor()->kernel_log_marker);
    }
    if (working) {
        doctor_report(doctor, FINDING_OK, "it shows %zu working GPU%s", working, plural(working));
    } else if (!probe->n_gpus && !*probe->note) {
        doctor_report(doctor, FINDING_WARNING, "it works, but shows no GPU");
        doctor_advise(doctor, "see '%s'; a card in MIG mode needs instances",
                      gpu_vendor()->list_command);
    }
}

void check_driver(struct doctor *doctor)
{
    const struct folder *worker = doctor_folder_of(doctor, FOLDER_WORKER);
    struct error error;
    const Probe *probe = ask_driver(doctor, &error);
    bool is_needed = worker && !worker->declares_gpus;

    if (!probe) {
        doctor_report(doctor, FINDING_PROBLEM, "%s", error.text);
        doctor_advise(doctor, "keep bin and libexec together when you move gpool");
    } else if (probe->no_driver && !is_needed) {
        doctor_report(doctor, FINDING_OK, "there is no %s driver, and %s", gpu_vendor()->name,
                      worker ? "the worker's GPUs are declared" : "no worker to need one");
    } else if (probe->no_driver) {
        doctor_report(doctor, FINDING_WARNING, "there is no %s driver, so no GPU can be found",
                      gpu_vendor()->name);
        doctor_advise(doctor, "if this machine has GPUs, install it and restart the worker");
    } else if (*probe->driver_fault) {
        doctor_report(doctor, is_needed ? FINDING_PROBLEM : FINDING_WARNING, "%s",
                      probe->driver_fault);
        doctor_advise(
            doctor, "if it was upgraded, reboot; otherwise " SEE_KERNEL_LOG ", or install it again",
            gpu_vendor()->kernel_log_marker);
    } else {
        report_gpus(doctor, probe);
    }
}

static void report_cgroups(struct doctor *doctor, const struct cgroups *cgroups)
{
    const struct job_cgroup_paths *place = &cgroups->paths;
    const struct {
        const char *name;
        bool is_enforced;
    } limits[] = {
        {"processes", cgroups_confine_processes(cgroups)},
        {"memory", *place->folders[JOB_CGROUP_MEMORY]},
        {"cores", *place->folders[JOB_CGROUP_CPUSET]},
        {"GPUs", cgroups->filters_devices},
    };
    const char *unenforced = "";

    for (size_t i = 0; i < ARRAY_LEN(limits); i++)
        if (!limits[i].is_enforced)
            unenforced = arena_printf(&doctor->arena, "%s%s%s", unenforced, *unenforced ? ", " : "",
                                      limits[i].name);
    if (!*unenforced) {
        doctor_report(
            doctor, FINDING_OK,
            "a worker started from here confines jobs' processes, memory, cores and GPUs");
        return;
    }
    doctor_report(doctor, FINDING_WARNING,
                  "a worker started from here does not confine jobs' %s: %s", unenforced,
                  cgroups->why_unenforced.text);
    doctor_advise(doctor, "%s",
                  geteuid() != 0 ? "run it as root, as 'sudo gpool setup worker TOKEN' does"
                                 : "give it a writable cgroup v2 of its own, with the memory, "
                                   "cpuset and pids controllers, as systemd does");
}

bool doctor_can_try_worker(struct doctor *doctor)
{
    const struct folder *worker = doctor_folder_of(doctor, FOLDER_WORKER);

    if (worker && worker->is_unreadable) {
        doctor_report(doctor, FINDING_SKIPPED, "the worker runs under another account");
        doctor_advise(doctor, "sudo gpool doctor");
    } else if (!worker && doctor_folder_of(doctor, FOLDER_USER)) {
        doctor_report(doctor, FINDING_SKIPPED, "there is no worker to need this");
    } else {
        return true;
    }
    return false;
}

void check_cgroups(struct doctor *doctor)
{
    char state[] = "/tmp/gpool-doctor-XXXXXX";
    struct cgroups cgroups;

    if (!doctor_can_try_worker(doctor))
        return;
    if (!mkdtemp(state)) {
        doctor_report(doctor, FINDING_WARNING, "cannot make a folder in /tmp: %s", strerror(errno));
        doctor_advise(doctor, "make room in /tmp, which jobs need too");
    } else {
        /* What a worker can confine depends on privileges, delegation and the kernel, so try it. */
        cgroups_open(&cgroups, state, path_base(state));
        report_cgroups(doctor, &cgroups);
        cgroups_close(&cgroups);
        unlink(path_format("%s/cgroups", state).text);
        rmdir(state);
    }
}
