/*
 * Serves numbered requests on two threads, and publishes OpenTelemetry's contexts.
 *
 *     emitter SECONDS PROCESS_PAYLOAD_FILE ATTRIBUTES_FILE [LIBRARY]
 *
 * A request's trace ID is 0xab and then its number; its span ID is the number alone. It runs and
 * sleeps in even() or odd(), as its number is, and attribute 0 says which. Work in between is in
 * idle(), in turns with no record and with an invalid one. A third thread blocks for good, in
 * request 1. LIBRARY has attach(), and is loaded after the program has run for a while.
 */
#include "../spin.h"

#include <dlfcn.h>
#include <endian.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_FILE_BYTES 32768

struct record {
    uint64_t trace[2], span;
    uint8_t valid, flags;
    uint16_t size;
    uint8_t attributes[MAX_FILE_BYTES + 8];
};

void attach(void *record) __attribute__((weak));
static void (*attach_record)(void *record);
static uint8_t attributes[MAX_FILE_BYTES];
static size_t attribute_bytes;
static double seconds;
static _Atomic uint64_t requests = 2;

static size_t read_file(const char *path, void *into)
{
    ssize_t size = read(open(path, O_RDONLY), into, MAX_FILE_BYTES);
    if (size < 0)
        err(1, "%s", path);
    return (size_t)size;
}

static void publish_process(const char *path)
{
    static uint8_t payload[MAX_FILE_BYTES];
    struct {
        char signature[8];
        uint32_t version, size;
        uint64_t published_ns;
        void *payload;
    } header = {"OTEL_CTX", 2, (uint32_t)read_file(path, payload), 1, payload};
    int fd = memfd_create("OTEL_CTX", MFD_CLOEXEC);
    void *page = ftruncate(fd, sizeof(header))
                     ? MAP_FAILED
                     : mmap(NULL, sizeof(header), PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    if (page == MAP_FAILED || madvise(page, sizeof(header), MADV_DONTFORK))
        err(1, "OTEL_CTX");
    memcpy(page, &header, sizeof(header));
    close(fd);
}

static void begin_request(struct record *record, uint64_t number)
{
    attach_record(NULL);
    record->trace[0] = htobe64(0xab);
    record->trace[1] = record->span = htobe64(number);
    record->valid = 1;
    size_t size = number % 2 ? 5 : 6;
    memcpy(record->attributes, number % 2 ? "\0\3odd" : "\0\4even", size);
    memcpy(record->attributes + size, attributes, attribute_bytes);
    record->size = (uint16_t)(size + attribute_bytes);
    attach_record(record);
}

#define WORK(name)               \
    FRAME static void name(void) \
    {                            \
        spin(0.001);             \
        usleep(500);             \
    }
WORK(even)
WORK(odd)
WORK(idle)

FRAME static void *serve(void *unused)
{
    struct record *record = malloc(sizeof(*record));
    while (thread_cpu_seconds() < seconds) {
        uint64_t number = requests++;
        begin_request(record, number);
        (number % 2 ? odd : even)();
        if (number % 4 < 2)
            attach_record(NULL);
        else
            *(volatile uint8_t *)&record->valid = 0;
        idle();
    }
    return unused;
}

FRAME static void *hang(void *unused)
{
    begin_request(malloc(sizeof(struct record)), 1);
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "too few arguments");
    seconds = seconds_argument(argc, argv);
    attribute_bytes = read_file(argv[3], attributes);
    idle();
    void *library = argc > 4 ? dlopen(argv[4], RTLD_NOW) : NULL;
    attach_record = library ? dlsym(library, "attach") : attach;
    if (!attach_record)
        errx(1, "nothing has attach()");
    publish_process(argv[2]);

    pthread_t hung, other;
    pthread_create(&hung, NULL, hang, NULL);
    pthread_create(&other, NULL, serve, NULL);
    serve(NULL);
    return pthread_join(other, NULL);
}
