/* The page, with its style and script inside it, so that it is one request with one token. */
#pragma once

#include "base/buffer.h"

/* `policy` is a Content-Security-Policy that admits those two and nothing else. */
void assets_assemble(struct buffer *page, struct buffer *policy);
