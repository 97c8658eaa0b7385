/*
 * gpool-replica: the first process of a replica. It runs the user's program, and serves tasks for a
 * program that only reads and prints lines (lines.h). Its exit status tells a program that died in
 * service, which is started again, from one that could not begin. This folder may use base and
 * proto.
 */
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "proto/tasks/listener.h"
#include "worker/libexec/replica/child.h"
#include "worker/libexec/replica/lines.h"

static int watch_native(const struct service_key *key, char **argv)
{
    struct task_listener_name listener = service_listener(key);
    int opening = task_listener_await_opening(&listener);
    struct child child = child_start(argv, -1, -1);
    char byte;

    child_has_ended(&child, true);
    return child_exit_status(&child, opening < 0 || recv(opening, &byte, 1, 0) > 0,
                             "before it had called gpool_executor_open");
}

int main(int argc, char **argv)
{
    struct service_key key;

    crypto_start();
    if (argc < 3 || !service_key_from_environment(&key))
        die("only gpool-worker starts this program; see 'gpool serve --help'");
    /* Nothing is left to flush or to free. */
    _exit(strcmp(argv[1], "--native") == 0 ? watch_native(&key, argv + 2)
          : strcmp(argv[1], "--ids") == 0  ? lines_serve_with_ids(&key, argv + 2)
                                           : lines_serve(&key, argv + 2));
}
