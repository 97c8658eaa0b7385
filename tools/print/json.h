/*
 * The JSON forms of jobs, nodes and GPUs. Scripts rely on them, so a field may be added, but none
 * may be renamed or removed.
 */
#pragma once

#include "proto/model/job_spec.h"
#include "proto/wire.pb-c.h"
#include "tools/print/json_out.h"

/* Returns null for 0. */
json_t *json_count_or_null(uint64_t count);
/* Returns null for a negative value, which stands for "not measured". */
json_t *json_of_sample(int64_t value);
/* Returns Unix time in seconds, or null for 0. */
json_t *json_of_time(int64_t time_us);
/* Returns a string, so that no reader rounds the amount through floating point. */
json_t *json_of_money(int64_t amount);
json_t *json_of_texts(char *const *texts, size_t count);
/* These take bytes that may not be valid UTF-8, and repair them. */
json_t *json_of_bytes(blob bytes);
json_t *json_bytes_or_null(blob bytes);
json_t *json_of_blobs(const blob *all, size_t count);
/* Sets the fields `command`, `directory`, `output` and `error`. */
void json_set_command(json_t *object, const blob *argv, size_t argc, blob directory, blob output,
                      blob error);

json_t *json_of_job(const JobInfo *job);
/* Returns null if there is no quote. */
json_t *json_of_quote(const Quote *quote);
json_t *json_of_node(const NodeInfo *node);
json_t *json_of_gpu(const GpuInfo *gpu);
const char *node_state_name(const NodeInfo *node);
const char *gpu_state_name(const GpuInfo *gpu);
