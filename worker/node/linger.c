#include "worker/node/linger.h"

#include <unistd.h>

#include "base/log.h"
#include "base/os/process.h"
#include "base/os/spawn.h"

void linger_enable(const struct cgroups *cgroups)
{
    char *argv[] = {"/usr/bin/env", "loginctl", "--no-ask-password", "enable-linger", NULL};
    struct error error;

    if (geteuid() == 0 || cgroups->scope_fd < 0 ||
        path_exists(path_format("/var/lib/systemd/linger/%s", account_name()).text))
        return;
    log_line("running 'loginctl enable-linger', so that jobs go on after you log out");
    if (spawn_program(argv, (int[]){-1, -1, STDERR_FILENO}, 3, &error) < 0)
        log_line("%s", error.text);
}
