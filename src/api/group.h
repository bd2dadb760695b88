/* The calling thread's open group: calls that are collected, and started together at its end. */
#ifndef FERRY_API_GROUP_H
#define FERRY_API_GROUP_H

#include "api/creation.h"
#include "coll/request.h"

bool group_is_open(void);

/* Both copy their argument. */
ferry_status group_add_request(const struct request *request);
ferry_status group_add_creation(const struct creation *creation);

/* Of the open group, with `age` later ones. Or NULL. */
const struct request *group_latest_request(size_t age);

/* Runs a call whose stream must be joined to another, while no group is open. */
ferry_status group_run_alone(struct request *request);

/* Passes `status` on. If it is a failure, an open group will start none of its calls. */
ferry_status group_note(ferry_status status);

/* Takes the communicator out of the open group's calls. True if it had any there. */
bool group_forget(const ferry_comm *comm);

#endif
