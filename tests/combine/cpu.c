/* combine_on_cpu against the reference, at the width that FERRY_CPU allows. */
#include <fenv.h>
#include <stdio.h>
#include <string.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "base/settings.h"
#include "cases.h"
#include "support/reference.h"

static void run(struct arena *arena, struct task task)
{
    const void *sources[FERRY_MAX_RANKS];
    void *targets[FERRY_MAX_RANKS];
    for (int i = 0; i < task.source_count; i++)
        sources[i] = arena->memory + task.sources[i];
    for (int i = 0; i < task.target_count; i++)
        targets[i] = arena->memory + task.targets[i];
    combine_on_cpu(&(struct combine){arena->op, arena->type, task.bytes, task.source_count,
                                     task.target_count, sources, targets,
                                     arena->memory + arena->scales, ARENA_SCALE_STRIDE, 0});
    arena_check(arena);
}

static void flush_denormals(void)
{
#ifdef __x86_64__
    _mm_setcsr(_mm_getcsr() | 0x8040);
#else
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    __asm__ volatile("msr fpcr, %0" : : "r"(mode | 1 << 24));
#endif
}

/* The program's own mode must neither change the result nor be lost. */
static void run_in_another_mode(struct arena *arena, struct task task)
{
    fesetround(random_below(2) ? FE_UPWARD : FE_TOWARDZERO);
    flush_denormals();
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_INVALID | FE_OVERFLOW);
    run(arena, task);
    volatile float denormal = 0x1p-140F;
    REQUIRE(denormal * 2 == 0);
    fesetenv(FE_DFL_ENV);
}

static void test_random_cases(struct arena *arena, ferry_type type, int op)
{
    for (int i = 0; i < 60; i++) {
        arena_restart(arena, type, op);
        struct task task = arena_add_random_task(arena, 12, op == COMBINE_COPY ? 99999 : 9999);
        (i % 2 ? run_in_another_mode : run)(arena, task);
    }
    int most_sources = op == COMBINE_COPY ? 1 : FERRY_MAX_RANKS;
    arena_restart(arena, type, op);
    run(arena, arena_add_task(arena, 255, most_sources, FERRY_MAX_RANKS, PLACE_ANYWHERE));
    arena_restart(arena, type, op);
    run(arena, arena_add_task(arena, 0, 1, 1, PLACE_ANYWHERE));
}

static void test_every_value(struct arena *arena, ferry_type type, int op)
{
    for (int sources = 1; sources <= 2; sources++) {
        arena_restart(arena, type, op);
        run_in_another_mode(arena, arena_add_every_value(arena, sources));
    }
}

/* Worked out from the formats' definitions, so that they check the reference too. */
static void test_known_results(void)
{
    static const struct {
        ferry_type type;
        int op;
        uint64_t inputs[3], result;
    } cases[] = {{FERRY_FLOAT32, FERRY_SUM, {0x4b800000, 0x3f800000, 0x3f800000}, 0x4b800000},
                 {FERRY_FLOAT32, FERRY_SUM, {0x7f800000, 0xff800000, 0}, 0x7fc00000},
                 {FERRY_FLOAT32, FERRY_MIN, {0, 0x80000000, 0}, 0x80000000},
                 {FERRY_FLOAT32, FERRY_MAX, {0x80000000, 0, 0x80000000}, 0},
                 {FERRY_FLOAT32, FERRY_MAX, {0, 0xff800001, 0x7f800000}, 0x7fc00000},
                 {FERRY_FLOAT16, FERRY_SUM, {0x6800, 0x3c00, 0x3c00}, 0x6801},
                 {FERRY_FLOAT16, FERRY_SUM, {0x7bff, 0x4c00, 0}, 0x7c00},
                 {FERRY_BFLOAT16, FERRY_SUM, {0x4380, 0x3f80, 0}, 0x4380},
                 {FERRY_FLOAT8_E4M3, FERRY_SUM, {0xfe, 0xfe, 0}, 0xfe},
                 {FERRY_FLOAT8_E4M3, FERRY_SUM, {0x38, 0x38, 0x38}, 0x44},
                 {FERRY_FLOAT8_E5M2, FERRY_SUM, {0x7b, 0x7b, 0}, 0x7b},
                 {FERRY_FLOAT8_E5M2, FERRY_SUM, {0x7c, 0xfb, 0}, 0x7c},
                 {FERRY_INT8, FERRY_AVG, {100, 100, 0}, 256 - 18},
                 {FERRY_BOOL, FERRY_BAND, {1, 2, 4}, 1},
                 {FERRY_UINT16, FERRY_LXOR, {256, 2, 3}, 1}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const void *sources[] = {&cases[i].inputs[0], &cases[i].inputs[1], &cases[i].inputs[2]};
        uint64_t result = 0, reference = 0;
        void *target = &result;
        combine_on_cpu(&(struct combine){cases[i].op, cases[i].type, ferry_type_size(cases[i].type),
                                         3, 1, sources, &target, NULL, 0, 0});
        reference_reduce(&reference, sources, 3, 1, cases[i].type, cases[i].op, NULL);
        REQUIRE(result == cases[i].result && reference == cases[i].result);
    }
}

static void test_names(void)
{
    REQUIRE(strcmp(ferry_type_name(FERRY_BOOL), "bool") == 0);
    REQUIRE(strcmp(ferry_type_name(FERRY_FLOAT8_E4M3), "float8_e4m3") == 0);
    REQUIRE(strcmp(ferry_type_name((ferry_type)COMBINE_TYPES), "unknown type") == 0);
    REQUIRE(strcmp(ferry_op_name(FERRY_LXOR), "logical xor") == 0);
    REQUIRE(strcmp(ferry_op_name(COMBINE_FIRST_USER_OP + 5), "scaled sum") == 0);
    REQUIRE(strcmp(ferry_op_name(COMBINE_COPY), "unknown operator") == 0);
    REQUIRE(strcmp(ferry_op_name(-1), "unknown operator") == 0);
    REQUIRE(ferry_type_size(FERRY_COMPLEX128) == 16 && ferry_type_size((ferry_type)-1) == 0);
    REQUIRE(!combine_is_defined(FERRY_INT8, -1) && !combine_is_defined((ferry_type)-1, FERRY_SUM));

    if (settings()->cpu != SETTING_CPU_AUTO)
        REQUIRE(strcmp(combine_cpu_name(), "avx512") != 0);
    if (settings()->cpu == SETTING_CPU_BASELINE)
        REQUIRE(strcmp(combine_cpu_name(), "baseline") == 0);
}

int main(void)
{
    test_names();
    test_known_results();
    struct arena arena = arena_create();
    test_random_cases(&arena, FERRY_UINT8, COMBINE_COPY);
    for (ferry_type type = 0; type <= FERRY_COMPLEX128; type++) {
        for (int op = 0; op <= COMBINE_SCALED_SUM; op++) {
            REQUIRE(combine_is_defined(type, op) == reference_is_defined(type, op));
            if (!combine_is_defined(type, op))
                continue;
            test_random_cases(&arena, type, op);
            if (ferry_type_size(type) <= 2)
                test_every_value(&arena, type, op);
        }
    }
    arena_destroy(&arena);
    printf("%s matches the reference\n", combine_cpu_name());
    return 0;
}
