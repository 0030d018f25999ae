package rs.storm.bridge;

import java.util.concurrent.TimeUnit;

/**
 * Gives a bolt one input at a time for a while, once its child has died twice in a row.
 *
 * <p>A child that dies takes along all that is in its pipe. A spout halves a lost pack to find the
 * record that kills it, which would find nothing if both halves were always lost together.
 */
final class CrashLoopGuard {
    /** Two deaths that are further apart are taken to be unrelated. */
    private static final long LOOP_NANOS = TimeUnit.SECONDS.toNanos(60);
    private static final long GUARDED_NANOS = TimeUnit.SECONDS.toNanos(10);
    /** An input may be held until the next one comes. */
    private static final long LONGEST_WAIT_MILLIS = 1_000;

    private Long diedAt;
    private long startedAt;
    private volatile boolean looping;
    /** The input that the next one waits for. */
    private long awaited;

    synchronized void started() {
        startedAt = System.nanoTime();
    }

    /** The child has died with inputs unanswered. */
    synchronized void died() {
        long now = System.nanoTime();
        looping = diedAt != null && now - diedAt < LOOP_NANOS;
        diedAt = now;
        startedAt = now;
        awaited = 0;
        notifyAll();
    }

    /** Precedes the writing of an input. */
    void expect(long id) {
        if (looping) {
            synchronized (this) {
                looping = System.nanoTime() - startedAt < GUARDED_NANOS;
                awaited = id;
            }
        }
    }

    void answered(long id) {
        if (looping) {
            synchronized (this) {
                if (awaited == id) {
                    awaited = 0;
                    notifyAll();
                }
            }
        }
    }

    /** Follows the writing of an input. */
    void awaitAnswer() throws InterruptedException {
        if (looping) {
            synchronized (this) {
                if (awaited != 0) {
                    wait(LONGEST_WAIT_MILLIS);
                }
            }
        }
    }
}
