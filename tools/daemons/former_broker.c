#include "tools/daemons/former_broker.h"

#include "proto/auth/follow.h"

bool broker_is_former(const char *state, const struct member *member)
{
    struct keys keys;

    return member->membership->n_former &&
           keys_load(&keys, path_format("%s/key", state).text, &(struct error){""}) &&
           member_has_left(member, key_blob(keys.public));
}

bool broker_is_present(const char *state, const struct member *member)
{
    struct keys keys;

    return keys_load(&keys, path_format("%s/key", state).text, &(struct error){""}) &&
           blob_equal(member->membership->grid->broker_key, key_blob(keys.public));
}
