#include "worker/ipc/supervisor.h"

#include <poll.h>

#include "worker/ipc/sandbox.h"

/*
 * A supervisor refuses a message that starts with any other number. Raise it if a field changes its
 * meaning. A new field needs no change, since a supervisor refuses fields that it does not know.
 */
enum {
    LAUNCH_FORMAT = 0x67700007
};

/* Precedes each packed LaunchSpec. */
struct launch_header {
    uint32_t format, size;
};

bool launch_spec_send(int fd, blob packed)
{
    struct launch_header header = {LAUNCH_FORMAT, (uint32_t)packed.len};
    struct buffer message = {0};

    /* A single write wakes the supervisor only once. */
    buffer_add(&message, &header, sizeof(header));
    buffer_add(&message, packed.data, packed.len);

    bool is_sent = write_all(fd, message.data, message.len);

    buffer_free(&message);
    return is_sent;
}

static bool is_string_list(blob list)
{
    return list.len && list.data[list.len - 1] == '\0';
}

/* An unknown field may be a limit of a later release, and the job must not run without it. */
static bool has_only_known_fields(const LaunchSpec *spec)
{
    for (size_t i = 0; i < spec->n_soft_limits; i++)
        if (spec->soft_limits[i]->base.n_unknown_fields)
            return false;
    for (size_t i = 0; i < spec->n_allowed_devices; i++)
        if (spec->allowed_devices[i]->base.n_unknown_fields)
            return false;
    return !spec->base.n_unknown_fields;
}

static bool is_understood(const LaunchSpec *spec)
{
    return has_only_known_fields(spec) && is_string_list(spec->arguments) &&
           is_string_list(spec->environment) &&
           (!spec->sandbox.len || spec->sandbox.len == sizeof(struct sandbox_request));
}

LaunchSpec *launch_spec_receive(int fd, struct arena *arena)
{
    struct launch_header header;

    /* A blocked read would also be woken each time that the worker reads from its own end. */
    poll(&(struct pollfd){fd, POLLIN}, 1, -1);
    if (!read_all(fd, &header, sizeof(header)) || header.format != LAUNCH_FORMAT)
        return NULL;

    uint8_t *packed = xrealloc(NULL, 1, header.size);
    LaunchSpec *spec =
        read_all(fd, packed, header.size)
            ? codec_unpack(arena, &launch_spec__descriptor, blob_of(packed, header.size))
            : NULL;

    free(packed);
    return spec && is_understood(spec) ? spec : NULL;
}
