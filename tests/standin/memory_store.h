/* An in-memory implementation of store.h. Closing a store discards what was not committed. */
#pragma once

#include "store/store.h"

/* Optional hooks through which the simulation injects faults. */
extern struct disk_faults {
    bool (*lives_to_commit)(void); /* false drops the commit, as if the process had crashed */
    bool (*is_full)(void);
} disk_faults;

/* Erases the store that was opened in this folder, or every store if `folder` is NULL. */
void disks_erase(const char *folder);
