/* Who gets the virtual GPUs when they look a function up, or read CUDA_VISIBLE_DEVICES. */
#ifndef FERRY_GPUS_LOOKUPS_H
#define FERRY_GPUS_LOOKUPS_H

/* The layer's function, or NULL if the caller gets what the loader finds. */
void *lookup_function(void *handle, const char *symbol, const void *caller);

const char *lookup_selection(const char *selection, const void *caller);

#endif
