/* The thread-local of OpenTelemetry's thread context, which is not the first in its block. */
#ifndef PADDING_BYTES
#define PADDING_BYTES 100
#endif

/* glibc has no room for a late initial-exec library that asks for more. */
#ifndef ALIGNMENT
#define ALIGNMENT 8
#endif

__thread char before[PADDING_BYTES] __attribute__((aligned(ALIGNMENT))) = {1};
__thread void *volatile otel_thread_ctx_v1;

void attach(void *record)
{
    otel_thread_ctx_v1 = record;
}
