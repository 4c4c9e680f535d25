"""Serves nested spans under ddtrace, on two threads and in a forked child.

    traced.py SECONDS [unnamed]

The work of each span is in a function that is named after its IDs: span_TRACE_SPAN. Work outside
any is in between(). Traces go to a server in this process; run it with no other network.
"""

import os
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Sink(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response_only(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")


Sink.do_GET = Sink.do_PUT = Sink.do_POST = Sink.answer
sink = ThreadingHTTPServer(("127.0.0.1", 0), Sink)
threading.Thread(target=sink.serve_forever, daemon=True).start()
os.environ |= {
    "DD_SERVICE": "shop",
    "DD_TRACE_AGENT_URL": f"http://127.0.0.1:{sink.server_port}",
    "DD_DOGSTATSD_URL": f"udp://127.0.0.1:{sink.server_port}",
    "DD_INSTRUMENTATION_TELEMETRY_ENABLED": "false",
    "DD_REMOTE_CONFIGURATION_ENABLED": "false",
    "DD_CRASHTRACKING_ENABLED": "false",
    "DD_RUNTIME_METRICS_ENABLED": "false",
}
from ddtrace.trace import tracer  # noqa: E402


def work():
    sum(range(100_000))
    time.sleep(0.001)


def between():
    work()


def work_as(span):
    if sys.argv[2:]:
        return work()
    name, space = f"span_{span.trace_id:032x}_{span.span_id:016x}", {"work": work}
    exec(f"def {name}(): work()", space)
    return space[name]()


def serve():
    end = time.thread_time() + float(sys.argv[1])
    while time.thread_time() < end:
        with tracer.trace("request") as request:
            work_as(request)
            with tracer.trace("query") as query:
                work_as(query)
            work_as(request)
        between()


other = threading.Thread(target=serve)
other.start()
serve()
other.join()
if os.fork():
    os.wait()
else:
    serve()
    os._exit(0)
