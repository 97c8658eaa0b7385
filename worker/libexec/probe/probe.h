#pragma once

#include "proto/model/codec.h"
#include "proto/probe.pb-c.h"

/* Sorts in PCI bus order. */
char *bus_id_format(struct arena *arena, unsigned domain, unsigned bus, unsigned device);
Topology *topology_read(struct arena *arena);
/* Loads NVIDIA's driver at the first call. Any call may hang for good. */
Probe *nvml_probe(struct arena *arena);
