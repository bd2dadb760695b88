/* Failures of the lower layers that the command links statically (settings_check, driver_error).
 * ferry_last_error is always libferry's, and does not hold these. */
#ifndef FERRY_STANDALONE_LOWER_ERROR_H
#define FERRY_STANDALONE_LOWER_ERROR_H

const char *lower_last_error(void);

#endif
