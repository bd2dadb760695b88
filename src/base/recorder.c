#include "base/recorder.h"

#include <dlfcn.h>

const struct recorder *recorder;

/* It runs before other constructors, which may use it. */
__attribute__((constructor(101))) static void find_recorder(void)
{
    recorder = dlsym(RTLD_DEFAULT, RECORDER_NAME);
}
