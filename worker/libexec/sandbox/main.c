/*
 * gpool-sandbox: makes the sandbox that a supervisor requests (see worker/ipc/sandbox.h), and then
 * stays outside it as its relay. With --init it is the sandbox's init process, and with --try it
 * tells a worker whether a sandbox can be made here. This folder may use base, proto, worker/ipc,
 * worker/cgroup and worker/sandbox.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/fd_passing.h"
#include "base/os/folder_stamp.h"
#include "base/os/privileges.h"
#include "base/os/process.h"
#include "base/os/spawn.h"
#include "proto/model/gpu_vendor.h"
#include "worker/ipc/scratch.h"
#include "worker/libexec/sandbox/bubblewrap.h"
#include "worker/libexec/sandbox/init.h"
#include "worker/libexec/sandbox/network.h"
#include "worker/libexec/sandbox/relay.h"
#include "worker/sandbox/sandbox.h"

/* The job's /tmp and /var/tmp are on disk, so that they do not count against its memory. */
static bool make_temporary_folders(const struct sandbox_request *request, struct error *error)
{
    static const char *const names[] = {"tmp", "var-tmp"};

    if (!scratch_make_folder(request->temporary.text, geteuid(), getegid(), error))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        struct path path = path_format("%s/%s", request->temporary.text, names[i]);

        if (mkdir(path.text, 0700) != 0 || chmod(path.text, S_ISVTX | ACCESSPERMS) != 0)
            return FAIL(error, "cannot create %s: %s", path.text, strerror(errno));
    }
    return true;
}

/* CUDA runs a setuid program to make this device on first use, which would fail in a sandbox. */
static void load_unified_memory_driver(void)
{
    const struct gpu_vendor *vendor = gpu_vendor();
    char **argv = (char **)vendor->on_demand_device.command;
    struct error error;
    pid_t pid = path_exists(vendor->on_demand_device.driver_path) &&
                        !path_exists(vendor->on_demand_device.path)
                    ? spawn_program(argv, (int[]){-1, -1, -1}, 3, &error)
                    : -1;

    if (pid > 0)
        waitpid(pid, NULL, 0);
}

/*
 * Whether the job's directory is visible in the sandbox. An empty folder that merely covers a
 * hidden one does not count. This also notices a folder that was swapped for a link while the
 * sandbox was being made.
 */
static bool shows_directory(const struct sandbox_request *request, const char *real, uint64_t stamp,
                            pid_t init)
{
    static const char *const replaced[] = {"/", "/tmp", "/var/tmp", "/dev/shm"};

    if (request->needs_stamp && (!stamp || stamp != request->directory_stamp))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(replaced) && !request->needs_stamp; i++)
        if (strcmp(real, replaced[i]) == 0)
            return true;
    /* A directory that the worker cannot see was not mounted. The job's account will try it. */
    return !stamp || stamp == folder_stamp(path_format("/proc/%d/root%s", (int)init, real).text);
}

static struct sandbox_reply build(struct sandbox_request *request, struct relay *relay,
                                  int *alive_fd)
{
    struct sandbox_reply reply = {SANDBOX_FAILED};
    struct namespaces namespaces;
    struct path real = {""};
    uint64_t stamp = realpath(request->directory.text, real.text) ? folder_stamp(real.text) : 0;

    if (stamp != request->directory_stamp)
        request->directory_stamp = 0;
    load_unified_memory_driver();
    if (!make_temporary_folders(request, &reply.error) ||
        (reply.init = bubblewrap_start(request, alive_fd, &reply.error)) < 0)
        return reply;
    if (!shows_directory(request, real.text, stamp, reply.init)) {
        reply.result = SANDBOX_NO_DIRECTORY;
        return reply;
    }
    if (!namespaces_open(&namespaces, reply.init)) {
        error_set(&reply.error, "cannot open its namespaces: %s", strerror(errno));
        return reply;
    }
    if (network_start(&namespaces, *alive_fd, &reply.error)) {
        *relay = relay_open(request, &namespaces, reply.init);
        reply.result = SANDBOX_READY;
    }
    namespaces_close(&namespaces);
    return reply;
}

static _Noreturn void serve_request(void)
{
    static struct sandbox_request request;
    struct relay relay;
    int alive_fd = -1;

    /* A signal for the job goes to all of the supervisor's descendants, including this process. */
    signals_block_all();
    if (!read_all(STDIN_FILENO, &request, sizeof(request)))
        die("only gpool-worker starts this program");

    struct sandbox_reply reply = build(&request, &relay, &alive_fd);

    if (reply.result == SANDBOX_READY && !privileges_drop(request.uid, request.gid, NULL, 0)) {
        reply.result = SANDBOX_FAILED;
        error_set(&reply.error, "cannot change to uid %u: %s", request.uid, strerror(errno));
    }
    fd_passing_send(STDIN_FILENO, &reply, sizeof(reply), -1);
    if (reply.result == SANDBOX_READY)
        relay_run(&relay, alive_fd);
    /* This skips the leak checker, which cannot inspect a process that has changed accounts. */
    _exit(EXIT_SUCCESS);
}

struct trial {
    struct sandbox sandbox;
    struct error fault;
};

static void confine(void *context)
{
    struct trial *trial = context;

    if (!namespaces_confine(&trial->sandbox.namespaces))
        error_set(&trial->fault, "cannot give up privileges in it: %s", strerror(errno));
}

static int try_sandbox(const char *scratch, const char *temporary)
{
    static struct sandbox_request request = {.account = "guest", .home = {"/"}, .directory = {"/"}};
    struct trial trial = {0};

    request.uid = getuid();
    request.gid = getgid();
    request.scratch = path_format("%s", scratch);
    request.temporary = path_format("%s", temporary);
    if (sandbox_open(&trial.sandbox, &request, &(struct job_cgroup){0}, &trial.fault) ==
            SANDBOX_READY &&
        !namespaces_call(&trial.sandbox.namespaces, confine, &trial))
        error_set(&trial.fault, "cannot enter it: %s", strerror(errno));
    sandbox_close(&trial.sandbox);
    return write_all(STDOUT_FILENO, &trial.fault, sizeof(trial.fault)) ? EXIT_SUCCESS
                                                                       : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--init") == 0)
        init_run();
    if (argc == 4 && strcmp(argv[1], "--try") == 0)
        return try_sandbox(argv[2], argv[3]);
    serve_request();
}
