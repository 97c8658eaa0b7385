/* bare-spawn COUNT SLOTS: runs /bin/true that often, that many at a time. The peer to beat. */
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;

    long left = strtol(argv[1], NULL, 10), slots = strtol(argv[2], NULL, 10), running = 0;
    char *command[] = {"/bin/true", NULL};
    int status;
    pid_t pid;

    while (left > 0 || running > 0) {
        if (left > 0 && running < slots) {
            if (posix_spawn(&pid, command[0], NULL, NULL, command, environ) != 0)
                return 1;
            left--;
            running++;
        } else if (wait(&status) > 0 && status == 0) {
            running--;
        } else {
            return 1;
        }
    }
    return 0;
}
