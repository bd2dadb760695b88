/* Ferry's kernels, compiled from their own source. A new one needs a row here. */
#include "instructions.cuh"
#include "kernel_table.h"
#include "kernels/kernels.cu"

#define REDUCE_ROW(constant, name, Stored, wide, operators)                                        \
    kernel_row_of<ferry_reduce_##name>("ferry_reduce_" #name),                                     \
        kernel_row_of<ferry_collective_##name>("ferry_collective_" #name),                         \
        kernel_row_of<ferry_packets_##name>("ferry_packets_" #name),

constexpr kernel_row ferry_kernels[] = {
    kernel_row_of<ferry_collective_copy>("ferry_collective_copy"),
    kernel_row_of<ferry_collective_reshape>("ferry_collective_reshape"),
    kernel_row_of<ferry_copy>("ferry_copy"),
    kernel_row_of<ferry_copy_even>("ferry_copy_even"),
    kernel_row_of<ferry_flags>("ferry_flags"),
    kernel_row_of<ferry_heap_job>("ferry_heap_job", true),
    kernel_row_of<ferry_pack>("ferry_pack"),
    kernel_row_of<ferry_packets_copy>("ferry_packets_copy"),
    kernel_row_of<ferry_pipes_load>("ferry_pipes_load"),
    kernel_row_of<ferry_pipes_long>("ferry_pipes_long", true),
    kernel_row_of<ferry_pipes_short>("ferry_pipes_short", true),
    kernel_row_of<ferry_short_copy>("ferry_short_copy"),
    kernel_row_of<ferry_strided>("ferry_strided"),
    kernel_row_of<ferry_transfers_load>("ferry_transfers_load"),
    kernel_row_of<ferry_transfers_poll>("ferry_transfers_poll", true),
    ELEMENT_TYPES(REDUCE_ROW){}};
