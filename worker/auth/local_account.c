#include "worker/auth/local_account.h"

#include <pwd.h>
#include <unistd.h>

#include "base/os/process.h"

bool local_account_check(const char *name, struct error *error)
{
    const struct passwd *entry = getpwnam(name);

    if (!entry)
        return FAIL(error, "this machine has no account '%s'; create it, or name another", name);
    if (entry->pw_uid == 0)
        return FAIL(error, "other people's jobs never run as root; name another account");
    if (geteuid() != 0 && entry->pw_uid != geteuid())
        return FAIL(error, "only root can run jobs as another account; name your own, %s",
                    account_name());
    return true;
}
