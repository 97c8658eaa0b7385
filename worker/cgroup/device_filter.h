/* A BPF program that the kernel runs whenever a process of a cgroup opens a device. */
#pragma once

#include "worker/cgroup/job_cgroup.h"

/* Restricts a cgroup v2 to the allowed devices, until it is removed. On failure errno says why. */
bool device_filter_attach(const char *folder, const struct job_cgroup_limits *limits);
