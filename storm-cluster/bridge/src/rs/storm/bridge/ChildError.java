package rs.storm.bridge;

/** An error of the Rust side, for the topology's errors. A Java stack trace would say nothing. */
final class ChildError extends RuntimeException {
    private static final long serialVersionUID = 1L;

    ChildError(String message) {
        super(message, null, false, false);
    }

    @Override
    public String toString() {
        return getMessage();
    }
}
