/* MPICH 5 returns MPI_SUCCESS once a handler of the program's has had an error. The layer would go
 * on with the call, so it stands between the MPI and these handlers to learn of the error. */
#include "core/layer.h"

#ifdef OPEN_MPI
/* It returns the error, and gives its handlers more arguments. */
int handle_create_errhandler(struct call *call)
{
    return layer_pass(call);
}
#else
typedef void error_function(void *object, int *code, ...);

#define PLACES(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14)

/* A handler has no argument that could say whose it is, so each function gets a relay. */
#define DECLARE(place) static error_function relay_##place;
#define NAME(place) relay_##place,
PLACES(DECLARE)
static error_function *const relays[] = {PLACES(NAME)};
static error_function *functions[sizeof relays / sizeof *relays];

#define DEFINE(place)                                                                              \
    static void relay_##place(void *object, int *code, ...)                                        \
    {                                                                                              \
        int error = *code;                                                                         \
        functions[place](object, code, NULL);                                                      \
        layer_handled_error = error;                                                               \
    }
PLACES(DEFINE)

int handle_create_errhandler(struct call *call)
{
    error_function *function = (error_function *)*call_word(call, ARG_FUNCTION);
    for (size_t place = 0; function && place < sizeof relays / sizeof *relays; place++)
        if (!functions[place] || functions[place] == function) {
            functions[place] = function;
            *call_word(call, ARG_FUNCTION) = (word)relays[place];
            break;
        }
    return layer_pass(call);
}
#endif
