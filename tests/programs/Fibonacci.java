/** Spins in a recursive method a given number of times. */
public class Fibonacci {
    static long fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static long work(long rounds) {
        long sum = 0;
        for (long round = 0; round < rounds; round++) {
            sum += fibonacci(30);
        }
        return sum;
    }

    public static void main(String[] arguments) {
        System.out.println(work(Long.parseLong(arguments[0])));
    }
}
