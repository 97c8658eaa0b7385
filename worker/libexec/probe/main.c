/* gpool-probe's loop: it reads a question, asks the hardware, and writes the answer. */
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/files.h"
#include "worker/ipc/probe.h"
#include "worker/libexec/probe/probe.h"

static Probe *probe_gpus(struct arena *arena, const struct gpu_vendor *vendor)
{
    static gpu_probe_function *const probes[GPU_PROBE_COUNT] = {[GPU_PROBE_NVML] = nvml_probe};

    return probes[vendor->probe](arena, vendor);
}

int main(void)
{
    bool has_worker = true;
    char question;

    if (isatty(STDIN_FILENO))
        die("only gpool-worker starts this program");

    /* What the driver's library prints must not mix with the answers. */
    int answers = dup(STDOUT_FILENO);

    dup2(STDERR_FILENO, STDOUT_FILENO);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (has_worker && read_all(STDIN_FILENO, &question, 1)) {
        struct arena arena = {0};
        blob packed = question == PROBE_ASK_TOPOLOGY
                          ? codec_pack(&arena, topology_read(&arena))
                          : codec_pack(&arena, probe_gpus(&arena, gpu_vendor()));
        uint8_t length[PROBE_LENGTH_BYTES];

        put_big_endian(length, packed.len, sizeof(length));
        has_worker = write_all(answers, length, sizeof(length)) &&
                     write_all(answers, packed.data, packed.len);
        arena_free(&arena);
    }
    /* Skip the library's exit handlers, which can hang too. */
    _exit(EXIT_SUCCESS);
}
