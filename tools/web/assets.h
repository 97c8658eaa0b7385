/* Builds the page with its style and script inline, so that it takes one request and one token. */
#pragma once

#include "base/buffer.h"

/* `policy` gets a Content-Security-Policy that allows that style and script and no others. */
void assets_assemble(struct buffer *page, struct buffer *policy);
