/* The calling thread's open group: calls that are collected, and started together at its end. */
#ifndef FERRY_API_GROUP_H
#define FERRY_API_GROUP_H

#include "api/arguments.h"
#include "api/creation.h"

bool group_is_open(void);
ferry_group *group_find_open(void); /* or NULL */

/* Both copy their argument. */
ferry_status group_add_request(ferry_group *group, const struct request *request);
ferry_status group_add_creation(const struct creation *creation);

struct earlier_calls group_calls(const ferry_group *group); /* which may be NULL */

/* Runs a call whose stream must be joined to another, while no group is open. */
ferry_status group_run_alone(struct request *request);

/* Passes `status` on. If it is a failure, an open group will start none of its calls. */
ferry_status group_note(ferry_status status);

/* Takes the communicator out of the open group's calls. True if it had any there. */
bool group_forget(const ferry_comm *comm);

#endif
