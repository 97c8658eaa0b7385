#pragma once

#include "worker/cgroup/job_cgroup.h"

/* Keeps a unified cgroup to the shape's devices, until it is removed. On failure errno says why. */
bool device_filter_attach(const char *folder, const struct job_cgroup_limits *limits);
