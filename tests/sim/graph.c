#include "graph.h"

#include <limits.h>

#include "capture.h"
#include "event.h"

struct CUgraphNode_st {
    struct step step;
    struct node_set dependents;
    size_t dependency_count;
    bool is_captured; /* only those must be joined at the end of a capture */
    size_t unmet;     /* dependencies, while the graph is being put in order */
};

struct CUuserObject_st {
    struct handle handle;
    void (*destructor)(void *);
    void *argument;
    size_t program_references, graph_references;
};

struct CUgraphExec_st {
    struct handle handle;
    struct step *steps;
    size_t step_count;
    struct object_list retained;
    size_t references; /* the handle's, and one for each unfinished launch */
    struct mark latest_launch;
};

static struct handle *graphs, *execs, *user_objects;

static void node_set_append(struct node_set *set, cu_node node)
{
    set->nodes = (cu_node *)sim_append((void *)set->nodes, set->count, sizeof(cu_node));
    set->nodes[set->count++] = node;
}

static bool node_set_has(const struct node_set *set, cu_node node)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->nodes[i] == node)
            return true;
    return false;
}

void node_set_merge(struct node_set *set, const struct node_set *other)
{
    for (size_t i = 0; i < other->count; i++)
        if (!node_set_has(set, other->nodes[i]))
            node_set_append(set, other->nodes[i]);
}

void node_set_clear(struct node_set *set)
{
    free((void *)set->nodes);
    *set = (struct node_set){0};
}

static void *run_destructor(void *argument)
{
    cu_user_object object = argument;
    sim_lock();
    call_step();
    call_back(object->destructor, object->argument);
    sim_unlock();
    free(object);
    return NULL;
}

static void retain_object(struct object_list *list, cu_user_object object)
{
    list->objects =
        (cu_user_object *)sim_append((void *)list->objects, list->count, sizeof(cu_user_object));
    list->objects[list->count++] = object;
    object->graph_references++;
}

static void release_objects(struct object_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        cu_user_object object = list->objects[i];
        if (--object->graph_references == 0 && !object->program_references) {
            handle_remove(&user_objects, object);
            sim_start_thread(run_destructor, object);
        }
    }
    free((void *)list->objects);
}

cu_graph graph_create(void)
{
    cu_graph graph = sim_allocate(sizeof *graph);
    handle_add(&graphs, graph);
    return graph;
}

void graph_destroy(cu_graph graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        cu_node node = graph->nodes.nodes[i];
        free(node->step.command);
        node_set_clear(&node->dependents);
        free(node);
    }
    node_set_clear(&graph->nodes);
    release_objects(&graph->retained);
    handle_remove(&graphs, graph);
    free(graph);
}

static cu_node add_node(cu_graph graph, struct step step, const cu_node *earlier, size_t count)
{
    cu_node node = sim_allocate(sizeof *node);
    node->step = step;
    node->dependency_count = count;
    for (size_t i = 0; i < count; i++)
        node_set_append(&earlier[i]->dependents, node);
    node_set_append(&graph->nodes, node);
    return node;
}

void graph_extend(cu_graph graph, struct step step, struct node_set *tips)
{
    cu_node node = add_node(graph, step, tips->nodes, tips->count);
    node->is_captured = true;
    node_set_clear(tips);
    node_set_append(tips, node);
}

bool graph_ends_in(cu_graph graph, const struct node_set *tips)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        cu_node node = graph->nodes.nodes[i];
        bool leads_on = !node->is_captured || node_set_has(tips, node);
        for (size_t j = 0; j < node->dependents.count; j++)
            leads_on |= node->dependents.nodes[j]->is_captured;
        if (!leads_on)
            return false;
    }
    return true;
}

/* Depth first, and the branch that was captured last first. A program whose branches depend on each
 * other only through flags works in the order of capture, and deadlocks in this one. */
static void put_in_order(cu_graph graph, cu_graph_exec exec)
{
    struct node_set ready = {0};
    for (size_t i = 0; i < graph->nodes.count; i++) {
        cu_node node = graph->nodes.nodes[i];
        node->unmet = node->dependency_count;
        if (!node->unmet)
            node_set_append(&ready, node);
    }
    exec->steps = sim_allocate(graph->nodes.count * sizeof *exec->steps);
    while (ready.count) {
        cu_node node = ready.nodes[--ready.count];
        struct step *step = &exec->steps[exec->step_count++];
        *step = node->step;
        if (step->command)
            step->command = command_clone(step->command);
        for (size_t i = 0; i < node->dependents.count; i++)
            if (--node->dependents.nodes[i]->unmet == 0)
                node_set_append(&ready, node->dependents.nodes[i]);
    }
    node_set_clear(&ready);
}

static void release_exec(cu_graph_exec exec)
{
    if (--exec->references)
        return;
    for (size_t i = 0; i < exec->step_count; i++)
        free(exec->steps[i].command);
    free(exec->steps);
    release_objects(&exec->retained);
    free(exec);
}

static void finish_launch(cu_context context, const void *arguments)
{
    (void)context;
    release_exec(*(const cu_graph_exec *)arguments);
}

static cu_result check_launchable(cu_graph_exec exec)
{
    if (!handle_is_valid(execs, exec))
        return CU_ERR_INVALID_VALUE;
    for (size_t i = 0; i < exec->step_count; i++) {
        const struct step *step = &exec->steps[i];
        if (!step->command && !event_with_id(step->awaited_event | step->recorded_event)) {
            sim_say("a graph was launched after one of its external events was destroyed");
            return CU_ERR_INVALID_VALUE;
        }
    }
    return CU_OK;
}

static void push_step(cu_stream stream, const struct step *step)
{
    if (step->command) {
        stream_push(stream, command_clone(step->command));
    } else if (step->awaited_event) {
        struct mark mark = event_with_id(step->awaited_event)->mark;
        stream_push(stream, command_waiting_for(stream->context, mark));
    } else {
        event_set_mark(event_with_id(step->recorded_event), stream->end);
    }
}

static bool has_nodes(cu_graph graph, const cu_node *nodes, size_t count)
{
    bool has_all = handle_is_valid(graphs, graph);
    for (size_t i = 0; has_all && i < count; i++)
        has_all = node_set_has(&graph->nodes, nodes[i]);
    return has_all;
}

cu_result cuGraphAddEventRecordNode(cu_node *node, cu_graph graph, const cu_node *earlier,
                                    size_t count, cu_event event)
{
    ENTER(CALL_AFTER_INIT);
    if (!node || !event || !has_nodes(graph, earlier, count))
        return CU_ERR_INVALID_VALUE;
    *node = add_node(graph, (struct step){.recorded_event = event->id}, earlier, count);
    return CU_OK;
}

cu_result cuGraphAddDependencies(cu_graph graph, const cu_node *from, const cu_node *to,
                                 size_t count)
{
    ENTER(CALL_AFTER_INIT);
    if (!has_nodes(graph, from, count) || !has_nodes(graph, to, count))
        return CU_ERR_INVALID_VALUE;
    for (size_t i = 0; i < count; i++) {
        if (node_set_has(&from[i]->dependents, to[i]))
            return CU_ERR_INVALID_VALUE;
        node_set_append(&from[i]->dependents, to[i]);
        to[i]->dependency_count++;
    }
    return CU_OK;
}

cu_result cuGraphRemoveDependencies(cu_graph graph, const cu_node *from, const cu_node *to,
                                    size_t count)
{
    ENTER(CALL_AFTER_INIT);
    if (!has_nodes(graph, from, count) || !has_nodes(graph, to, count))
        return CU_ERR_INVALID_VALUE;
    for (size_t i = 0; i < count; i++) {
        struct node_set *dependents = &from[i]->dependents;
        if (!node_set_has(dependents, to[i]))
            return CU_ERR_INVALID_VALUE;
        size_t kept = 0;
        for (size_t j = 0; j < dependents->count; j++)
            if (dependents->nodes[j] != to[i])
                dependents->nodes[kept++] = dependents->nodes[j];
        dependents->count = kept;
        to[i]->dependency_count--;
    }
    return CU_OK;
}

cu_result cuGraphInstantiateWithFlags(cu_graph_exec *exec, cu_graph graph, unsigned long long flags)
{
    ENTER(CALL_IN_CONTEXT);
    if (!exec || !handle_is_valid(graphs, graph) || flags)
        return CU_ERR_INVALID_VALUE;
    *exec = sim_allocate(sizeof **exec);
    (*exec)->references = 1;
    put_in_order(graph, *exec);
    for (size_t i = 0; i < graph->retained.count; i++)
        retain_object(&(*exec)->retained, graph->retained.objects[i]);
    handle_add(&execs, *exec);
    return CU_OK;
}

cu_result cuGraphLaunch(cu_graph_exec exec, cu_stream stream)
{
    ENTER(CALL_AFTER_INIT);
    TRY(stream_resolve(&stream));
    TRY(capture_refuse(stream, "a graph was launched on it"));
    /* This may block, so what the graph refers to is checked afterwards. */
    TRY(stream_submit(stream, command_create(stream->context, NULL, NULL, 0)));
    TRY(check_launchable(exec));
    stream_push(stream, command_waiting_for(stream->context, exec->latest_launch));
    for (size_t i = 0; i < exec->step_count; i++)
        push_step(stream, &exec->steps[i]);
    struct command *finish =
        command_create(stream->context, finish_launch, (void *)&exec, sizeof(cu_graph_exec));
    finish->cleans_up = true;
    exec->references++;
    stream_push(stream, finish);
    exec->latest_launch = stream->end;
    return CU_OK;
}

cu_result cuGraphDestroy(cu_graph graph)
{
    ENTER(CALL_AFTER_INIT);
    if (!handle_is_valid(graphs, graph))
        return CU_ERR_INVALID_VALUE;
    if (graph->is_being_captured)
        return SIM_ERR_ILLEGAL_STATE;
    graph_destroy(graph);
    return CU_OK;
}

cu_result cuGraphExecDestroy(cu_graph_exec exec)
{
    ENTER(CALL_AFTER_INIT);
    if (!handle_is_valid(execs, exec))
        return CU_ERR_INVALID_VALUE;
    handle_remove(&execs, exec);
    release_exec(exec);
    return CU_OK;
}

cu_result cuUserObjectCreate(cu_user_object *object, void *argument, void (*destructor)(void *),
                             unsigned references, unsigned flags)
{
    ENTER(CALL_AFTER_INIT);
    if (!object || !destructor || !references || references > INT_MAX ||
        flags != CU_USER_OBJECT_NO_SYNC)
        return CU_ERR_INVALID_VALUE;
    *object = sim_allocate(sizeof **object);
    (*object)->destructor = destructor;
    (*object)->argument = argument;
    (*object)->program_references = references;
    handle_add(&user_objects, *object);
    return CU_OK;
}

cu_result cuGraphRetainUserObject(cu_graph graph, cu_user_object object, unsigned count,
                                  unsigned flags)
{
    ENTER(CALL_AFTER_INIT);
    if (!handle_is_valid(graphs, graph) || !handle_is_valid(user_objects, object) || !count ||
        count > INT_MAX || flags > CU_USER_OBJECT_MOVE)
        return CU_ERR_INVALID_VALUE;
    if (flags == CU_USER_OBJECT_MOVE) {
        if (count > object->program_references)
            return CU_ERR_INVALID_VALUE;
        object->program_references -= count;
    }
    retain_object(&graph->retained, object);
    return CU_OK;
}
