package rs.storm.bridge;

/** A spout's message id. It means something only to the child that chose it. */
final class PendingId {
    final Child child;
    final long id;

    PendingId(Child child, long id) {
        this.child = child;
        this.id = id;
    }

    @Override
    public String toString() {
        return Long.toString(id);
    }
}
