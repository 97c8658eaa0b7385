#include "proto/auth/member.h"

#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "proto/auth/token.h"

enum {
    MEMBERSHIP_MOST_BYTES = 1024 * 1024
};

struct path member_user_folder(void)
{
    const char *own = getenv("GPOOL_HOME"), *state = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");

    if (own && *own)
        return path_absolute(own);
    if (state && *state == '/')
        return path_format("%s/gpool", state);
    if (!home || !*home) {
        const struct passwd *account = getpwuid(geteuid());

        home = account ? account->pw_dir : "";
    }
    return path_format("%s/.local/state/gpool", home);
}

static struct path membership_path(const char *folder)
{
    return path_format("%s/membership", folder);
}

bool member_exists(const char *folder)
{
    return path_exists(membership_path(folder).text);
}

static bool grids_are_well_formed(const Membership *membership)
{
    for (size_t i = 0; i < membership->n_former; i++)
        if (!grid_is_well_formed(membership->former[i]->grid))
            return false;
    return grid_is_well_formed(membership->grid);
}

bool member_load(struct member *member, const char *folder, struct error *error)
{
    struct path path = membership_path(folder);
    struct buffer file = {0};

    *member = (struct member){0};
    if (!keys_load(&member->keys, path_format("%s/key", folder).text, error) ||
        !file_read(path.text, MEMBERSHIP_MOST_BYTES, &file, error))
        return false;

    Membership *stored = member->membership =
        codec_unpack(&member->arena, &membership__descriptor, blob_of(file.data, file.len));

    buffer_free(&file);
    if (stored && stored->format > MEMBERSHIP_FORMAT)
        return FAIL(error, "%s is from a newer gpool; upgrade this one", path.text);
    if (!stored || !grids_are_well_formed(stored) ||
        !certificate_read(&member->arena, stored->certificate, &member->identity, error))
        return FAIL(error, "%s is damaged; restore it, or remove it and join again", path.text);
    return keyring_load(&member->arena, folder, &member->keyring, error) &&
           kept_sealing_key_load(&member->arena, folder, member->identity.site->key,
                                 &member->sealing_key, error);
}

bool member_write_file(struct member *member, const char *folder, struct error *error)
{
    blob packed = codec_pack(&member->arena, member->membership);

    return file_write(membership_path(folder).text, packed.data, packed.len, error);
}

bool member_set_address(struct member *member, const char *folder, const char *address,
                        struct error *error)
{
    if (strcmp(member->membership->grid->address, address) == 0)
        return true;
    member->membership->grid->address = arena_strdup(&member->arena, address);
    return member_write_file(member, folder, error);
}

void member_free(struct member *member)
{
    arena_free(&member->arena);
}
