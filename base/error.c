#include "base/error.h"

void error_set(struct error *error, const char *format, ...)
{
    struct error fresh;

    FORMAT_INTO(fresh.text, format);
    *error = fresh;
}
