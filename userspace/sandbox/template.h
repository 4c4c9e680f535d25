/*
 * The template: a small, single-threaded, unprivileged process that forks, kills and reaps the
 * workers. The parent could do none of these itself: it has threads and secrets, and may lack
 * CAP_KILL.
 */
#pragma once

#include "sandbox/worker_job.h"

/* One datagram, with the worker's end of the channel and the template's end of the lifeline. */
struct template_request {
    worker_main run;
    struct worker_limits limits;
    bool rationed; /* it gets less memory than was asked for */
};

/* Serves requests until the other end of @control is closed. */
G_GNUC_NORETURN void template_main(int control);
