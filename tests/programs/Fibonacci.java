/** Spins in a recursive method for the given number of milliseconds. */
public class Fibonacci {
    static long fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static long work(long milliseconds) {
        long sum = 0;
        for (long end = System.currentTimeMillis() + milliseconds; System.currentTimeMillis() < end;) {
            sum += fibonacci(30);
        }
        return sum;
    }

    public static void main(String[] arguments) {
        System.out.println(work(Long.parseLong(arguments[0])));
    }
}
