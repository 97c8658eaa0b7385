/* What the PCI bus shows of the GPUs, without any help from their driver. */
#include <stdlib.h>

#include "base/os/files.h"
#include "base/text.h"
#include "worker/libexec/probe/probe.h"

#define PCI_DEVICES "/sys/bus/pci/devices"
#define DISPLAY_CONTROLLER_CLASS "0x03"

struct card_search {
    const struct gpu_vendor *vendor;
    bool found;
};

char *pci_bus_id(struct arena *arena, unsigned domain, unsigned bus, unsigned device)
{
    return arena_printf(arena, "%08x:%02x:%02x", domain, bus, device);
}

static void check_device(void *context, const char *name)
{
    struct card_search *search = context;
    struct path folder = path_format(PCI_DEVICES "/%s", name);
    unsigned long vendor_id = strtoul(kernel_read(folder.text, "vendor").text, NULL, 16);

    search->found |=
        vendor_id == search->vendor->pci_vendor_id &&
        text_starts_with(kernel_read(folder.text, "class").text, DISPLAY_CONTROLLER_CLASS);
}

bool pci_has_card(const struct gpu_vendor *vendor)
{
    struct card_search search = {vendor};

    folder_each(PCI_DEVICES, check_device, &search);
    return search.found;
}
