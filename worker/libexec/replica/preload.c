/*
 * A library that every process of a served line program loads. It keeps the stages of a pipeline
 * from holding lines back. gpool-replica carries it inside itself, since the job's account may not
 * be able to read gpool's own folder.
 */
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

/* With both streams buffered by line, libc also flushes half a line before it reads. */
__attribute__((constructor)) static void buffer_by_line(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    setvbuf(stdin, NULL, _IOLBF, 0);
}

static bool is_program(const char *name)
{
    char path[PATH_MAX] = "";

    return readlink("/proc/self/exe", path, sizeof(path) - 1) > 0 &&
           strcmp(basename(path), name) == 0;
}

int isatty(int fd)
{
    /* Debian's awk is mawk, which waits for a full buffer of input unless that is a terminal. */
    if (fd == STDIN_FILENO && is_program("mawk"))
        return 1;
    /* Before 1.7, jq colours its output on a terminal despite NO_COLOR. */
    return tcgetattr(fd, &(struct termios){0}) == 0 && !(fd == STDOUT_FILENO && is_program("jq"));
}
