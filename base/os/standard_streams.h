/* Standard input and output, for programs that pass them on to a job. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/*
 * Opens /dev/null in place of each standard stream that is closed, so that no other file gets its
 * number. Such an input then reads as empty, and a write to such an output fails.
 */
void standard_streams_reserve(void);
bool standard_input_is_null(void);
/*
 * Returns whether standard input is a terminal whose foreground belongs to another process group.
 */
bool standard_input_is_in_background(void);
/*
 * Returns the descriptor to poll for standard input. While this process is in the background it
 * returns -1, and lowers `*until_us` so that the caller soon asks again.
 */
int standard_input_to_poll(int64_t *until_us);
/*
 * Like read(), but a caller that has just been put in the background gets EAGAIN instead of being
 * stopped. A terminal that has gone away gives the end of file.
 */
ssize_t standard_input_read(void *data, size_t size);
