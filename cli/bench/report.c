#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "gpu.h"
#include "team.h"

static double gigabytes_a_second(const struct bench_result *result)
{
    return (double)result->bytes / result->seconds * 1e-9;
}

static double mebibytes(size_t bytes)
{
    return (double)bytes * 0x1p-20;
}

static void flush(void)
{
    if (fflush(stdout) != 0)
        team_fail("could not write the results: %s", strerror(errno));
}

static void print_heading(const struct bench_report *report)
{
    const struct bench_options *options = report->options;
    printf("%s, %d rank%s, %s, ", report->library, team.size, team.size == 1 ? "" : "s",
           options->type->name);
    if (options->device)
        printf("device memory (%s), ", bench_gpu.name);
    else
        printf("host memory, ");
    printf("path %s%s%s%s\n", report->path, options->mps ? ", under MPS" : "",
           options->in_place ? ", in place" : "",
           options->behind_kernel ? ", behind a kernel" : "");
    if (options->startup) {
        const struct bench_startup *startup = &report->startup;
        printf("startup: %.1f ms to the first result, of which %.1f ms to make the communicator\n",
               startup->first_result_seconds * 1e3, startup->init_seconds * 1e3);
        if (options->device)
            printf("memory: %.1f MiB of GPU a rank; pinned %.1f MiB a process, %.1f MiB the job\n",
                   mebibytes(startup->gpu_bytes), mebibytes(startup->pinned.process),
                   mebibytes(startup->pinned.job));
    }
    if (report->switch_seconds > 0)
        printf("process switch: %.1f us\n", report->switch_seconds * 1e6);
    if (options->arrays)
        printf("shape: %" PRId64 " x %" PRId64 " x %" PRId64 "\n", options->shape[0],
               options->shape[1], options->shape[2]);
    if (options->operation_count || options->arrays)
        printf("%-14s %10s %12s %9s %12s %6s  %s\n", "operation", "size", "time (us)", "GB/s",
               "limit (us)", "share", "limit");
}

static void print_row(const struct bench_result *result)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    size_t size = result->bytes;
    int unit = 0;
    for (; unit < 3 && size && size % 1024 == 0; unit++)
        size /= 1024;
    printf("%-14s %*zu %s %12.2f %9.2f", result->name, 9 - (int)strlen(units[unit]), size,
           units[unit], result->seconds * 1e6, gigabytes_a_second(result));
    if (result->limit.seconds > 0)
        printf(" %12.2f %5.0f%%  %s\n", result->limit.seconds * 1e6,
               100 * result->limit.seconds / result->seconds, result->limit.name);
    else
        printf(" %12s %6s  none\n", "-", "-");
}

static void print_json_string(const char *text)
{
    if (!text) {
        printf("null");
        return;
    }
    putchar('"');
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        printf(*c < ' ' || *c > '~' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
    putchar('"');
}

static void add_json_text(const char *key, const char *text)
{
    printf(", \"%s\": ", key);
    print_json_string(text);
}

static void add_json_switch(const char *key, bool value)
{
    printf(", \"%s\": %s", key, value ? "true" : "false");
}

static void add_json_if_measured(const char *key, double value)
{
    if (value > 0)
        printf(", \"%s\": %.6g", key, value);
    else
        printf(", \"%s\": null", key);
}

static void print_json_result(const struct bench_result *result, bool with_error)
{
    printf("{\"operation\": \"%s\", \"bytes\": %zu, \"time_us\": %.6g, \"gb_per_s\": %.6g",
           result->name, result->bytes, result->seconds * 1e6, gigabytes_a_second(result));
    add_json_text("limit", result->limit.seconds > 0 ? result->limit.name : NULL);
    add_json_if_measured("limit_us", result->limit.seconds * 1e6);
    add_json_if_measured("share_of_limit", result->limit.seconds / result->seconds);
    if (with_error)
        printf(", \"error\": %.3g", result->error);
    printf("}");
}

static void print_json(const struct bench_report *report)
{
    const struct bench_options *options = report->options;
    printf("{\"library\": ");
    print_json_string(report->library);
    printf(", \"ranks\": %d", team.size);
    add_json_text("memory", options->device ? "device" : "host");
    add_json_text("gpu", options->device ? bench_gpu.name : NULL);
    add_json_text("path", report->path);
    add_json_text("type", options->type->name);
    if (options->arrays)
        printf(", \"shape\": [%" PRId64 ", %" PRId64 ", %" PRId64 "]", options->shape[0],
               options->shape[1], options->shape[2]);
    add_json_switch("mps", options->mps);
    add_json_switch("in_place", options->in_place);
    add_json_switch("behind_kernel", options->behind_kernel);
    add_json_if_measured("barrier_us", report->barrier_seconds * 1e6);
    add_json_if_measured("process_switch_us", report->switch_seconds * 1e6);
    if (options->startup) {
        const struct bench_startup *startup = &report->startup;
        printf(", \"startup\": {\"init_ms\": %.6g, \"first_result_ms\": %.6g, "
               "\"gpu_bytes_per_rank\": %zu, \"pinned_bytes_per_process\": %zu, "
               "\"pinned_bytes_per_job\": %zu}",
               startup->init_seconds * 1e3, startup->first_result_seconds * 1e3, startup->gpu_bytes,
               startup->pinned.process, startup->pinned.job);
    }
    printf(", \"results\": [");
    for (int i = 0; i < report->result_count; i++) {
        printf("%s", i ? ", " : "");
        print_json_result(&report->results[i], options->arrays);
    }
    printf("]}\n");
}

void bench_report_begin(const struct bench_report *report)
{
    if (team.rank == 0 && !report->options->json)
        print_heading(report);
    flush();
}

void bench_report_add(struct bench_report *report, struct bench_result result)
{
    report->results[report->result_count++] = result;
    if (team.rank == 0 && !report->options->json)
        print_row(&result);
    if (team.rank == 0 && !report->options->json && report->options->arrays)
        printf("relative error: %.2g\n", result.error);
    flush();
}

void bench_report_end(const struct bench_report *report)
{
    if (team.rank == 0 && report->options->json)
        print_json(report);
    flush();
}
