/* From a site's text to a name, a file and a line.
 *
 * The text's first line is the name of the call. On the host, a line "OFFSET PATH" follows for each
 * frame, innermost first. In a kernel, two lines do: "@OFFSET... PATH" of its cubin, and its name.
 */
#ifndef FERRY_CLI_CHECK_SITES_H
#define FERRY_CLI_CHECK_SITES_H

#include "check/analysis.h"

/* Fills in `name` and `place`, at its first call. Accepts NULL, for a site that was not told. */
const struct site *site_resolve(const struct site *site);

#endif
