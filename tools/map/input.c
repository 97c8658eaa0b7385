#include "tools/map/input.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "proto/model/codec.h"
#include "proto/tasks/framer.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
enum {
    READ_BYTES = 256 * 1024,
    /* A call adds at most this many lines, so that they are sent while the next are read. */
    MOST_PER_CALL = 512
};

static void refuse_length(struct map_input *input, const struct window *window)
{
    error_set(&input->error, "line %" PRIu64 " has over %d MiB, which is the limit for a task",
              window->added + 1, TASK_MOST_MIB);
    input->is_over = true;
}

static void add_line(struct map_input *input, struct window *window, size_t size)
{
    const char *line = input->text.data + input->at;

    input->at = input->searched = MIN(input->at + size + 1, input->text.len);
    size -= size && line[size - 1] == '\r';
    if (!window->added && blob_starts_with(blob_of(line, size), BYTE_ORDER_MARK)) {
        line += strlen(BYTE_ORDER_MARK);
        size -= strlen(BYTE_ORDER_MARK);
    }
    if (!window->added && (blob_starts_with(blob_of(line, size), "\xff\xfe") ||
                           blob_starts_with(blob_of(line, size), "\xfe\xff"))) {
        error_set(&input->error, "the input is UTF-16; save it as UTF-8");
        input->is_over = true;
    } else if (size > TASK_MOST_BYTES) {
        refuse_length(input, window);
    } else {
        window_add(window, line, size);
    }
}

/* Returns false if reading would block. */
static bool read_more(struct map_input *input)
{
    if (input->would_block ? !input->poll.revents : poll(&input->poll, 1, 0) <= 0) {
        input->would_block = true;
        return false;
    }
    input->would_block = false;
    if (input->at) {
        memmove(input->text.data, input->text.data + input->at, input->text.len -= input->at);
        input->searched -= input->at;
        input->at = 0;
    }

    ssize_t got = read(input->poll.fd, buffer_extend(&input->text, READ_BYTES), READ_BYTES);

    input->text.len -= READ_BYTES - (size_t)MAX(got, 0);
    input->is_at_eof = !got;
    if (got < 0 && errno != EAGAIN && errno != EINTR) {
        error_set(&input->error, "cannot read the input: %s", strerror(errno));
        input->is_over = true;
    }
    return true;
}

bool map_input_read(struct map_input *input, struct window *window)
{
    for (int count = 0; !input->is_over && window_has_room(window) && count < MOST_PER_CALL;
         count++) {
        size_t left = input->text.len - input->at, unsearched = input->text.len - input->searched;
        const char *end =
            unsearched ? memchr(input->text.data + input->searched, '\n', unsearched) : NULL;

        input->searched = input->text.len;
        if (end || (input->is_at_eof && left))
            add_line(input, window, end ? (size_t)(end - input->text.data) - input->at : left);
        else if (input->is_at_eof)
            input->is_over = true;
        else if (left > TASK_MOST_BYTES + sizeof(BYTE_ORDER_MARK))
            refuse_length(input, window);
        else if (!read_more(input))
            return false;
    }
    return !input->is_over && window_has_room(window);
}
