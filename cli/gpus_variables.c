#include "gpus_variables.h"

#include <stdio.h>
#include <stdlib.h>

#include "../gpus/plan.h"

static bool read_plan(struct plan *plan)
{
    const char *text = getenv(PLAN);
    return text && plan_read(text, plan);
}

bool gpus_are_virtual(void)
{
    struct plan plan;
    return read_plan(&plan);
}

void gpus_show_real(void)
{
    struct plan plan;
    if (!read_plan(&plan))
        return;
    char names[PLAN_MOST_GPUS * PLAN_NAME_BYTES], *end = names;
    for (int real = 0; real < plan.real_count; real++)
        end += sprintf(end, "%s%s", real ? "," : "", plan.real[real].name);
    setenv(SELECTION, names, 1);
    unsetenv(PLAN);
}
