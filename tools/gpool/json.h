/* The JSON that scripts rely on. A field may be added, but none renamed or removed. */
#pragma once

#include <jansson.h>

#include "proto/job_spec.h"
#include "proto/wire.pb-c.h"

/* null for the empty string and for 0. */
json_t *json_text_or_null(const char *text);
json_t *json_count_or_null(uint64_t count);
json_t *json_of_time(int64_t time_us);
json_t *json_of_money(int64_t amount);
json_t *json_of_texts(char *const *texts, size_t count);
/* Takes the value over. */
void json_set(json_t *object, const char *name, json_t *value);

json_t *json_of_job(const JobInfo *job);
json_t *json_of_request(const JobSpec *spec, const JobContext *context);
/* null for NULL. */
json_t *json_of_quote(const Quote *quote);
json_t *json_of_node(const NodeInfo *node);
json_t *json_of_gpu(const GpuInfo *gpu);
const char *node_state_name(const NodeInfo *node);
const char *gpu_state_name(const GpuInfo *gpu);

/* These take the value over. A list is printed an item at a time, so that it may be long. */
void json_print(json_t *value);
void json_print_item(size_t position, json_t *value);
void json_end_list(size_t count);
