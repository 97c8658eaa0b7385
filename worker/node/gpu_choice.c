#include "worker/node/gpu_choice.h"

#include <string.h>

#include "base/parse/units.h"
#include "base/text.h"
#include "proto/model/gpu_vendor.h"

static bool is_number(const char *name)
{
    return *name && !name[strspn(name, "0123456789")];
}

static bool is_uuid(const char *name)
{
    const struct gpu_vendor *vendor = gpu_vendor();

    for (size_t i = 0; i < ARRAY_LEN(vendor->uuid_prefixes); i++)
        if (text_starts_with(name, vendor->uuid_prefixes[i]))
            return true;
    return false;
}

bool gpu_choice_parse(struct gpu_choice *choice, struct arena *arena, const char *list,
                      struct error *error)
{
    *choice = (struct gpu_choice){arena, ARENA_ARRAY(arena, const char *, strlen(list) + 1)};
    for (char *rest = arena_strdup(arena, list), *name; (name = strsep(&rest, ","));) {
        if (!is_number(name) && !is_uuid(name))
            return FAIL(error, "'%s' is not a GPU's number or UUID; write a list like 0,2", name);
        choice->names[choice->count++] = name;
    }
    return true;
}

static const char *find_uuid(const Probe *probe, const char *name)
{
    for (size_t i = 0; i < probe->n_gpus; i++)
        if (is_number(name) ? i == strtoull(name, NULL, 10)
                            : strcmp(name, probe->gpus[i]->uuid) == 0)
            return probe->gpus[i]->uuid;
    return NULL;
}

/*
 * Programs differ in how they number MIG instances and faulty cards, and a wrong guess would offer
 * a GPU that is someone else's.
 */
static bool numbers_are_unambiguous(const Probe *probe)
{
    for (size_t i = 0; i < probe->n_gpus; i++)
        if (probe->gpus[i]->is_mig || *probe->gpus[i]->fault)
            return false;
    return !*probe->note;
}

bool gpu_choice_resolve(struct gpu_choice *choice, const Probe *probe, struct error *error)
{
    for (size_t i = 0; !choice->is_resolved && i < choice->count; i++) {
        const char *name = choice->names[i], *uuid = find_uuid(probe, name);

        if (is_number(name) && !numbers_are_unambiguous(probe))
            return FAIL(error, "--only-gpus: numbers are ambiguous on a machine with a failing "
                               "card or MIG instances; give UUIDs");
        if (!uuid)
            return FAIL(error, "--only-gpus: the driver shows %zu GPU%s, and none is %s",
                        probe->n_gpus, plural(probe->n_gpus), name);
        choice->names[i] = arena_strdup(choice->arena, uuid);
    }
    choice->is_resolved = true;
    return true;
}

bool gpu_choice_has(const struct gpu_choice *choice, const char *uuid)
{
    for (size_t i = 0; i < choice->count; i++)
        if (strcmp(choice->names[i], uuid) == 0)
            return true;
    return !choice->count;
}
