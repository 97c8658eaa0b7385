#include "base/parse/rlimits.h"

#include "base/lists.h"

int rlimit_of_name(const char *name)
{
    static const int resources[] = {RLIMIT_AS,    RLIMIT_CORE,    RLIMIT_CPU,    RLIMIT_DATA,
                                    RLIMIT_FSIZE, RLIMIT_MEMLOCK, RLIMIT_NOFILE, RLIMIT_NPROC,
                                    RLIMIT_RSS,   RLIMIT_STACK};
    const char *rest = RLIMIT_NAMES;
    const int *resource = resources;

    for (struct list_item item; list_next(&rest, &item); resource++)
        if (list_item_is(item, name))
            return *resource;
    return -1;
}
