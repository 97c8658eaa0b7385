/* Asks hwloc which cores are neighbours, and which are near each GPU. */
#include <hwloc.h>
#include <sched.h>

#include "worker/libexec/probe/probe.h"

static CpuSet *list_cores(struct arena *arena, hwloc_topology_t machine,
                          hwloc_const_cpuset_t within)
{
    ARENA_NEW(arena, CpuSet, set, CPU_SET__INIT);
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
        return set;
    set->cores =
        ARENA_ARRAY(arena, uint32_t, (size_t)hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_PU));
    for (hwloc_obj_t core = NULL; (core = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_PU, core));)
        if (hwloc_bitmap_isset(within, core->os_index) && CPU_ISSET(core->os_index, &allowed))
            set->cores[set->n_cores++] = core->os_index;
    return set;
}

static void describe(struct arena *arena, hwloc_topology_t machine, Topology *out)
{
    out->usable = list_cores(arena, machine, hwloc_topology_get_allowed_cpuset(machine));
    out->near = ARENA_ARRAY(arena, CpuSet *,
                            (size_t)hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_PCI_DEVICE));
    for (hwloc_obj_t card = NULL; (card = hwloc_get_next_pcidev(machine, card));) {
        const struct hwloc_pcidev_attr_s *pci = &card->attr->pcidev;

        if (pci->vendor_id != gpu_vendor()->pci_vendor_id)
            continue;

        CpuSet *near =
            list_cores(arena, machine, hwloc_get_non_io_ancestor_obj(machine, card)->cpuset);

        near->bus_id = pci_bus_id(arena, pci->domain, pci->bus, pci->dev);
        out->near[out->n_near++] = near;
    }
}

Topology *topology_read(struct arena *arena)
{
    ARENA_NEW(arena, Topology, out, TOPOLOGY__INIT);
    hwloc_topology_t machine;

    /* hwloc's plugins would call the GPU driver, which may hang. */
    setenv("HWLOC_PLUGINS_PATH", "/nonexistent", true);
    if (hwloc_topology_init(&machine) != 0)
        return out;
    hwloc_topology_set_type_filter(machine, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    if (hwloc_topology_load(machine) == 0)
        describe(arena, machine, out);
    hwloc_topology_destroy(machine);
    return out;
}
