/* A user's or worker's place in a grid: the files `key` and `membership` in its folder. */
#pragma once

#include "base/os/files.h"
#include "proto/auth/certificate.h"

enum {
    MEMBERSHIP_FORMAT = 1
};

struct member {
    struct arena arena;
    struct keys keys;
    Membership *membership;
    struct identity identity;
};

/* GPOOL_HOME, or its default. */
struct path member_user_folder(void);
bool member_exists(const char *folder);
/* Free the member afterwards, whether or not this or join_with_token succeeds. */
bool member_load(struct member *member, const char *folder, struct error *error);
bool member_write_file(struct member *member, const char *folder, struct error *error);
/* Remembers that the broker has moved. */
bool member_set_address(struct member *member, const char *folder, const char *address,
                        struct error *error);
void member_free(struct member *member);
