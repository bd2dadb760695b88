/* Stands for a profiler: it prints each NVTX range as it opens and closes. */
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static int push(const char *name)
{
    return printf("push %s\n", name);
}

static int pop(void)
{
    return puts("pop");
}

__attribute__((visibility("default"))) int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t find);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t find)
{
    const NvtxExportTableCallbacks *callbacks = find(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table = NULL;
    unsigned size = 0;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size))
        return 0;
    *(void **)table[NVTX_CBID_CORE_RangePushA] = (void *)push;
    *(void **)table[NVTX_CBID_CORE_RangePop] = (void *)pop;
    return 1;
}
