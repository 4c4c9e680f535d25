import java.util.*;

/** A request loop for slowdown.py. A request looks rows up in a table, and formats them. */
public class Service {
    static final TreeMap<Integer, String> table = new TreeMap<>();
    static final SplittableRandom random = new SplittableRandom(1);
    static volatile int sink;

    static int handle(int layers) {
        if (layers > 0)
            return handle(layers - 1) + 1;
        StringBuilder text = new StringBuilder();
        for (int i = 0; i < 150; i++)
            text.append("{\"id\": ").append(table.get(random.nextInt(table.size()))).append('}');
        return text.toString().hashCode();
    }

    static int serve(long nanos, long[] latencies) {
        int count = 0;
        long last = System.nanoTime(), end = last + nanos;
        for (; last < end && count < latencies.length; last += latencies[count++]) {
            sink = handle(20);
            latencies[count] = System.nanoTime() - last;
        }
        return count;
    }

    public static void main(String[] arguments) {
        for (int key = 0; key < 50_000; key++)
            table.put(key, Integer.toString(key));
        long[] latencies = new long[1 << 22];
        for (Scanner lines = new Scanner(System.in); lines.hasNextLong();) {
            int count = serve(lines.nextLong(), latencies);
            System.out.println(Arrays.toString(Arrays.copyOf(latencies, count)).replaceAll("\\D+", " "));
        }
    }
}
