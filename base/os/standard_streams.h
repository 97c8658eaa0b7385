/* Standard input and output, for programs that pass them on to a job. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/*
 * Keeps other files off the numbers of closed standard streams. A closed input then reads as empty,
 * and a write to a closed output fails.
 */
void standard_streams_reserve(void);
bool standard_input_is_null(void);
/* Whether it is a terminal that belongs to another process group just now. */
bool standard_input_is_in_background(void);
/* Its descriptor, or -1 in the background. Then it brings `until_us` forward, to look again. */
int standard_input_to_poll(int64_t *until_us);
/*
 * Like read(), but a caller that has just been put in the background gets EAGAIN instead of being
 * stopped. A terminal that has gone away gives the end of file.
 */
ssize_t standard_input_read(void *data, size_t size);
