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

static bool is_mawk(void)
{
    char path[PATH_MAX] = "";

    return readlink("/proc/self/exe", path, sizeof(path) - 1) > 0 &&
           strcmp(basename(path), "mawk") == 0;
}

/* Debian's awk is mawk, which waits until its input has filled a buffer unless it is a terminal. */
int isatty(int fd)
{
    return (fd == STDIN_FILENO && is_mawk()) || tcgetattr(fd, &(struct termios){0}) == 0;
}
