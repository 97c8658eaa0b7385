/* store.h in memory. Closing a store takes back what was not committed, as a crash does. */
#pragma once

#include "store/store.h"

/* Where these are set, they bring about faults. */
extern struct disk_faults {
    bool (*lives_to_commit)(void);
    bool (*is_full)(void);
} disk_faults;

/* Disks are named by their folders; NULL stands for all. */
void disks_erase(const char *folder);
