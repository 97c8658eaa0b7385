/* Checks that the broker can read no job, and that a revoked worker can read no later one. */
#include <string.h>

#include "broker/db/members.h"
#include "tests/simulation/world.h"

void check_is_sealed(blob bytes, const char *place)
{
    if (bytes.len && memmem(bytes.data, bytes.len, SECRET, strlen(SECRET)))
        violation("%s holds a job's command, variables or paths readably", place);
}

bool machine_has_newest_key(const struct machine *machine)
{
    struct arena arena = {0};
    const Keyring *keyring;
    struct error error;

    if (!keyring_load(&arena, disk_folder(&machine->actor).text, &keyring, &error))
        violation("%s", error.text);

    bool has_it = keyring_site_secret(
        keyring, site_load(world.broker->store, &arena, machine->site->name)->sealing_key);

    arena_free(&arena);
    return has_it;
}

/* Whatever the store held earlier has come in a frame, and each of those has been checked. */
void check_secrets(void)
{
    for (int table = 0; table < broker_schema.table_count; table++)
        for (struct scan at = scan_from(world.broker->store, table, (struct key){0});
             scan_next(&at);)
            check_is_sealed(at.value, "the broker's store");
    EACH_MACHINE (machine)
        if (machine->is_revoked && machine_has_newest_key(machine))
            violation("%s is revoked, and has the key to which jobs are sealed",
                      machine->actor.name);
}
