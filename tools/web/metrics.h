/* A view in Prometheus's text format. */
#pragma once

#include "base/buffer.h"
#include "tools/view/view.h"

/* NULL while the broker is away: old figures would pass for new ones. */
void metrics_write(struct buffer *out, const struct view *view);
