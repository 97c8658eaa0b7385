/* Writes a view in Prometheus's text format. */
#pragma once

#include "base/buffer.h"
#include "tools/view/view.h"

/* Pass a NULL view while the broker is away, since old figures would be taken for new ones. */
void metrics_write(struct buffer *out, const struct view *view);
