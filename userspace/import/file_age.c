#include "import/file_age.h"

#include "binaries/file_stamp.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define SECOND_NS 1000000000LL
/* NTP corrects the date, but not perf's clock. They part by less than one part in this many. */
#define DRIFT_DIVISOR 10000
/* Two CPUs' clocks may differ by a tick. */
#define TICK_NS (SECOND_NS / 100)
/* perf's clock starts a little before or after the monotonic one. */
#define BOOT_SLACK_NS (10 * SECOND_NS)
#define MAX_TIME_NS (1ULL << 61)

/* One instant by both clocks. */
struct clock_pair {
    int64_t perf_ns;
    int64_t unix_ns;
    int64_t slack_ns;
};

int64_t file_changed_ns(int fd)
{
    struct file_stamp stamp = file_stamp(fd);
    struct statx status = {0};
    statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_NLINK, &status);
    /* `cp -p` moves only the ctime. But so does perf, when it links a binary into ~/.debug. */
    return status.stx_nlink > 1 ? MIN(stamp.mtime_ns, stamp.ctime_ns) : stamp.ctime_ns;
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

/* No call reads perf's default clock, but it stamps the record of a thread's new name. Or 0. */
static int64_t read_perf_clock(void)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .size = sizeof(attr),
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .sample_type = PERF_SAMPLE_TIME,
                                   .exclude_kernel = 1,
                                   .comm = 1,
                                   .sample_id_all = 1};
    size_t page = (size_t)getpagesize();
    autofd int event = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    uint8_t *ring = mmap(NULL, 2 * page, PROT_READ, MAP_SHARED, event, 0);
    if (ring == MAP_FAILED)
        return 0;
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    prctl(PR_SET_NAME, name);
    struct span record = {ring + page, page};
    uint64_t size = span_uint(record, offsetof(struct perf_event_header, size), 2);
    uint64_t now_ns = span_uint(record, size - sizeof(now_ns), sizeof(now_ns));
    munmap(ring, 2 * page);
    return (int64_t)now_ns;
}

static struct clock_pair default_clock_pair(void)
{
    static struct clock_pair pair;
    static size_t once;
    if (g_once_init_enter(&once)) {
        pair = (struct clock_pair){read_perf_clock(), .slack_ns = TICK_NS};
        if (pair.perf_ns == 0) {
            pair.perf_ns = read_clock(CLOCK_MONOTONIC_RAW);
            pair.slack_ns = BOOT_SLACK_NS + pair.perf_ns / DRIFT_DIVISOR;
        }
        pair.unix_ns = read_clock(CLOCK_REALTIME);
        g_once_init_leave(&once, 1);
    }
    return pair;
}

bool is_after_moment(const struct perf_meta *meta, int64_t unix_ns, uint64_t perf_ns)
{
    const struct perf_event_attr *attr = &((struct perf_event *)meta->events->pdata[0])->attr;
    struct clock_pair pair = {(int64_t)MIN(meta->dated_perf_ns, MAX_TIME_NS),
                              (int64_t)MIN(meta->dated_unix_ns, MAX_TIME_NS), TICK_NS};
    if (perf_ns == 0)
        return false;
    if (pair.unix_ns == 0 && attr->use_clockid) {
        pair.perf_ns = read_clock(attr->clockid);
        pair.unix_ns = read_clock(CLOCK_REALTIME);
    } else if (pair.unix_ns == 0) {
        /* Opening an event can take an RCU grace period, and most files are older than the boot. */
        if (unix_ns < read_clock(CLOCK_REALTIME) - read_clock(CLOCK_BOOTTIME))
            return false;
        pair = default_clock_pair();
    }
    int64_t distance_ns = (int64_t)MIN(perf_ns, MAX_TIME_NS) - pair.perf_ns;
    return unix_ns > pair.unix_ns + distance_ns + pair.slack_ns + ABS(distance_ns) / DRIFT_DIVISOR;
}
