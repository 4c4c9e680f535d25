/** For the guide: tellers that wait for a lock. Only one of two slow jobs holds it. */
public class Bank {
    static final Object ledger = new Object();
    static final Object archive = new Object();
    static long balance;

    static void deposit() {
        synchronized (ledger) {
            balance++;
        }
    }

    static void writeStatement() throws InterruptedException {
        synchronized (ledger) {
            Thread.sleep(30);
        }
    }

    static void writeBackup() throws InterruptedException {
        synchronized (archive) {
            Thread.sleep(30);
        }
    }

    interface Job {
        void run() throws InterruptedException;
    }

    static void repeat(String name, Job job) {
        Thread thread = new Thread(() -> {
            try {
                while (true) {
                    job.run();
                    Thread.sleep(2);
                }
            } catch (InterruptedException stopped) {
                return;
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
    }

    public static void main(String[] arguments) throws InterruptedException {
        repeat("teller", Bank::deposit);
        repeat("statements", Bank::writeStatement);
        repeat("backups", Bank::writeBackup);
        Thread.sleep(2000);
    }
}
