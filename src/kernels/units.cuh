/* A unit is what one thread moves at a time where whole rows will not do: up to 16 bytes at any
 * alignment, or those in two vectors of packets. */
#ifndef FERRY_KERNELS_UNITS_CUH
#define FERRY_KERNELS_UNITS_CUH

#include "kernels/meeting_args.h"
#include "kernels/vectors.cuh"

DEVICE_FUNCTION bool unit_is_vector(uint64_t address, unsigned bytes)
{
    return bytes == VECTOR_BYTES && !misalignment(address);
}

RARE_FUNCTION uint4 unit_load_in_pieces(uint64_t address, unsigned bytes)
{
    uint32_t words[4] = {};
    if (((unsigned)address | bytes) % 4 == 0) {
#pragma unroll
        for (unsigned i = 0; i < 4; i++)
            if (4 * i < bytes)
                words[i] = __ldca((const uint32_t *)address + i);
    } else {
#pragma unroll
        for (unsigned i = 0; i < VECTOR_BYTES; i++)
            if (i < bytes)
                words[i / 4] |= (uint32_t)__ldca((const uint8_t *)address + i) << i % 4 * 8;
    }
    return make_uint4(words[0], words[1], words[2], words[3]);
}

RARE_FUNCTION void unit_store_in_pieces(uint64_t address, unsigned bytes, uint4 v)
{
    const uint32_t words[4] = {v.x, v.y, v.z, v.w};
    if (((unsigned)address | bytes) % 4 == 0) {
#pragma unroll
        for (unsigned i = 0; i < 4; i++)
            if (4 * i < bytes)
                __stwb((uint32_t *)address + i, words[i]);
    } else {
#pragma unroll
        for (unsigned i = 0; i < VECTOR_BYTES; i++)
            if (i < bytes)
                __stwb((uint8_t *)address + i, (uint8_t)(words[i / 4] >> i % 4 * 8));
    }
}

/* The bytes that are missing are 0. */
DEVICE_FUNCTION uint4 unit_load(uint64_t address, unsigned bytes)
{
    if (unit_is_vector(address, bytes))
        return load_fresh_vector(address);
    return bytes ? unit_load_in_pieces(address, bytes) : make_uint4(0, 0, 0, 0);
}

DEVICE_FUNCTION void unit_store(uint64_t address, unsigned bytes, uint4 v)
{
    if (unit_is_vector(address, bytes))
        store_vector(address, v);
    else if (bytes)
        unit_store_in_pieces(address, bytes, v);
}

/* ---- Packets: 4 bytes of data and 4 of flag, which every link carries as one ---- */

/* A row of data makes two rows of packets. */
DEVICE_FUNCTION unsigned packets_offset(unsigned offset)
{
    return offset + offset / COLLECTIVE_ROW_BYTES * COLLECTIVE_ROW_BYTES;
}

DEVICE_FUNCTION void packets_store(uint64_t address, uint4 v, uint32_t flag)
{
    store_fresh_vector(address, make_uint4(v.x, flag, v.y, flag));
    store_fresh_vector(address + COLLECTIVE_ROW_BYTES, make_uint4(v.z, flag, v.w, flag));
}

DEVICE_FUNCTION void packets_fetch(uint64_t address, uint4 (&packets)[2])
{
    packets[0] = load_fresh_vector(address);
    packets[1] = load_fresh_vector(address + COLLECTIVE_ROW_BYTES);
}

DEVICE_FUNCTION bool packets_have_come(const uint4 (&packets)[2], uint32_t flag)
{
    return packets[0].y == flag && packets[0].w == flag && packets[1].y == flag &&
           packets[1].w == flag;
}

DEVICE_FUNCTION uint4 packets_data(const uint4 (&packets)[2])
{
    return make_uint4(packets[0].x, packets[0].z, packets[1].x, packets[1].z);
}

#endif
