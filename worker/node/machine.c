#include "worker/node/machine.h"

#include <sched.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/os/address.h"
#include "base/os/files.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "proto/auth/keys.h"
#include "worker/cgroup/hierarchy.h"

enum {
    LEAST_RESERVE_MIB = 64,
    MOST_RESERVE_MIB = 4096,
    RESERVE_PARTS = 16,
    UUID_BYTES = 16,
    ROOM_FOR_SUFFIX = 4 /* for "-2" and so on, if another node has the same name */
};

static uint32_t usable_cpus(void)
{
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
        return (uint32_t)CPU_COUNT(&allowed);
    return (uint32_t)sysconf(_SC_NPROCESSORS_ONLN);
}

void machine_discover(const struct declaration *declared, Inventory *inventory)
{
    if (!declared->cpus)
        inventory->cpus = usable_cpus();
    if (!declared->mem)
        inventory->mem_mib =
            (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize() / MIB_BYTES;
}

/* The reserve is a sixteenth, rounded down to a power of two so that the rest is a round number. */
static uint64_t reserve_mib(uint64_t total_mib)
{
    uint64_t reserve = LEAST_RESERVE_MIB;

    while (reserve < MOST_RESERVE_MIB && 2 * reserve <= total_mib / RESERVE_PARTS)
        reserve *= 2;
    return MIN(reserve, total_mib / 2);
}

void machine_apply_limits(const struct cgroups *cgroups, Inventory *inventory)
{
    uint64_t cores = hierarchy_cores(cgroups_above_jobs(cgroups, "cpu").text);
    uint64_t mem_mib =
        hierarchy_memory_bytes(cgroups_above_jobs(cgroups, "memory").text) / MIB_BYTES;

    mem_mib = MIN(mem_mib, inventory->mem_mib);
    if (!inventory->cpus_declared)
        inventory->cpus = (uint32_t)MIN(cores, inventory->cpus);
    if (!inventory->mem_declared)
        inventory->mem_mib = mem_mib - reserve_mib(mem_mib);
}

void machine_name_declared_gpus(struct arena *arena, const uint8_t *worker_key,
                                Inventory *inventory)
{
    for (size_t i = 0; i < inventory->n_gpus; i++) {
        Gpu *gpu = inventory->gpus[i];
        char hex[2 * UUID_BYTES + 1];

        if (!gpu->declared)
            continue;

        /* The text is hashed into the UUIDs, which the broker stores, so it must not change. */
        struct hash hash =
            hash_of(arena_printf(arena, "gpool declared gpu %u", gpu->index), key_blob(worker_key));

        sodium_bin2hex(hex, sizeof(hex), hash.bytes, UUID_BYTES);
        gpu->uuid = arena_printf(arena, "GPU-%.8s-%.4s-%.4s-%.4s-%s", hex, hex + 8, hex + 12,
                                 hex + 16, hex + 20);
    }
}

char *machine_name(struct arena *arena)
{
    char name[HOST_NAME_MAX + 1] = "";

    gethostname(name, sizeof(name) - 1);
    name[MIN(strcspn(name, "."), NAME_MAX_BYTES - ROOM_FOR_SUFFIX)] = '\0';
    return arena_strdup(arena, text_is_name(name) ? name : "node");
}

const char *machine_host(struct arena *arena)
{
    struct address own = {0}, numeric;
    struct error error;

    gethostname(own.host, sizeof(own.host) - 1);
    return text_is_name(own.host) && address_resolve(&own, 0, &numeric, &error)
               ? arena_strdup(arena, own.host)
               : "localhost";
}

struct boot_id machine_boot_id(void)
{
    struct buffer file = {0};
    struct boot_id id;
    struct error error;

    file_read("/proc/sys/kernel/random/boot_id", sizeof(id.text), &file, &error);
    snprintf(id.text, sizeof(id.text), "%.36s", buffer_text(&file));
    buffer_free(&file);
    return id;
}
