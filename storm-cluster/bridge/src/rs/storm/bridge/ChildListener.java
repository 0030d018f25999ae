package rs.storm.bridge;

import java.nio.ByteBuffer;

/** What a spout and a bolt do differently. Every call comes from the thread that reads the child. */
interface ChildListener {
    /** A child has been told who it is, and takes frames. */
    default void started(Child child) {}

    /** Waits while downstream is full, which is what holds the child back. */
    void emit(Emit emit);

    /** Any other frame about tuples or trees. */
    void settle(byte kind, ByteBuffer body);

    /** Follows every frame, heartbeats included. */
    default void afterFrame() {}

    /** The child is gone, and will answer nothing that it was given. */
    default void ended() {}

    void reportError(Throwable error);
}
