/* The order in which nodes and GPUs are shown: by site and node, with gpu2 before gpu10. */
#pragma once

int places_order(const char *site_a, const char *node_a, const char *site_b, const char *node_b);
/* Comparators for qsort, for arrays of NodeInfo pointers and of GpuInfo pointers. */
int nodes_by_place(const void *a, const void *b);
int gpus_by_place(const void *a, const void *b);
