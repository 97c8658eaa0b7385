#include "tools/print/access.h"

enum access_state access_state_of(const Access *access)
{
    switch (access ? access->availability : AVAILABILITY__AVAILABILITY_FREE) {
    case AVAILABILITY__AVAILABILITY_FREE:
        return ACCESS_FREE;
    case AVAILABILITY__AVAILABILITY_CLOSED:
        return ACCESS_CLOSED;
    case AVAILABILITY__AVAILABILITY_RESERVED:
    case AVAILABILITY__AVAILABILITY_MAINTENANCE:
    case AVAILABILITY__AVAILABILITY_HELD:
        return ACCESS_RESERVED;
    default:
        return ACCESS_UNAVAILABLE;
    }
}

const char *access_state_name(const Access *access)
{
    static const char *const names[] = {"free", "closed", "reserved", "unavailable"};

    return names[access_state_of(access)];
}

const char *access_note(struct arena *arena, const Access *access)
{
    if (!access)
        return "";
    /* A node, unlike a GPU, can be free and still have a reason, which is about its other GPUs. */
    return arena_printf(arena, "%s%s%s%s%s", *access->needs ? "needs " : "", access->needs,
                        *access->needs && *access->reason ? "; " : "",
                        *access->reason && !access->availability ? "its other unused GPUs: " : "",
                        access->reason);
}

void json_set_access(json_t *object, const Access *access)
{
    json_set(object, "needs", json_text_or_null(access ? access->needs : ""));
    json_set(object, "why_not_free", json_text_or_null(access ? access->reason : ""));
}
