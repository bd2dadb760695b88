/* Folds the checker's findings, and prints them as text or JSON. */
#ifndef FERRY_CLI_CHECK_REPORT_H
#define FERRY_CLI_CHECK_REPORT_H

#include <stdbool.h>

enum {
    REPORT_RACE = 66,
    REPORT_INCOMPLETE = 67
};

struct outcome {
    bool has_events, has_failed;
};

void report_start(bool is_json);
/* Gives the exit status. */
int report_finish(struct outcome outcome);

#endif
