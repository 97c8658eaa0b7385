/* Checks that a worker could run guests here, by the same trial that the worker makes. */
#include <errno.h>
#include <string.h>

#include "tools/client/system_tools.h"
#include "tools/doctor/doctor.h"
#include "worker/sandbox/sandbox.h"

static struct error try_sandbox(void)
{
    char scratch[] = "/tmp/gpool-doctor-XXXXXX";
    struct error fault;

    if (!mkdtemp(scratch)) {
        error_set(&fault, "cannot make a folder in /tmp: %s", strerror(errno));
        return fault;
    }

    int fd = sandbox_trial_start(scratch, path_format("%s/trial", scratch).text, &fault);

    if (fd >= 0)
        fault = sandbox_trial_finish(fd);
    folder_remove(scratch);
    return fault;
}

void check_sandbox(struct doctor *doctor)
{
    if (!doctor_can_try_worker(doctor))
        return;

    struct error fault = try_sandbox();

    if (!*fault.text) {
        doctor_report(doctor, FINDING_OK, "a worker started from here can run guests in a sandbox");
        return;
    }
    doctor_report(doctor, FINDING_WARNING, "a worker started from here takes no guests: %s",
                  fault.text);
    doctor_advise(doctor, "to lend this node, install bubblewrap and slirp4netns, and run the "
                          "worker as root or let its account use user namespaces and /dev/net/tun");
}
