/* Graphs, their executable form, and the user objects that they keep alive. */
#ifndef FERRY_SIM_GRAPH_H
#define FERRY_SIM_GRAPH_H

#include "queue.h"

/* What a node does: exactly one member is set. Events are named by id and found at each launch. */
struct step {
    struct command *command;
    uint64_t awaited_event, recorded_event;
};

struct node_set {
    cu_node *nodes;
    size_t count;
};

/* Holds one reference for each entry. */
struct object_list {
    cu_user_object *objects;
    size_t count;
};

struct CUgraph_st {
    struct handle handle;
    struct node_set nodes; /* in the order of capture */
    struct object_list retained;
    bool is_being_captured;
};

void node_set_merge(struct node_set *set, const struct node_set *other);
void node_set_clear(struct node_set *set);

cu_graph graph_create(void);
void graph_destroy(cu_graph graph);

/* Adds a node that depends on `tips`, and makes it the only tip. */
void graph_extend(cu_graph graph, struct step step, struct node_set *tips);

/* Whether every captured node leads to one of `tips`. */
bool graph_ends_in(cu_graph graph, const struct node_set *tips);

#endif
