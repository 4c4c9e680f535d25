import java.io.*;
import java.lang.invoke.*;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import java.util.*;
import java.util.concurrent.locks.LockSupport;

/**
 * Stacks TRUTHS SECONDS SCENARIO...: runs each scenario for its share of the time.
 *
 * hold() takes its own stack, appends that to TRUTHS, names its thread for it, and works. What it
 * calls in this file is named in1, in2 and so on, for its depth. This is Java 8, to run on all.
 */
public class Stacks {
    static final int WARM_CALLS = 4000;
    static final Set<String> written = Collections.synchronizedSet(new HashSet<>());
    static OutputStream truths;
    static volatile long holdNanos;
    static volatile int sink;
    static Work work = new Work();

    static void nameThread(String name) throws IOException {
        try (OutputStream comm = new FileOutputStream("/proc/thread-self/comm")) {
            comm.write(name.getBytes());
        }
    }

    /** The stack of the method that called the caller, outermost first. */
    static String describe() throws IOException {
        StackTraceElement[] frames = new Throwable().getStackTrace();
        StringBuilder text = new StringBuilder();
        for (int i = frames.length - 1; i >= 2; i--)
            text.append('\t').append(frames[i].getClassName().split("/")[0]).append('.')
                .append(frames[i].getMethodName()).append(' ')
                .append(frames[i].getLineNumber() >> 16 == 0 ? frames[i].getLineNumber() : 0);
        String name = "t" + Integer.toHexString(text.toString().hashCode());
        if (written.add(name))
            truths.write((name + text + "\n").getBytes(StandardCharsets.UTF_8));
        return name;
    }

    public static int hold() {
        if (holdNanos == 0)
            return 0;
        try {
            nameThread(describe());
            long end = System.nanoTime() + holdNanos;
            do
                work.run();
            while (System.nanoTime() < end);
            nameThread("between");
            return 1;
        } catch (Throwable error) {
            throw new AssertionError(error);
        }
    }

    static class Work {
        void run() throws Throwable {
            int x = sink;
            for (int i = 0; i < 20000; i++)
                x = x * 31 + (x >>> 7);
            sink = x;
        }
    }

    interface Shape { int in1(int x); }
    static abstract class Base implements Shape { abstract int in2(int x); }
    static class One extends Base {
        public int in1(int x) { return shapes[x & 3].in2(x + 1); }
        int in2(int x) { return in3(x) + 1; }
    }
    static class Two extends One {
        public synchronized int in1(int x) { return shapes[x & 3].in2(x + 2); }
        int in2(int x) { return in3(x, 1, 2, 3, 4, 5, 6, 7, 8, x); }
    }
    static class Three extends One {
        public int in1(int x) {
            try {
                return in2(x, failure);
            } catch (IllegalStateException expected) {
                return x + 1;
            }
        }
        int in2(int x, RuntimeException error) {
            if (x % 61 == 0)
                throw error;
            return new int[x & 63].length + x;
        }
        int in2(int x) {
            System.arraycopy(bytes, x & 7, bytes, 128, x & 255);
            return Arrays.equals(bytes, bytes.clone()) ? x + 1 : x;
        }
    }
    static class Four extends One {
        public int in1(int x) {
            try {
                return (int) handle.invokeExact(x);
            } catch (Throwable error) {
                throw new AssertionError(error);
            }
        }
        int in2(int x) { return x + (int) Math.log(x & 1023 | 1) + System.identityHashCode(this); }
    }
    static final RuntimeException failure = new IllegalStateException();
    static final Base[] shapes = {new One(), new Two(), new Three(), new Four()};
    static final byte[] bytes = new byte[512];
    static MethodHandle handle;
    static int in2(int x) { return in3(x); }
    static int in3(int x) { return x * 7 + 3; }
    static int in3(int a, long b, int c, int d, int e, int f, int g, int h, int i, int j) {
        return in4(a + (int) b + c + d + e + f + g + h + i) ^ j;
    }
    static int in4(int x) { return x >>> 1; }

    static int a(int n) { return b(n) + 1; }
    static int b(int n) {
        return n > 0 ? c(n - 1)
                     : hold();
    }
    static int c(int n) { return new Inner().größe(n) * 3; }
    static class Inner {
        int größe(int n) {
            java.util.function.IntUnaryOperator next = m -> a(m);
            return next.applyAsInt(n);
        }
    }
    static int down(int n) { return n == 0 ? hold() : down(n - 1) + 1; }

    /** Runs it often enough to be compiled, and then once to be sampled. */
    static void warmAndHold(Runnable chain, int calls, long nanos) {
        for (int i = calls; i >= 0; i--) {
            holdNanos = i == 0 ? nanos : 0;
            chain.run();
        }
    }

    static void calls() { warmAndHold(() -> a(4), WARM_CALLS, 20_000_000); }
    static void deep() { warmAndHold(() -> down(500), 50, 20_000_000); }

    /** Short calls of every kind, so that many samples are in prologues, stubs and adapters. */
    static void edges() throws Exception {
        handle = MethodHandles.lookup().findStatic(Stacks.class, "in2",
                                                   MethodType.methodType(int.class, int.class));
        work = new Edges();
        calls();
    }
    static class Edges extends Work {
        void run() {
            Shape[] all = shapes;
            for (int i = 0; i < 2000; i++)
                sink = all[i & 3].in1(i * 0x9e3779b9 >>> 9);
        }
    }

    /** The JVM's hand-written routines, some of which use the frame pointer for data. */
    static void intrinsics() {
        work = new Intrinsics();
        calls();
    }
    static class Intrinsics extends Work {
        final java.math.BigInteger large = java.math.BigInteger.ONE.shiftLeft(2000).negate().not();
        void run() throws Exception {
            for (String name : new String[] {"SHA-256", "SHA-512", "SHA-1", "MD5"})
                sink = java.security.MessageDigest.getInstance(name).digest(bytes)[0];
            new java.util.zip.CRC32().update(bytes);
            sink = large.multiply(large).signum() + (int) Math.pow(sink, 1.5) + (int) Math.sin(sink);
        }
    }

    static void collections() {
        work = new Garbage();
        calls();
        System.gc();
    }
    static class Garbage extends Work {
        static final Object[] kept = new Object[1 << 14];
        void run() {
            for (int i = 0; i < kept.length; i++)
                kept[i] = new Object[] {kept[i * 7 % kept.length] == null, new byte[i & 255]};
        }
    }

    /** The innermost inlined method has the loop, so the whole chain is one leaf frame. */
    static int leaf1(int x) { return leaf2(x) + 1; }
    static int leaf2(int x) { return leaf3(x) + 2; }
    static int leaf3(int x) { return leaf4(x) + 3; }
    static int leaf4(int x) {
        for (long i = 0; i < x; i++)
            sink++;
        return x;
    }
    static void inlined() {
        for (int i = 1; i <= WARM_CALLS; i++)
            leaf1(i == WARM_CALLS ? 1000000 : 2);
    }

    /** The loop is counted, so compiled code has no safepoint in it. */
    static int loopThenCall(int x) {
        for (int i = 0; i < 20000; i++) x = x * 31 + (x >>> 7);
        return x + hold();
    }
    static void lines() { sink = loopThenCall(sink); }

    /** Copied under other names, each time into a loader that is then dropped. */
    public static class Churned implements Runnable {
        public void run() { name000000(); }
        void name000000() { hold(); }
        public static class Base { public void call() { hold(); } }
        public static class Other extends Base { public void call() {} }
        public static class Caller implements Runnable {
            final Base base = new Base();
            public void run() { base.call(); }
        }
    }
    static class Loader extends ClassLoader {
        static int count;
        protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            if (!name.startsWith("Stacks$Churned"))
                return super.loadClass(name, resolve);
            try {
                Path file = Paths.get(System.getProperty("java.class.path"), name + ".class");
                byte[] code = new String(Files.readAllBytes(file), StandardCharsets.ISO_8859_1)
                    .replace("name000000", "name" + (100000 + count++ % 900000))
                    .getBytes(StandardCharsets.ISO_8859_1);
                Class<?> known = findLoadedClass(name);
                return known != null ? known : defineClass(name, code, 0, code.length);
            } catch (IOException error) {
                throw new ClassNotFoundException(name, error);
            }
        }
        Runnable make(String name) throws Exception {
            return (Runnable) loadClass(name).getConstructor().newInstance();
        }
    }
    static void churn() throws Exception {
        warmAndHold(new Loader().make("Stacks$Churned"), Loader.count % 2 * WARM_CALLS, 5_000_000);
        System.gc();
    }

    /** A second subclass is loaded while code that assumed one is on the stack. */
    static void deoptimized() throws Exception {
        Loader loader = new Loader();
        work = new Invalidating(loader);
        warmAndHold(loader.make("Stacks$Churned$Caller"), 5 * WARM_CALLS, 20_000_000);
    }
    static class Invalidating extends Work {
        final Loader loader;
        Invalidating(Loader loader) { this.loader = loader; }
        void run() throws Throwable {
            Class.forName("Stacks$Churned$Other", true, loader);
            super.run();
        }
    }

    static native void throughC(Runnable callback);
    static native void spinInC(boolean hasRules);
    static native void forgeInC(Method victim);

    static void callbacks() {
        System.loadLibrary("stacks");
        work = new InC(true);
        warmAndHold(() -> throughC(() -> a(1)), WARM_CALLS, 20_000_000);
    }
    static void lost() {
        System.loadLibrary("stacks");
        work = new InC(false);
        warmAndHold(() -> throughC(() -> a(1)), 0, 20_000_000);
    }
    static class InC extends Work {
        final boolean hasRules;
        InC(boolean hasRules) { this.hasRules = hasRules; }
        void run() { spinInC(hasRules); }
    }

    static void forgery(Method self) { forgeInC(self); }
    static void forged() throws Exception {
        System.loadLibrary("stacks");
        nameThread("forger");
        forgery(Stacks.class.getDeclaredMethod("forgery", Method.class));
        nameThread("between");
    }

    static void together(Thread... threads) throws Exception {
        for (Thread thread : threads)
            thread.start();
        for (Thread thread : threads)
            thread.join();
    }
    static void threads() throws Exception {
        holdNanos = 20_000_000;
        together(new Thread(() -> a(2)), new Thread(() -> down(7)));
    }

    static int parkThen(int n, boolean parks) {
        if (n > 0)
            return parkThen(n - 1, parks) + 1;
        if (parks)
            LockSupport.parkNanos(1000);
        return a(1);
    }
    static int rounds;
    static void virtual(boolean parks) throws Exception {
        Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
        Method make = Class.forName("java.lang.Thread$Builder").getMethod("unstarted", Runnable.class);
        int depth = rounds++ % 2 == 0 ? 5 : 200;
        for (int i = 50; i >= 0; i--) {
            holdNanos = i == 0 ? 20_000_000 : 0;
            together((Thread) make.invoke(builder, (Runnable) () -> parkThen(depth, parks)));
        }
    }
    static void virtual() throws Exception { virtual(false); }
    static void resumed() throws Exception { virtual(true); }

    /** Short waits of each kind. */
    static void waits() {
        work = new Waiting();
        calls();
    }
    static class Waiting extends Work {
        synchronized void run() throws Exception {
            LockSupport.parkNanos(100_000);
            Thread.sleep(1);
            wait(1);
        }
    }

    /** Threads that stay blocked, each in its own way. */
    static class Blocking extends Work {
        static final java.util.concurrent.atomic.AtomicInteger count =
            new java.util.concurrent.atomic.AtomicInteger();
        void run() throws Exception {
            Object own = new Object();
            switch (count.getAndIncrement() % 4) {
            case 0: Thread.sleep(600_000); break;
            case 1: while (true) LockSupport.park();
            case 2: synchronized (own) { own.wait(); } break;
            default: synchronized (Blocking.class) { sink++; }
            }
        }
    }
    static void blocked() throws Exception {
        warmAndHold(() -> a(4), 5 * WARM_CALLS, 0);
        work = new Blocking();
        holdNanos = 1;
        synchronized (Blocking.class) {
            for (int i = 0; i < 8; i++) {
                int depth = i;
                Thread thread = new Thread(() -> a(depth));
                thread.start();
                while (Blocking.count.get() <= i || thread.getState() == Thread.State.RUNNABLE)
                    Thread.sleep(1);
            }
            System.out.println("blocked");
            Thread.sleep(600_000);
        }
    }

    public static void main(String[] arguments) throws Exception {
        truths = new FileOutputStream(arguments[0], true);
        double nanos = 1e9 * Double.parseDouble(arguments[1]) / (arguments.length - 2);
        for (int i = 2; i < arguments.length; i++) {
            long start = System.nanoTime();
            work = new Work();
            do
                Stacks.class.getDeclaredMethod(arguments[i]).invoke(null);
            while (System.nanoTime() - start < nanos);
        }
    }
}
