/* What an event does once it is its agent's turn. */
#ifndef FERRY_CHECK_ACTIONS_H
#define FERRY_CHECK_ACTIONS_H

#include "check/clocks.h"

struct site;
void actions_do(struct agent *agent, const struct event *event, const struct site *site);

void actions_add_team(const struct checked_process *process, const struct event *team);

#endif
